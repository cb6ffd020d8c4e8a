"""Groups of near-duplicates: resaved, resized, mirrored or trimmed copies, and video frames."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.fft import dctn
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from edgewarden.detectors.drone.photos.images import resize
from edgewarden.models.model import Floats, Labels

THUMBNAIL_SIDE = 32
FREQUENCIES = 8  # each way, for a perceptual hash of 64 bits
MAX_DIFFERING_BITS = 8  # unrelated photos differ in 32, give or take 4
TRIMS = (0.0, 0.06)  # of each edge: a border or a caption shifts everything else
COLOUR_LEVELS = 16  # per channel
MIN_COLOUR_OVERLAP = 0.75  # Bhattacharyya coefficient; at 0.7 unrelated skies start to chain
BLOCK_ROWS = 256  # bounds the memory that comparing all pairs takes


def group_near_duplicates(photos: Sequence[Image.Image], labels: Labels) -> Labels:
    """A group number for each photo. Likeness chains, so a run of video frames is one group.

    Copies have nearly the same perceptual hash, whatever their labels. Frames of one video do
    not once the camera moves, but they share their label, their size and their colours.
    """
    hashes = np.stack([_hashes(photo) for photo in photos], axis=1)  # (variants, photos, bits)
    colours = np.stack([_colours(photo) for photo in photos])
    kinds = np.column_stack([labels, [photo.size for photo in photos]])
    pairs = []
    for start in range(0, len(photos), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        differing_bits = (FREQUENCIES**2 - (hashes[:, block] @ hashes[0].T).max(axis=0)) / 2
        same_kind = (kinds[block, None] == kinds).all(axis=2)
        same_video = same_kind & (colours[block] @ colours.T > MIN_COLOUR_OVERLAP)
        linked = (differing_bits <= MAX_DIFFERING_BITS) | same_video
        pairs.append(np.argwhere(linked) + np.array([start, 0]))
    ends = np.concatenate(pairs).T
    links = coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(len(photos),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], np.int64)


def _colours(photo: Image.Image) -> Floats:
    """The root of the colour histogram, so that a dot product is the overlap of two."""
    levels = resize(photo, THUMBNAIL_SIDE).reshape(-1, 3) // (256 // COLOUR_LEVELS)
    counts = np.bincount(levels @ COLOUR_LEVELS ** np.arange(3), minlength=COLOUR_LEVELS**3)
    return np.sqrt(counts / len(levels), dtype=np.float32)


def _hashes(photo: Image.Image) -> Floats:
    """Bits of +1 and -1, for the photo itself first, then mirrored and trimmed."""
    grey, (width, height) = photo.convert("L"), photo.size
    hashes = []
    for trim in TRIMS:
        box = (trim * width, trim * height, (1 - trim) * width, (1 - trim) * height)
        small = np.asarray(grey.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.LANCZOS, box), float)
        for view in (small, small[:, ::-1]):
            low = dctn(view)[:FREQUENCIES, :FREQUENCIES].ravel()
            hashes.append(np.where(low > np.median(low), 1, -1))
    return np.array(hashes, np.float32)
