"""Seeded pictures of three shapes in a sky, which stand in for photos in tests."""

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
