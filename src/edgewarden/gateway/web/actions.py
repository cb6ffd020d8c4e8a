"""What a person can change. Doing any of it twice is the same as doing it once."""

import time
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from edgewarden.errors import InputError
from edgewarden.gateway.storage.incidents import Mark
from edgewarden.gateway.storage.journal import Entry
from edgewarden.gateway.web.calls import ApiCall
from edgewarden.gateway.web.guard import user_name
from edgewarden.gateway.web.mute_targets import find_target
from edgewarden.reports.fleet import Text

YEAR_S = 366 * 86_400


class Marking(Struct, forbid_unknown_fields=True):
    mark: Mark
    revision: Annotated[int, Meta(ge=0, le=2**53)] | None = None  # the one that the person saw


class Muting(Struct, forbid_unknown_fields=True):
    seconds: Annotated[float, Meta(gt=0, le=YEAR_S)]
    device: Text = ""
    start: float | None = None
    reason: Text = ""
    origin: Text = ""


class Retiring(Struct, forbid_unknown_fields=True):
    feed: str
    device: str


def mark(call: ApiCall) -> None:
    marking, by = call.json(Marking), user_name(call.request.headers)
    call.components.store.mark(call.incident().incident.id, marking.mark, by, marking.revision)


def mute(call: ApiCall) -> None:
    muting, now = call.json(Muting), time.time()
    start = now if muting.start is None else muting.start
    if not now < (end := start + muting.seconds) < now + 2 * YEAR_S:
        raise InputError("A mute must end in the future, and within two years.")
    target = find_target(call.components, call.fleets, muting.device, muting.origin)
    by = user_name(call.request.headers)
    call.components.store.mutes.add(target, start, end, muting.reason, by)


def lift_mute(call: ApiCall) -> None:
    _change_mute(call, call.components.store.mutes.lift)


def restore_mute(call: ApiCall) -> None:
    _change_mute(call, call.components.store.mutes.restore)


def _change_mute(call: ApiCall, change: Callable[[int], bool]) -> None:
    id = call.request.path_params["id"]
    if not (id < 2**63 and change(id)):
        raise HTTPException(404, "There is no such mute.")


def retire(call: ApiCall) -> None:
    retiring = call.json(Retiring)
    fleets = (table.fleet for table in call.fleets.tables("device") if table.feed == retiring.feed)
    if not any(retiring.device in fleet.table["device"] for fleet in fleets):
        raise HTTPException(404, "That feed knows no such device.")
    call.components.journal.append(Entry.now(retiring.feed, retire=retiring.device))
