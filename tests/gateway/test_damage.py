import os
import shutil
import sqlite3
from contextlib import closing
from random import Random

import pytest
from servers import until

from edgewarden.errors import InputError
from edgewarden.gateway.storage.journal import Entry, Journal
from edgewarden.gateway.storage.recovery import repair_folder

PAGE_BYTES = 4096


def zero_page(path, page):
    with path.open("r+b") as file:
        file.seek(page * PAGE_BYTES)
        file.write(bytes(PAGE_BYTES))


def about_damage(page):
    return [each for each in page.incidents() if each["threat"] == "damaged_state"]


def test_any_bad_page_of_the_journal_costs_only_what_it_held(tmp_path):
    journal, random = Journal(whole := tmp_path / "whole.db"), Random(1)
    with journal.database.transaction():
        for number in range(100):
            size = 10_000 if number % 20 == 0 else 400
            journal.append(Entry("fields", number, [("", random.randbytes(size))]))
    journal.database.close()
    kept = []
    for page in range(1, whole.stat().st_size // PAGE_BYTES):
        zero_page(shutil.copy(whole, tmp_path / "journal.db"), page)
        repair_folder(tmp_path, suspected=False)
        assert repair_folder(tmp_path, suspected=True) == []
        journal = Journal(tmp_path / "journal.db")
        kept.append(len(journal.take(0, 100)))
        journal.database.close()
    assert sorted(kept)[1] >= 85  # all but for the table's root, without which no row is found


@pytest.mark.parametrize(
    ("file", "table"),
    [("state.db", "incidents"), ("state.db", "checkpoints"), ("journal.db", "sqlite_schema")],
)
def test_a_damaged_file_is_set_aside_and_told_of_and_judging_goes_on(serve, traffic, file, table):
    page = serve("lorawan", "webhook", warm=(str(traffic.log),))
    page.stop()
    path = page.service.folder / file
    with closing(sqlite3.connect(path)) as connection:
        roots = dict(connection.execute("SELECT name, rootpage FROM sqlite_master"))
    zero_page(path, roots.get(table, 1) - 1)

    page = serve("lorawan", "webhook")
    assert file in until(lambda: about_damage(page))[0]["evidence"]
    assert page.health()["damaged"] == 1
    assert path.with_name(f"{file}.damaged").exists()
    assert page.metric("devices") == (0 if table == "checkpoints" else 12)
    before = page.records()
    page.http.post("/hooks/lorawan", content=traffic.messages[0][1])
    until(lambda: page.records() == before + 1)


def test_an_emptied_file_and_a_garbled_checkpoint_are_told_of(serve):
    (page := serve("lorawan", "webhook")).stop()
    with closing(sqlite3.connect(page.service.folder / "state.db")) as connection, connection:
        connection.execute("UPDATE checkpoints SET piece = zeroblob(length(piece)) WHERE part = 1")
    os.truncate(page.service.folder / "journal.db", 0)
    page = serve("lorawan", "webhook")
    until(lambda: len(about_damage(page)) == 2)
    told = " ".join(each["evidence"] for each in about_damage(page))
    assert "journal.db was empty" in told and "learns anew" in told


def test_state_that_is_whole_but_of_another_model_is_kept(serve, tmp_path):
    serve("lorawan", "webhook", name="fields").stop()
    with pytest.raises(InputError, match=r"(?s)Feed fields .* a lorawan feed.*another `name`"):
        serve("sleep", tmp_path / "motes.log", name="fields")
