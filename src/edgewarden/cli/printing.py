"""Results go to standard output, as Rich tables or JSON lines. All else goes to standard error."""

import sys
from collections.abc import Iterable, Sequence
from functools import cache
from textwrap import fill
from typing import TYPE_CHECKING, Any

from edgewarden.text import printable

if TYPE_CHECKING:
    from rich.console import Console

    from edgewarden.incidents import Incident
    from edgewarden.models.model import Metrics, Model

_TONES = {"high": "bold red", "medium": "bold yellow", "low": "bold"}
DEVICES_SHOWN = 12


@cache
def _console(stderr: bool) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def errors() -> "Console":
    return _console(stderr=True)


def _plain(text: str) -> str:
    """For our own messages, which may have several lines."""
    return "\n".join(map(printable, text.split("\n")))


def say(text: str, style: str | None = None) -> None:
    _console(stderr=False).print(_plain(text), style=style, soft_wrap=True)


def remark(text: str) -> None:
    print(_plain(text), file=sys.stderr)


def complain(text: str) -> None:
    errors().print(_plain(text), style="red", soft_wrap=True)


def print_json(value: Any) -> None:
    import msgspec

    line = msgspec.json.encode(value, enc_hook=lambda array: array.tolist())
    sys.stdout.buffer.write(line + b"\n")
    sys.stdout.buffer.flush()


def print_table(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> None:
    from rich.table import Column, Table

    rows = list(rows)
    columns = [Column(printable(name), overflow="fold") for name in header or [""] * len(rows[0])]
    table = Table(*columns, box=None, show_header=header is not None, pad_edge=False)
    for row in rows:
        table.add_row(*(printable(str(value)) for value in row))
    _console(stderr=False).print(table)


def print_incidents(incidents: Sequence["Incident"], as_json: bool, coverage: str = "") -> None:
    from edgewarden.detectors import describe
    from edgewarden.incidents import tally

    if as_json:
        for incident in incidents:
            print_json(incident.as_json())
        remark(coverage)
        return
    several_sources = len({incident.source for incident in incidents}) > 1
    for incident in incidents:
        print_incident(incident, f" in {incident.source}" if several_sources else "")
    description = describe(incidents[0].detector if incidents else "")
    say(f"{tally(incidents, description)} {coverage}".strip(), "bold")


def print_incident(one: "Incident", where: str = "") -> None:
    from edgewarden.incidents import CALENDAR_FROM_S, format_time

    say(printable(f"{one.severity.upper():6} {one.title}{where}"), _TONES[one.severity])
    end = f"still open as of {format_time(one.as_of or one.raised)}"
    if one.end is not None:
        end = f"ended {format_time(one.end)}"
    start = format_time(one.start) + (" UTC" if one.start >= CALENDAR_FROM_S else "")
    rows = [
        ("  when", f"{start}, raised {format_time(one.raised)}, {end}"),
        ("  why", one.evidence),
    ]
    if set(one.devices) - {one.subject}:
        more = len(one.devices) - DEVICES_SHOWN
        names = ", ".join(one.names.get(each, each) for each in one.devices[:DEVICES_SHOWN])
        rows.append(("  who", names + (f" and {more} more" if more > 0 else "")))
    width = _console(stderr=False).width
    for key, text in rows:  # a table takes ten times as long, and a log may have thousands
        print(fill(printable(text), width, initial_indent=f"{key:8}", subsequent_indent=" " * 8))


def print_metrics(metrics: "Metrics") -> None:
    area = "" if metrics.macro_auc is None else f", macro AUC {metrics.macro_auc:.4f}"
    say(
        f"{metrics.rows:,} rows: accuracy {metrics.accuracy:.4f}, "
        f"macro F1 {metrics.macro_f1:.4f}{area}",
        "bold",
    )
    print_table(
        ("class", "rows", "precision", "recall", "F1", "called, in class order"),
        (
            (
                name,
                f"{one.rows:,}",
                *(f"{share:.4f}" for share in (one.precision, one.recall, one.f1)),
                " ".join(map(str, called)),
            )
            for (name, one), called in zip(
                metrics.per_class.items(), metrics.confusion, strict=True
            )
        ),
    )

    for name, figure in metrics.incidents.items():
        say(f"{name.replace('_', ' ')}: {figure}")


def print_model(model: "Model", as_json: bool, card: bool = False) -> None:
    import msgspec

    from edgewarden.models.file import encode_model

    origin, file_bytes = model.origin, len(encode_model(model))
    networks = {
        role: sum(tensor.nbytes for tensor in network.tensors().values())
        for role, network in {"main": model.predictor, **model.auxiliary}.items()
    }
    size = networks["main"]
    if as_json:
        facts = {name: getattr(model, name) for name in ("detector", "arch", "parameters")}
        meaning = {"features": model.features, "classes": model.classes, "settings": model.settings}
        sizes = {"bytes": size, "network_bytes": networks, "file_bytes": file_bytes}
        print_json(facts | sizes | meaning | msgspec.structs.asdict(origin))
        return
    rows = {
        "detector": model.detector,
        "arch": f"{model.arch}, {model.parameters:,} parameters",
        "size": f"{size:,} bytes of weights, in a file of {file_bytes:,}",
        "features": ", ".join(model.features) or "pixels",
        "strategy": origin.strategy,
        "split": f"{origin.split}; seed {origin.seed}",
        "data": f"digest {origin.data_digest[:16]}; the file holds "
        + ("rows of the training data" if origin.holds_training_rows else "no rows of it"),
    }
    if flash_bytes := origin.training.get("flash_bytes"):
        rows["flash"] = f"at most {flash_bytes:,} bytes as C"
    print_table(None, rows.items())
    if origin.test:
        say("\nOn the test part:")
        print_metrics(origin.test)
    if card and origin.card:
        say(f"\n{origin.card}")
