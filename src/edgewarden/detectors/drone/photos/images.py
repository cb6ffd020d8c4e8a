"""The one image reader, and the only preprocessing that is outside the network."""

import warnings
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from edgewarden.errors import InputError
from edgewarden.sources import Intake, Source

Pixels = NDArray[np.uint8]  # (height, width, channels)

FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP")  # told by content, never by extension
SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp")
NOT_AN_IMAGE = "not a JPEG, PNG, WebP, GIF or BMP image"
MAX_PIXELS = 80_000_000  # over a 64-megapixel camera's; 320 MB once decoded
# A big JPEG is decoded at 1/2 to 1/8 scale, but no smaller than this: three times what any
# network here sees, so that the result is within a grey level of a full decode's.
MIN_DECODED_SIDE = 750
PREPROCESSING = (
    "turn upright by EXIF, convert to 8-bit RGB over white, resize the whole image to the "
    "input's size with an antialiased bilinear filter"
)


class UnreadableImageError(InputError):
    """The message is the cause alone: whoever opened the stream knows its name."""


def read_image(stream: IO[bytes]) -> Image.Image:
    """The image as a viewer shows it: upright, 8-bit RGB, and an animation's first frame."""
    too_large = UnreadableImageError(f"over the limit of {MAX_PIXELS // 10**6} megapixels")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about odd metadata, or the size checked below
            image = Image.open(stream, formats=FORMATS)
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            image.draft(None, (MIN_DECODED_SIDE, MIN_DECODED_SIDE))
            ImageOps.exif_transpose(image, in_place=True)
            return _as_rgb(image)
    except InputError:
        raise
    except Image.DecompressionBombError as error:
        raise too_large from error
    except UnidentifiedImageError as error:
        raise UnreadableImageError(NOT_AN_IMAGE) from error
    except Exception as error:  # Pillow's decoders raise anything from OSError to struct.error
        raise UnreadableImageError("a damaged or cut-off image") from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    layer = image.convert("RGBA")
    paper = Image.new("RGB", image.size, "white")
    paper.paste(layer, mask=layer)
    return paper


def read_images(sources: Iterable[Source], intake: Intake) -> Iterator[tuple[Source, Image.Image]]:
    """The images that can be read. Each of the others is named, and the batch goes on."""
    for source in sources:
        try:
            with source.open() as stream:
                image = read_image(stream)
        except UnreadableImageError as error:
            if source.folder and source.suffix not in SUFFIXES and str(error) == NOT_AN_IMAGE:
                intake.skip(NOT_AN_IMAGE, source.name)  # a folder's other files are only counted
            else:
                intake.note(f"Left out {source.name}: {error}.")
        except InputError as error:
            intake.note(str(error))
        else:
            yield source, image


def resize(image: Image.Image, side: int) -> Pixels:
    """What a network sees. Padding would show it the image's shape; cropping could lose a drone."""
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR))
