"""The photo recipe on held-out photos, and the default model on pictures from other sources.

The default model has seen every photo, so this trains its twin, in about 8 minutes. Give the file
from `edgewarden train drone "$EDGEWARDEN_DATA/drone/photos"` to skip that.
"""

import csv
import sys
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import av
import numpy as np
from harness import data_folder, report
from PIL import Image

import edgewarden
from edgewarden.detectors.drone.photos.album import read_album
from edgewarden.sources import Intake, find_sources

MIN_BOX_PX = 30  # boxes are two to four times their objects
FRAMES = (0, 30, 60, 90)


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open() as table:
        return list(csv.DictReader(table))


def video_crops(folder: Path, classes: tuple[str, ...]) -> Iterator[tuple[str, Image.Image]]:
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


def described(metrics: edgewarden.Metrics) -> str:
    recalls = ", ".join(f"{name} {one.recall:.0%}" for name, one in metrics.per_class.items())
    return f"{metrics.accuracy:.1%} of {metrics.rows} (recall: {recalls})"


def held_out(photos: Path) -> None:
    twin = edgewarden.load(sys.argv[1]) if sys.argv[1:] else edgewarden.train("drone", photos)
    album = read_album(find_sources(photos), twin.settings["side"], Intake())
    test = album.split(twin.origin.seed).test
    pixels = album.inputs[test.x].reshape(len(test), -1)
    metrics = edgewarden.evaluate(twin, pixels, test.y)
    report("Held-out photos", "95%", described(metrics), metrics.accuracy >= 0.95)
    _, group, sizes = np.unique(test.groups, return_inverse=True, return_counts=True)
    errors = np.bincount(group, twin.predict(pixels) != test.y)
    by_group = f"{1 - np.mean(errors / sizes):.1%} of {len(sizes)}"
    worst = f"one group holds {errors.max():.0f} of the {errors.sum():.0f} errors"
    report("The same, each group of near-duplicates counted once", "", f"{by_group}; {worst}")


def main() -> None:
    model, folder = edgewarden.load("drone"), data_folder() / "drone"
    held_out(folder / "photos")

    odd = rows_of(folder / "odd.csv")
    labels = edgewarden.predict(model, [folder / "odd" / row["file"] for row in odd])["label"]
    right = sum(label == row["label"] for label, row in zip(labels, odd, strict=True))
    report("Images in odd forms, one of them blank", "", f"{right} of {len(odd)}")

    with tempfile.TemporaryDirectory() as scratch:
        for number, (label, crop) in enumerate(video_crops(folder, model.classes)):
            Path(scratch, label).mkdir(exist_ok=True)
            crop.save(Path(scratch, label, f"{number}.png"))
        report("Small objects cut from video", "", described(edgewarden.evaluate(model, scratch)))


if __name__ == "__main__":
    main()
