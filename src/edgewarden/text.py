"""Numbers and users' text, as they are shown to people."""

import re


def printable(text: str) -> str:
    """One line in which a device's name cannot start a new line or header, or drive a terminal."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def counted(count: int, noun: str) -> str:
    """As in "1 mote" and "1,200 motes"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cause_of(error: BaseException) -> str:
    """An error's words, without the system's number for it."""
    return re.sub(r"^\[Errno -?\d+\] ", "", str(error)) or type(error).__name__
