"""The incidents that an operator confirmed or called false, as spans that `train` can read."""

from pathlib import Path

import polars as pl

from edgewarden.errors import InputError
from edgewarden.gateway.storage.store import FILE_NAME, Store
from edgewarden.tables import write_table

_SCHEMA = {"device": pl.String, "label": pl.String, "start_s": pl.Float64, "end_s": pl.Float64}


def export_labels(state: Path, feed: str | None, output: Path) -> int:
    """Write one span for each device of each marked incident. Returns how many there are."""
    if not (state / FILE_NAME).is_file():
        raise InputError(f"{state} is not a state folder. `watch` names its folder when it starts.")
    store = Store(state)
    try:
        marked = store.labelled_incidents()
    finally:
        store.database.close()
    if not marked:
        raise InputError("No incident is marked. Press Confirm or False alarm on the page first.")
    feeds = sorted({stored.feed for stored in marked})
    if feed is None and len(feeds) > 1:
        raise InputError(
            f"Labels belong to one feed's logs. Choose with --feed: {', '.join(feeds)}."
        )
    if feed not in {None, *feeds}:
        raise InputError(f"Feed {feed} has no marked incident. These have: {', '.join(feeds)}.")
    spans = [
        (
            device,
            incident.threat if stored.mark == "confirmed" else "normal",
            incident.start,
            incident.end,
        )
        for stored in marked
        if feed in {None, stored.feed}
        for incident in [stored.incident]
        for device in incident.devices or [incident.subject]
    ]
    write_table(pl.DataFrame(spans, _SCHEMA, orient="row"), output)
    return len(spans)
