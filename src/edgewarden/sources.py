"""Where input comes from, how the user wants it read, and what was left out of it."""

import codecs
import io
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory
from typing import IO, TYPE_CHECKING, Any, Literal, cast

from isal import igzip, isal_zlib

from edgewarden.defaults import DEFAULT_PLATFORM, MAX_DEVICES
from edgewarden.description import Description
from edgewarden.errors import InputError

if TYPE_CHECKING:
    import polars as pl

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 1 << 20  # an uplink heard by 100 gateways takes about 50 KB
# Logs compress 5 to 40 times and a file of one repeated byte 1,000 times.
MAX_GZIP_RATIO = 200
FREE_GZIP_BYTES = 64 << 20  # below this size the ratio does not matter
PLACES_SHOWN = 3
# Not those of \r\n, \r\r\n or \n\r, nor one whose next bytes are yet to be read.
_LONE_RETURN = re.compile(rb"\r(?<!\n\r)(?=[^\r\n]|\r[^\n])")
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_ERRORS: Any = (EOFError, isal_zlib.error, igzip.BadGzipFile)


@dataclass
class Intake:
    """The user's reading options, and the account of what reading skipped or assumed."""

    columns: Mapping[str, str] = field(default_factory=dict)  # role -> the user's column name
    date_order: Literal["dmy", "mdy"] | None = None
    platform: str = DEFAULT_PLATFORM  # the motes' power profile
    max_devices: int = MAX_DEVICES  # the most that one detector follows
    names: str | Path | None = None  # a table of names and tags for devices and gateways
    # Regions of a camera's view to watch and to ignore, each as "x,y,x,y,..." from 0 to 1.
    zones: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    coverage: str = ""  # after `detect`: how many devices could be judged
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # cause -> count
    places: dict[str, list[str]] = field(default_factory=dict)  # cause -> its first places

    def check_options(self, description: Description) -> None:
        """Refuse an option that the detector would ignore."""
        for option in ("names", "zones", "masks"):
            if getattr(self, option) and option not in description.options:
                raise InputError(f"The {description.name} detector takes no {option}.")

    def note(self, sentence: str) -> None:
        """Tell the user something that reading assumed."""
        if sentence not in self.notes:
            self.notes.append(sentence)

    def skip(self, cause: str, place: str, count: int = 1) -> None:
        """Count input that was left out, as in skip("not valid JSON", "up.log line 7")."""
        self.skipped[cause] += count
        places = self.places.setdefault(cause, [])
        if len(places) < PLACES_SHOWN and place not in places:
            places.append(place)

    def account(self) -> list[str]:
        return self.notes + [
            f"Left out {count:,}: {cause} ({'; '.join(self.places[cause])}"
            f"{'; ...' if count > len(self.places[cause]) else ''})."
            for cause, count in self.skipped.items()
        ]


@dataclass(frozen=True, eq=False)
class Source:
    """One input: a file, which may be opened many times, or a data frame."""

    name: str
    path: Path | None = None
    frame: "pl.DataFrame | None" = None
    folder: Path | None = None  # the folder that the user named, if the file was found in one
    spool: TemporaryDirectory[str] | None = None  # keeps a copy of a pipe alive

    @property
    def suffix(self) -> str:
        """The extension under any `.gz`, in lower case."""
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @property
    def packed(self) -> bool:
        """Whether this is a gzip file, whatever its name."""
        with self.open() as stream:
            return isinstance(stream, igzip.IGzipFile)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes, decompressed. `blocks` and `read` also hold them to the size limits."""
        if self.path is None:
            raise InputError(f"{self.name} is not a file, which is what this needs.")
        try:
            with self.path.open("rb") as raw:
                packed = raw.peek(2)[:2] == _GZIP_MAGIC
                yield cast(IO[bytes], igzip.IGzipFile(fileobj=raw)) if packed else raw
        except _GZIP_ERRORS as error:
            raise InputError(f"{self.name} is a damaged or cut-off gzip file: {error}.") from error
        except PermissionError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from error

    def head(self, size: int = 1 << 16) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def chunks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The bytes in pieces, refusing a gzip bomb early."""
        with self.open() as stream:
            allowed = max(FREE_GZIP_BYTES, MAX_GZIP_RATIO * os.fstat(stream.fileno()).st_size)
            while chunk := stream.read(size):
                if stream.tell() > allowed and isinstance(stream, igzip.IGzipFile):
                    raise InputError(
                        f"{self.name} unpacks to over {MAX_GZIP_RATIO} times its size, which no "
                        "log does. If it is genuine, unpack it first."
                    )
                yield chunk

    def read(self, limit: int) -> bytes:
        """All the bytes, for formats that cannot be read in pieces."""
        whole = io.BytesIO()
        for chunk in self.chunks():
            if whole.write(chunk) and whole.tell() > limit:
                raise InputError(f"{self.name} is over the limit of {limit >> 20} MB. Split it.")
        return whole.getvalue()

    def blocks(self, size: int = BLOCK_BYTES) -> Iterator[bytes]:
        """The bytes in pieces that end where a line does, without a byte-order mark.

        Where lines end in a lone return, as from a serial terminal, they come with a newline.
        """
        rest = b""
        for number, raw in enumerate(self.chunks(size)):
            chunk = raw if number else raw.removeprefix(codecs.BOM_UTF8)
            if b"\r" in chunk or b"\r" in rest:
                rest, chunk = b"", _LONE_RETURN.sub(b"\n", rest + chunk)
            if end := chunk.rfind(b"\n") + 1:
                yield chunk[:end] if not rest else b"".join((rest, memoryview(chunk)[:end]))
                rest = b""
            rest += chunk[end:]
            if len(rest) > MAX_LINE_BYTES:
                raise InputError(
                    f"{self.name} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit. "
                    "Expected one record a line."
                )
        if rest:
            yield rest.replace(b"\r", b"\n")


def find_sources(inputs: Any, intake: Intake | None = None) -> list[Source]:
    """Expand a path, a folder, `-`, a Polars or pandas frame, or a list of them.

    What is passed over in a folder, such as hidden files, is counted in `intake`.
    """
    many: Iterable[Any] = inputs if isinstance(inputs, list | tuple) else [inputs]
    sources = [source for one in many for source in _expand(one, intake or Intake())]
    if not sources:
        raise InputError("No input was given. Name a file or a folder.")
    # A file named twice, as by a folder and a pattern, would double its records.
    return list({(s.path.resolve() if s.path else id(s)): s for s in sources}.values())


def _expand(one: Any, intake: Intake) -> list[Source]:
    if isinstance(one, Source):
        return [one]
    if not isinstance(one, str | os.PathLike):
        return [Source("the data frame", frame=_as_polars(one))]
    if str(one) == "-":
        return [_spooled("standard input", sys.stdin.buffer)]
    path = Path(one)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_file():
        return [Source(str(path), path)]
    if not path.is_dir():
        with path.open("rb") as pipe:
            return [_spooled(str(path), pipe)]
    files = sorted(_files_under(path, intake, set()))
    if not files:
        raise InputError(f"The folder {path} holds no files.")
    return [Source(str(file), file, folder=path) for file in files]


def _files_under(folder: Path, intake: Intake, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, but to each folder only once."""
    seen.add(folder.resolve())
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from error
    for entry in entries:
        if entry.name.startswith("."):
            intake.skip("hidden files and folders", str(entry))
        elif entry.is_file():
            yield entry
        elif not entry.is_dir():
            intake.skip("broken links and special files", str(entry))
        elif entry.resolve() not in seen:
            yield from _files_under(entry, intake, seen)


def _spooled(name: str, pipe: IO[bytes]) -> Source:
    spool = TemporaryDirectory(prefix="edgewarden-")
    path = Path(spool.name, "input")
    with path.open("wb") as copy:
        copyfileobj(pipe, copy)
    return Source(name, path, spool=spool)


def _as_polars(frame: Any) -> "pl.DataFrame":
    import polars as pl

    if isinstance(frame, pl.DataFrame):
        return frame
    if isinstance(frame, Mapping) or getattr(getattr(frame, "dtype", None), "names", None):
        try:
            return pl.DataFrame(frame)
        except (TypeError, pl.exceptions.PolarsError) as error:
            raise InputError(f"The arrays do not make a table: {error}.") from error
    if not hasattr(frame, "iloc"):
        raise InputError(
            f"Expected a path, a data frame or named arrays, not {type(frame).__name__}."
        )
    if any(frame.index.names):
        # An index that was kept as a column too, as by set_index(drop=False), adds nothing.
        frame = frame.reset_index([name for name in frame.index.names if name not in frame])
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"The data frame has two columns named {twice}. Drop or rename one.")
    # Column by column, because pl.from_pandas needs pyarrow for text.
    return pl.DataFrame(
        pl.Series(str(name), column.to_numpy())
        if column.to_numpy().dtype != object
        else pl.Series(
            str(name), column.astype(object).where(column.notna(), None).tolist(), strict=False
        )
        for name, column in frame.items()
    )
