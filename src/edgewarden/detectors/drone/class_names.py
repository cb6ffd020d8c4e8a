"""The spellings of a class that folders and box CSVs may use."""

NOTHING = "nothing"  # the class of a picture in which nothing flies

_SPELLINGS = {
    "airplane": ("airplane", "aeroplane", "plane", "aircraft"),
    "balloon": ("balloon",),
    "bird": ("bird",),
    "drone": ("drone", "uav"),
    "helicopter": ("helicopter",),
    NOTHING: (NOTHING,),
}
KNOWN = frozenset(_SPELLINGS)
_CLASS_OF = {
    spelling + plural: name
    for name, spellings in _SPELLINGS.items()
    for spelling in spellings
    for plural in ("", "s")
}


def class_named(text: str) -> str:
    """`Planes` is airplane. An unknown name is itself, in lower case."""
    name = text.strip().lower()
    return _CLASS_OF.get(name, name)
