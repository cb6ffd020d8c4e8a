"""Labels from class folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from edgewarden.sources import Source

_SPELLINGS = {
    "airplane": ("airplane", "aeroplane", "plane"),
    "bird": ("bird",),
    "drone": ("drone", "uav"),
    "helicopter": ("helicopter",),
}
_CLASS_OF = {
    spelling + plural: name
    for name, spellings in _SPELLINGS.items()
    for spelling in spellings
    for plural in ("", "s")
}


def label_by_folder(sources: Sequence[Source]) -> dict[Source, str]:
    """The class of each file that has one: `Birds/gulls/a.jpg` and `train/bird/b.jpg` are birds.

    A folder of any other name is a class too, if it lies beside the known ones or there are none.
    """
    nested = {s.folder for s in sources if s.path and s.folder and s.path.parent != s.folder}
    folders = {s: found for s in sources if (found := _class_folder(s, s.folder in nested))}
    homes = {folder.parent for folder in folders.values() if _key(folder) in _CLASS_OF}
    labels = {}
    for source, folder in folders.items():
        if _key(folder) in _CLASS_OF or not homes:
            labels[source] = _CLASS_OF.get(_key(folder), _key(folder))
        elif beside := [one for one in (folder, *folder.parents) if one.parent in homes]:
            labels[source] = _key(beside[0])
    return labels


def _class_folder(source: Source, has_subfolders: bool) -> Path | None:
    """The innermost folder named for a known class, or else the one that holds the file."""
    if source.path is None or source.spool:
        return None
    depth = len(source.path.relative_to(source.folder).parts) - 1 if source.folder else 0
    holder = Path(os.path.abspath(source.path.parent))  # noqa: PTH100 (a link keeps its name)
    if not has_subfolders:
        return holder
    within = [holder, *holder.parents][:depth]
    return next((f for f in within if _key(f) in _CLASS_OF), holder if within else None)


def _key(folder: Path) -> str:
    return folder.name.strip().lower()
