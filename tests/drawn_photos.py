"""Seeded pictures of three shapes in a sky, which stand in for photos in tests."""

import shutil

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("airplane", "bird", "drone")


def scenery(seed, size=(200, 150)):
    """Smooth random colour, with no two alike."""
    coarse = np.random.default_rng(seed).integers(0, 256, (5, 6, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def drawn_photo(name, seed):
    random = np.random.default_rng(seed)
    width, height = random.integers(150, 220), random.integers(120, 170)
    coarse = random.integers(170, 230, (5, 6, 3), np.uint8)
    photo = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
    x, y, r = width * random.uniform(0.3, 0.7), height * random.uniform(0.35, 0.65), 32
    pen = ImageDraw.Draw(photo)
    if name == "airplane":
        pen.rectangle((x - r, y - 8, x + r, y + 8), "red")
    elif name == "bird":
        pen.line((x - r, y - r, x, y, x + r, y - r), "green", 9)
    else:
        pen.ellipse((x - r, y - r, x + r, y + r), outline="blue", width=9)
    return photo


def write_class_folders(folder, each=20):
    for k, name in enumerate(CLASSES):
        (folder / name).mkdir(parents=True)
        for number in range(each):
            drawn_photo(name, 1000 * k + number).save(folder / name / f"{number}.png")
    return folder


def write_public_collection(folder, clips):
    """The layout that the default model is rebuilt from, with sources on each side of its split."""
    write_class_folders(folder / "photos", each=6)
    rows = [f"{name}/{n}.png,{name},kaggle,{n}" for name in CLASSES for n in range(6)]
    (folder / "photos.csv").write_text("\n".join(["file,label,source,split_group", *rows]))
    (folder / "photos_more").mkdir()
    rows = []
    for n, owner in enumerate(("devclo", "BenVN123", "mosjel")):
        scenery(n).save(folder / "photos_more" / f"{n}.png")
        rows.append(f"{n}.png,nothing,{n},{owner}/photos,,CC0")
    drawn_photo("drone", 0).resize((128, 128)).save(folder / "photos_more" / "boxed.png")
    rows.append("boxed.png,drone,boxed,devclo/photos,20 20 88 88,CC0")
    header = "file,label,group,source,boxes_xywh,licence"
    (folder / "photos_more.csv").write_text("\n".join([header, *rows]))
    shutil.copytree(clips, folder / "video")
    for name in ("video_ordinary", "video_other"):
        (folder / name).mkdir()
        for suffix in (".mp4", ".csv"):
            shutil.copy(clips / f"0{suffix}", folder / name / f"{name}{suffix}")
        (folder / f"{name}.csv").write_text(f"file,source,licence\n{name}.mp4,devclo/clips,CC0")
