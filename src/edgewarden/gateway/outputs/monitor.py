"""Raises an incident about an output that keeps failing, which the other outputs then carry."""

import secrets
import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from edgewarden.gateway.outputs.delivery import DeliveryWorker
from edgewarden.gateway.storage.incidents import Query
from edgewarden.gateway.storage.store import Finding, Store
from edgewarden.incidents import Incident

OUTPUT_DOWN = "output_down"
# Longer than a broker takes to restart.
GRACE_S = 30.0


class OutputMonitor:
    def __init__(
        self, workers: Sequence[DeliveryWorker], store: Store, scrub: Callable[[str], str]
    ) -> None:
        self._workers = {worker.name: worker for worker in workers}
        self._store, self._scrub = store, scrub
        stored = store.incidents.search(Query(open=True, threat=OUTPUT_DOWN), limit=-1)
        self._open = {each.incident.subject: each.incident for each in stored if not each.site}

    def check(self) -> None:
        for name, worker in self._workers.items():
            if worker.stalled_s > GRACE_S and name not in self._open:
                self._record(incident := self._incident(worker))
                self._open[name] = incident
        for name, incident in list(self._open.items()):
            known = self._workers.get(name)
            if known is None or (known.has_worked and not known.stalled_s):
                self._record(replace(incident, end=max(time.time(), incident.raised)))
                del self._open[name]

    def _record(self, incident: Incident) -> None:
        self._store.record([Finding("", incident)])

    def _incident(self, worker: DeliveryWorker) -> Incident:
        now, cause = time.time(), self._scrub(worker.fault) or "it does not answer"
        return Incident(
            id=secrets.token_hex(8),
            detector="gateway",
            threat=OUTPUT_DOWN,
            scope="output",
            subject=worker.name,
            devices=(),
            start=now - worker.stalled_s,
            raised=now,
            end=None,
            severity="high",  # whoever relies on it is now told of nothing
            score=1.0,
            evidence=(
                f"Nothing can be sent to {worker.output.address}: {cause.rstrip('.')}. Its alerts "
                "are kept and tried again. Check its url, its account and the network."
            ),
            title=f"Output {worker.name} is failing",
            as_of=now,
        )
