"""A copy of a state folder that is whole, even while `watch` writes to it."""

import sqlite3
import tarfile
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from edgewarden.errors import InputError
from edgewarden.gateway.storage.clips import FOLDER_NAME as CLIPS
from edgewarden.gateway.storage.store import FILE_NAME
from edgewarden.output import whole_file


def back_up(state: Path, archive: Path) -> None:
    """Write a .tar.gz which, unpacked into an empty folder, makes that a state folder."""
    require_state(state)
    if state.resolve() in archive.resolve().parents:
        raise InputError(f"{archive} is inside the state folder. Keep a backup somewhere else.")
    with whole_file(archive) as draft, TemporaryDirectory(dir=draft.parent) as scratch:
        copies = _copy_databases(state, Path(scratch))
        draft.touch(mode=0o600)  # the journal holds raw messages
        with tarfile.open(draft, "w:gz", compresslevel=1) as tar:
            for copy in copies:
                member = tar.gettarinfo(state / copy.name, copy.name)  # keeps the service as owner
                member.size = copy.stat().st_size
                with copy.open("rb") as content:
                    tar.addfile(member, content)
            for path in [state / CLIPS, *sorted(state.glob(f"{CLIPS}/*.mp4"))]:
                with suppress(FileNotFoundError):  # a clip may have just made room for another
                    tar.add(path, path.relative_to(state), recursive=False)


def require_state(state: Path) -> None:
    if not (state / FILE_NAME).is_file():
        raise InputError(f"{state} is not a state folder. `watch` names its folder when it starts.")


def copy_database(source: Path, folder: Path) -> Path:
    """Copy one moment of a database that may be in use, and check the copy."""
    target = folder / source.name
    try:
        with closing(_read_only(source)) as original, closing(sqlite3.connect(target)) as copy:
            original.backup(copy)
            if copy.execute("PRAGMA quick_check").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError("it is damaged")
    except sqlite3.Error as error:
        raise InputError(f"Cannot copy {source}: {error}.") from error
    return target


def _copy_databases(state: Path, folder: Path) -> list[Path]:
    """The journal must hold all that follows the copied checkpoint. So it is copied later, and
    all is copied again if a newer checkpoint has let it be pruned meanwhile."""
    others = sorted(set(state.glob("*.db")) - {state / FILE_NAME})
    while True:
        copies = [copy_database(path, folder) for path in (state / FILE_NAME, *others)]
        if _checkpoint(copies[0]) == _checkpoint(state / FILE_NAME):
            return copies


def _checkpoint(path: Path) -> list[tuple[int]]:
    with closing(_read_only(path)) as database:
        return database.execute("SELECT value FROM counters WHERE name = 'checkpoint'").fetchall()


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
