import shutil
import stat

import pytest
from servers import until

from edgewarden.errors import InputError
from edgewarden.gateway.storage import backup
from edgewarden.gateway.storage.mutes import Target
from edgewarden.gateway.storage.store import Store


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_backup_of_a_running_site_restores_and_goes_on(
    serve, traffic, tmp_path, monkeypatch, overtaken
):
    page, half = serve("lorawan", "webhook"), len(traffic.messages) // 2
    components = page.service.components
    components.feeds["lorawan"].deliver(traffic.messages[:half])
    until(lambda: page.records() == half)
    mute = components.store.mutes.add(Target("device", "70b3"), 0, 4e9)
    (tmp_path / "state/clips").mkdir(exist_ok=True)
    (tmp_path / "state/clips/a1.mp4").write_bytes(b"clip")

    def copy_and_be_overtaken(source, folder, copy=backup.copy_database):
        """The site stops, and so prunes its journal, just after the first copy."""
        copied = copy(source, folder)
        page.stop()
        return copied

    if overtaken:
        monkeypatch.setattr(backup, "copy_database", copy_and_be_overtaken)
    backup.back_up(tmp_path / "state", tmp_path / "backup.tar.gz")
    assert stat.S_IMODE((tmp_path / "backup.tar.gz").stat().st_mode) == 0o600

    page.stop()
    shutil.rmtree(tmp_path / "state")
    shutil.unpack_archive(tmp_path / "backup.tar.gz", tmp_path / "state")
    page = serve("lorawan", "webhook")
    assert page.records() == half
    assert page.service.components.store.mutes.current() == [mute]
    assert (tmp_path / "state/clips/a1.mp4").read_bytes() == b"clip"
    page.service.components.feeds["lorawan"].deliver(traffic.messages[half:])
    until(lambda: len(page.incidents()) == len(traffic.incidents))
    assert {one["id"] for one in page.incidents()} == {one["id"] for one in traffic.incidents}


def test_what_could_not_be_restored_is_not_written(tmp_path):
    state, archive = tmp_path / "state", tmp_path / "backup.tar.gz"
    state.mkdir()
    with pytest.raises(InputError, match="not a state folder"):
        backup.back_up(state, archive)
    Store(state).database.close()
    with pytest.raises(InputError, match="somewhere else"):
        backup.back_up(state, state / "backup.tar.gz")
    with (state / "state.db").open("r+b") as file:
        file.seek(4096)
        file.write(bytes(8 * 4096))
    with pytest.raises(InputError, match="Cannot copy"):
        backup.back_up(state, archive)
    assert not archive.exists()
