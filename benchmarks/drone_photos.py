"""The default photo network against the paper's LDDm-CNN, on one thread."""

import shutil
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from harness import data_folder, race, report, report_race, spoken

import edgewarden
from edgewarden.detectors.drone.training.photos.networks import LDDM_SIDE, count_parameters, lddm
from edgewarden.models.onnx_model import OnnxModel
from edgewarden.training.torch_models import to_onnx

MAX_WEIGHT_BYTES = 5_600_000  # LDDm-CNN's


def main() -> None:
    ours, folder = edgewarden.load("drone"), data_folder() / "drone"
    random = np.random.default_rng(0)
    small = random.integers(256, size=(1, *ours.predictor.input_shape), dtype=np.uint8)
    large = random.integers(256, size=(1, LDDM_SIDE, LDDM_SIDE, 3), dtype=np.uint8)
    network = lddm(3)  # its speed does not depend on its weights
    papers = OnnxModel(to_onnx(network, large), count_parameters(network))
    runners = {
        "edgewarden": lambda: ours.predictor.scores(small),
        "LDDm-CNN": lambda: papers.scores(large),
    }
    report_race("The photo network, one image, ONNX Runtime", race(runners, 40, 10), 1)

    size = len(ours.predictor.onnx_bytes)
    measured = f"{size / 1e6:.2f} MB against LDDm-CNN {len(papers.onnx_bytes) / 1e6:.2f} MB"
    report("The photo network's weights", "under 5.6 MB", measured, size < MAX_WEIGHT_BYTES)

    theirs = replace(ours, predictor=papers, classes=("airplane", "bird", "drone"))
    photos = sorted((folder / "photos").rglob("*.jpg"))
    with tempfile.TemporaryDirectory() as scratch:
        tenfold = [shutil.copytree(folder / "photos", Path(scratch, str(n))) for n in range(10)]
        for work, inputs, rounds in (
            ("one photo", photos[0], 20),
            ("one 11-megapixel JPEG", folder / "odd/181.JPEG", 5),
            (f"{len(photos):,} photos", folder / "photos", 2),
        ):
            seconds = race(
                {
                    "edgewarden": partial(edgewarden.predict, ours, inputs),
                    "LDDm-CNN": partial(edgewarden.predict, theirs, inputs),
                },
                rounds,
            )
            times = " against LDDm-CNN ".join(map(spoken, seconds.values()))
            report(f"`predict`, {work}, decoding included", "", times)
        started = time.perf_counter()
        count = len(edgewarden.predict(ours, tenfold))
        report(f"`predict`, {count:,} photos", "", spoken(time.perf_counter() - started))


if __name__ == "__main__":
    main()
