"""The public photos and clips of the default model, and the side of the split each is on.

A source is a repository, or a scene of the Drone Detection Dataset. Its photos, its clips and
the crops of its clips are all on one side.
"""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from PIL import Image

from edgewarden.detectors.drone.photos.images import read_image
from edgewarden.detectors.drone.training.duplicates import group_near_duplicates
from edgewarden.detectors.drone.training.samples import Sample
from edgewarden.detectors.drone.training.video.samples import placed_in_scenes
from edgewarden.detectors.drone.video.finder import Spot
from edgewarden.detectors.drone.video.labels import LabelledClip, labelled_clips
from edgewarden.sources import Intake, find_sources

Side = Literal["train", "validation", "test"]

PHOTO_EPOCHS = 30  # over this collection
DRAWINGS_PER_CLASS = 1200  # added to it
CLIP_FOLDERS = ("video", "video_ordinary", "video_other")
DATASET = "DroneDetectionThesis/Drone-detection-dataset (Svanström, Englund and Alonso-Fernandez)"
PHOTO_SOURCES = {"kaggle": "suj1992/bird-drone", "vdata": "Komalgiri/Car-Plane-Identifier"}
# By owner. The large sources are placed by name, so that each side has every class, near and far.
PLACED: dict[Side, tuple[str, ...]] = {
    "train": (
        *("suj1992", "Komalgiri", "MohdHamza2", "Akshatmish", "devclo", "ZhaoJ9014", "hees00"),
        *("burakkurt07", "Davidnh8", "Cornelias35", "David-hosting", "EliSchwartz", "lkipo"),
        *("ajschumacher", "luangtatipsy", "godis-michael", "IzhanAlam"),
    ),
    "validation": (
        *("KishoreK47", "Geronimo-Basso", "SheDevil123", "jpedrou", "BernieChen96", "mosjel"),
        *("wadi-sudo", "kanishk083", "ShivamMathtech", "gabrieldev6", "mukeshmodi", "ynsource"),
        *("scene 4", "scene 25", "scene 29", "scene 36"),
    ),
    "test": (
        *("MachineLearning2020", "BenVN123", "SamuelTre07", "Obmutescence", "GMCRomeo"),
        *("Bohdan-Somriakov", "OzlemIskender", "nexsocom", "supamee", "underratedpoet"),
        *("scene 10", "scene 15", "scene 26", "scene 27"),
    ),
}
HASHED: tuple[Side, ...] = ("train", "train", "train", "validation", "test")


def part_of(source: str) -> Side:
    owner = source.split("/", maxsplit=1)[0]
    for part, owners in PLACED.items():
        if owner in owners:
            return part
    if owner.startswith(("scene ", "view ")):
        return "train"
    return HASHED[zlib.crc32(owner.encode()) % len(HASHED)]


def is_trained_on(source: str, held_out: str) -> bool:
    return part_of(source) not in (held_out, "test")


def read_photos(folder: Path) -> Iterator[tuple[str, Sample]]:
    """Each photo, after its source."""
    for row in pl.read_csv(folder / "photos.csv").iter_rows(named=True):
        source = PHOTO_SOURCES[row["source"]]
        group = f"{source}:{row['split_group']}"
        yield source, _photo(folder / "photos" / row["file"], row["label"], group, None)
    for row in pl.read_csv(folder / "photos_more.csv").iter_rows(named=True):
        path = folder / "photos_more" / row["file"]
        yield row["source"], _photo(path, row["label"], row["group"], row["boxes_xywh"])


def _photo(path: Path, label: str, group: str, boxes: str | None) -> Sample:
    spots = [Spot.of_box([*map(float, box.split())]) for box in (boxes or "").split(";") if box]
    with path.open("rb") as stream:
        return Sample(np.asarray(read_image(stream)), label, group, tuple(spots))


def held_out_photos(photos: Sequence[tuple[str, Sample]], side: str) -> list[Sample]:
    """That side's, less those of which a source that is trained on holds a copy."""
    images = [Image.fromarray(photo.pixels) for _, photo in photos]
    copies = group_near_duplicates(images, np.arange(len(images))).tolist()
    rows = list(zip(copies, photos, strict=True))
    seen = {copy for copy, (source, _) in rows if is_trained_on(source, side)}
    return [photo for copy, (source, photo) in rows if part_of(source) == side and copy not in seen]


def read_clips(folder: Path) -> list[LabelledClip]:
    """The clips that have boxes, each with its source for a scene."""
    sources = {
        row["file"]: row["source"]
        for name in CLIP_FOLDERS[1:]
        for row in pl.read_csv(folder / f"{name}.csv").iter_rows(named=True)
    }
    clips = []
    for name in CLIP_FOLDERS:
        for clip in labelled_clips(find_sources(folder / name), Intake()):
            scene = clip.scene and f"scene {clip.scene}"
            clips.append(replace(clip, scene=sources.get(Path(clip.source.name).name, scene)))
    return placed_in_scenes(clips, Intake())


def source_credits(folder: Path) -> str:
    """Every source in the indexes, under its terms."""
    columns = "source", "licence"
    rows = [
        *((source, "none stated") for source in PHOTO_SOURCES.values()),
        (DATASET, "CC0"),
        *(
            row
            for name in ("photos_more", *CLIP_FOLDERS[1:])
            for row in pl.read_csv(folder / f"{name}.csv").select(columns).iter_rows()
        ),
    ]
    by_terms = pl.DataFrame(rows, columns, orient="row").unique().sort(columns[::-1])
    groups = by_terms.group_by("licence", maintain_order=True).agg("source")
    return " ".join(f'Terms "{terms}": {", ".join(names)}.' for terms, names in groups.iter_rows())
