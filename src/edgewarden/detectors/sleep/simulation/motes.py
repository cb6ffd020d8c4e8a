"""Simulated motes that send power reports, and obey a request to send them faster."""

from collections.abc import Sequence

import numpy as np

from edgewarden.detectors.sleep.readers.power_report import Reply, Report
from edgewarden.detectors.sleep.simulation.network import Attack, Mesh

STEP_S = 5
# The mote keeps its own limits, so that a forged reply cannot drain it.
LONGEST_FAST_S = 600


class ReportingMotes:
    """Mote 1 is the sink, at index 0 of the network."""

    def __init__(self, network: Mesh, period_s: int) -> None:
        self._network, self._usual_period_s = network, period_s
        count = len(network.neighbours)
        self._totals = np.zeros((count, 5), np.int64)
        self._reported = self._totals.copy()
        self._seqno = [0] * count
        self._since_s = [0] * count
        self._asked = [Reply(0, period_s, 0)] * count
        self._fast_left_s = [0] * count

    def step(self, attacks: Sequence[Attack] = ()) -> list[Report]:
        """Live through the next STEP_S, and return the reports that fall due."""
        self._totals += self._network.run(1, STEP_S, attacks)[0]
        reports = []
        for index, left_s in enumerate(self._fast_left_s):
            period_s = self._asked[index].period_s if left_s > 0 else self._usual_period_s
            self._fast_left_s[index] -= STEP_S
            self._since_s[index] += STEP_S
            if self._since_s[index] >= period_s:
                reports.append(self._report(index))
        return reports

    def _report(self, index: int) -> Report:
        totals = self._totals[index]
        counters = [*(totals % 2**32).tolist(), *(totals - self._reported[index]).tolist()]
        self._seqno[index] = (self._seqno[index] + 1) % 2**16
        report = Report(0, index + 1, self._seqno[index], self._since_s[index], *counters)
        self._reported[index], self._since_s[index] = totals, 0
        return report

    def obey(self, mote: int, reply: Reply) -> None:
        index = mote - 1
        if reply.seqno == self._seqno[index] and reply.period_s < self._usual_period_s:
            self._asked[index] = reply
            self._fast_left_s[index] = min(reply.duration_s, LONGEST_FAST_S)
