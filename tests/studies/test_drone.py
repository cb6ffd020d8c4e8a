import shutil

import pytest

pytest.importorskip("torch")

import polars as pl
from drawn_photos import write_class_folders

from edgewarden.detectors.drone.training.photos.mobilenet import BACKBONE
from edgewarden.sources import Intake, find_sources
from edgewarden.studies.drone import run
from edgewarden.training.options import StudyOptions

pytestmark = pytest.mark.deep


def test_the_study_sets_both_splits_beside_the_paper(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    photos, output = write_class_folders(tmp_path / "photos", each=6), tmp_path / "study"
    for photo in list(photos.rglob("*.png")):
        shutil.copy(photo, photo.with_stem(f"copy of {photo.stem}"))
    (photos / "bird/broken.jpg").write_text("<html>")
    options = StudyOptions(quick=True, teacher=BACKBONE, epochs=1)
    run(find_sources(photos), output, options, Intake())

    leaked = dict(pl.read_csv(output / "splits.csv").select("split", "leaked").rows())
    assert leaked["random"] > leaked["grouped"] == 0
    results = pl.read_csv(output / "results.csv")
    assert results["split"].to_list() == ["random"] * 3 + ["grouped"] * 3 + ["as published"] * 2
    students = results.filter(pl.col("model") != "Teacher")
    assert students.select("size_mb", "parameters").unique().rows() == [(5.63, 1_477_123)]
    assert results.filter(model="Teacher", split="grouped")["map"].item() > 0.9
    trials = pl.read_csv(output / "search.csv")
    assert len(trials) == 8
    assert trials["alpha"].is_between(0, 1).all()
    assert trials["temperature"].is_between(1, 10).all()
    page = (output / "report.html").read_text()
    assert all(words in page for words in ("broken.jpg", "Learning curves", "0.183", "Table 3"))
