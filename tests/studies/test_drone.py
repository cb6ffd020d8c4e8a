import re
import shutil
from collections import defaultdict

import pytest

pytest.importorskip("torch")

import numpy as np
import polars as pl
from drawn_photos import scenery, write_class_folders
from PIL import Image, ImageOps

from edgewarden.detectors.drone.training.photos.mobilenet import BACKBONE
from edgewarden.sources import Intake, find_sources
from edgewarden.studies.drone import run
from edgewarden.studies.drone.claims import claims
from edgewarden.studies.drone.experiments import DISTILLED, NetworkResult
from edgewarden.training.options import StudyOptions

pytestmark = pytest.mark.deep


def test_the_study_sets_both_splits_beside_the_paper(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    photos, output = write_class_folders(tmp_path / "photos", each=6), tmp_path / "study"
    for photo in list(photos.rglob("*.png")):
        shutil.copy(photo, photo.with_stem(f"copy of {photo.stem}"))
    (photos / "bird/broken.jpg").write_text("<html>")
    (more := tmp_path / "more").mkdir()
    for seed in range(3):
        scenery(seed).save(more / f"{seed}.png")
    ImageOps.mirror(Image.open(next(photos.rglob("*.png")))).save(more / "mirrored copy.png")
    options = StudyOptions(quick=True, teacher=BACKBONE, epochs=1, unlabelled=more)
    run(find_sources(photos), output, options, Intake())

    leaked = dict(pl.read_csv(output / "splits.csv").select("Split", "Leaked").rows())
    assert leaked["random"] > leaked["grouped"] == 0
    results = pl.read_csv(output / "results.csv")
    assert results["Split"].to_list() == ["random"] * 7 + ["grouped"] * 3 + ["as published"] * 5
    students = results.filter(pl.col("Model").str.starts_with("LDDm"))
    assert students.select("Size (MB)", "Parameters").unique().rows() == [(5.63, 1_477_123)]
    assert results.filter(Model="Teacher", Split="grouped")["mAP"].item() > 0.9
    trials = pl.read_csv(output / "search.csv")
    assert len(trials) == 8
    assert trials["alpha"].is_between(0, 1).all()
    assert trials["temperature"].is_between(1, 10).all()
    page = (output / "report.html").read_text()
    assert all(words in page for words in ("broken.jpg", "Loss by epoch", "0.183", "Table 3"))
    assert all(words in page for words in ("from 3 photos that only", "mirrored copy.png"))
    assert not re.findall(r"<th [^>]*>\w*_|<td [^>]*>[\d,]+\.\d{4}", page)
    verdicts = dict(pl.read_csv(output / "claims.csv").select("The paper says", "Here").rows())
    assert verdicts["LDDm-CNN matches YOLO"] == "not tested"


@pytest.mark.parametrize(("right", "holds"), [(280, True), (205, False)])
def test_a_claim_holds_only_beyond_chance(right, holds):
    def result(count):
        return NetworkResult(np.arange(300) < count, None, 0, 1, 0, [])

    results = defaultdict(lambda: result(202), {DISTILLED: result(right)})
    verdicts = {claim.statement: claim.holds for claim in claims(results)}
    assert verdicts["LDDm-CNN is 95% accurate"] is holds
    assert verdicts["LDDm-CNN beats its teacher"] is holds
    assert verdicts["Distillation helps, with the paper's α and T"] is False
