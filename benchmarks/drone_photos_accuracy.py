"""The photo recipe in cross-validation, and the default model on pictures from other sources.

The default model has seen every photo, so this trains five twins, in about 45 minutes of CPU time.
The birds seen close up need Debian's package tuxpaint-stamps-default.
"""

import csv
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path

import av
import numpy as np
import torch
from harness import data_folder, report
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import edgewarden
from edgewarden.detectors.drone.photos.images import read_image
from edgewarden.detectors.drone.training.photos.dataset import PhotoSet, read_photo_set
from edgewarden.detectors.drone.training.photos.networks import from_pixels, pretrained
from edgewarden.detectors.drone.training.photos.recipe import train_on_photos
from edgewarden.detectors.drone.training.photos.student_network import SIDE
from edgewarden.detectors.drone.training.photos.teacher import embed
from edgewarden.sources import Intake, find_sources
from edgewarden.training.options import TrainOptions
from edgewarden.training.torch_models import infer

FOLDS = 5
MIN_BOX_PX = 30  # boxes are two to four times their objects
FRAMES = (0, 30, 60, 90)
BIRD_STAMPS = Path("/usr/share/tuxpaint/stamps/animals/birds")
Pictures = Iterator[tuple[str, Image.Image]]


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open() as table:
        return list(csv.DictReader(table))


def video_crops(folder: Path, classes: tuple[str, ...]) -> Pictures:
    """Squares of one and a half boxes around the nearer objects in the visible-light clips."""
    for clip in rows_of(folder / "video.csv"):
        path, label = folder / "video" / clip["file"], clip["label"]
        if clip["sensor"] != "visible" or label not in classes:
            continue
        if float(clip["median_box_px"]) < MIN_BOX_PX:
            continue
        boxes = {
            int(b["frame"]): b for b in rows_of(path.with_suffix(".csv")) if b["label"] == label
        }
        with av.open(path) as container:
            for number, frame in enumerate(islice(container.decode(video=0), FRAMES[-1] + 1)):
                if number in FRAMES and number in boxes:
                    x, y, w, h = (float(boxes[number][key]) for key in "xywh")
                    reach = 0.75 * max(w, h)
                    x = np.clip(x + w / 2, reach, frame.width - reach)
                    y = np.clip(y + h / 2, reach, frame.height - reach)
                    yield label, frame.to_image().crop((x - reach, y - reach, x + reach, y + reach))


def birds_close_up() -> Pictures:
    """Photos of birds, cut out, on white."""
    for path in sorted(BIRD_STAMPS.glob("*.png")):
        if "mirror" not in path.stem:
            with path.open("rb") as file:
                yield "bird", read_image(file)


def joined(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Groups that keep together whatever either grouping does."""
    theirs = theirs + ours.max() + 1
    links = coo_array((np.ones(len(ours)), (ours, theirs)), shape=(theirs.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][ours]


def twin_predictions(training: list[Path], inputs: np.ndarray) -> np.ndarray:
    torch.set_num_threads(1)
    twin = train_on_photos(find_sources(training), TrainOptions(), Intake(), hold_out=False)
    return twin.predictor.predict(inputs)


def frozen_features(dataset: PhotoSet) -> dict[str, np.ndarray]:
    small = pretrained("mobilenetv3_small_050.lamb_in1k")
    return {
        "mobilenetv3_small_050 at 160 px": infer(from_pixels(small), dataset.inputs),
        "ResNet-50": embed("resnet50.a1_in1k", dataset.photos).features,
        "DINOv2-small": embed("facebook/dinov2-small", dataset.photos).features,
    }


def cross_validate(folder: Path) -> None:
    index = rows_of(folder / "photos.csv")
    paths = np.array([folder / "photos" / row["file"] for row in index])
    dataset = read_photo_set(find_sources(list(paths)), SIDE, Intake())
    assert [dataset.classes[k] for k in dataset.labels] == [row["label"] for row in index]
    groups = joined(dataset.groups, np.array([int(row["split_group"]) for row in index]))
    splitter = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0)
    folds = list(splitter.split(paths, dataset.labels, groups))
    predicted = np.empty_like(dataset.labels)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        twins = [pool.submit(twin_predictions, list(paths[t]), dataset.inputs[h]) for t, h in folds]
        for (_, held_out), twin in zip(folds, twins, strict=True):
            predicted[held_out] = twin.result()
    right = predicted == dataset.labels
    recalls = (
        f"{name} {right[dataset.labels == k].mean():.0%}" for k, name in enumerate(dataset.classes)
    )
    measured = f"{right.mean():.1%} of {len(right)} (recall: {', '.join(recalls)})"
    report("Held-out photos", "95%", measured, right.mean() >= 0.95)
    report("By fold", "", ", ".join(f"{right[held_out].mean():.1%}" for _, held_out in folds))
    by_group = [right[groups == group].mean() for group in np.unique(groups)]
    report("Each group counted once", "", f"{np.mean(by_group):.1%} of {len(by_group)}")
    head = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, max_iter=500))
    for name, features in frozen_features(dataset).items():
        right = cross_val_predict(head, features, dataset.labels, cv=folds) == dataset.labels
        report(f"{name}, frozen, under a linear head", "", f"{right.mean():.1%}")


def report_source(work: str, model: edgewarden.Model, pictures: Pictures) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for number, (label, picture) in enumerate(pictures):
            Path(scratch, label).mkdir(exist_ok=True)
            picture.save(Path(scratch, label, f"{number}.png"))
        metrics = edgewarden.evaluate(model, scratch)
    recalls = (f"{name} {one.recall:.0%}" for name, one in metrics.per_class.items() if one.rows)
    report(work, "", f"{metrics.accuracy:.1%} of {metrics.rows} (recall: {', '.join(recalls)})")


def other_sources(folder: Path) -> None:
    model, odd = edgewarden.load("drone"), rows_of(folder / "odd.csv")
    labels = edgewarden.predict(model, [folder / "odd" / row["file"] for row in odd])["label"]
    right = sum(label == row["label"] for label, row in zip(labels, odd, strict=True))
    report("Images in odd forms, one of them blank", "", f"{right} of {len(odd)}")
    report_source("Small objects cut from video", model, video_crops(folder, model.classes))
    if BIRD_STAMPS.is_dir():
        report_source("Birds seen close up", model, birds_close_up())


if __name__ == "__main__":
    other_sources(data_folder() / "drone")
    cross_validate(data_folder() / "drone")
