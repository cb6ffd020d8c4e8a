"""A recording's period and roll-ups. Their steps grow with it, so that a report stays small."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from edgewarden.detectors.display import Series
from edgewarden.reports import history

# Each step divides the next, and is used while the period is at most this many of them.
STEPS_S = {15: 80, 60: 90, 300: 100, 900: 100, 3600: 800, 21_600: 800, 86_400: 10**6}
ROLLUP_ROWS = 150_000  # of one series; with more, its step grows


class RecordedHistory:
    def __init__(self, series: Sequence[Series]) -> None:
        self.period: tuple[float, float] | None = None
        self._merge_at = 4 * ROLLUP_ROWS
        self._rollups = history.Rollups(series)
        self._rollups.steps |= {each: min(STEPS_S) for each in series if each.step_s <= 3600}

    def cover(self, times: pl.Series) -> None:
        """Widen the period to take in these times."""
        if times.count():
            known = pl.Series([times.min(), times.max(), *(self.period or ())]).sort()
            self.period = known[0], known[-1]

    def add(self, measurements: pl.DataFrame) -> None:
        self.cover(measurements["time"])
        if self.period is None:
            return
        steps, span_s = self._rollups.steps, self.period[1] - self.period[0]
        needed_s = next((s for s, most in STEPS_S.items() if span_s <= s * most), max(STEPS_S))
        steps |= {series: max(step_s, needed_s) for series, step_s in steps.items()}
        self._rollups.add(measurements)
        if self._rollups.size > self._merge_at:
            self._tables()
            self._merge_at = max(self._merge_at, 2 * self._rollups.size)

    def _tables(self) -> dict[Series, pl.DataFrame]:
        steps = self._rollups.steps
        while True:
            tables = self._rollups.tables()
            large = [s for s in tables if len(tables[s]) > ROLLUP_ROWS and steps[s] < max(STEPS_S)]
            if not large:
                return tables
            steps |= {s: min(step_s for step_s in STEPS_S if step_s > steps[s]) for s in large}

    def as_json(self) -> dict[str, Any]:
        steps = self._rollups.steps
        kept = [history.series_json(s, table, steps[s]) for s, table in self._tables().items()]
        return {"now": self.period[1] if self.period else None, "history": kept}

    def activity(self) -> dict[str, dict[str, Any]]:
        """Each gateway's bars, over the whole period."""
        for series, table in self._tables().items():
            if series.kind == "gateway" and not series.parts and self.period:
                (first, last), step_s = self.period, self._rollups.steps[series]
                bar_s = step_s * (int((last - first) / step_s / (history.ACTIVITY_BARS - 1)) + 1)
                merged, bars = history.merge(series, [table], bar_s), last // bar_s - first // bar_s
                return history.activity_json(series, merged, last, bar_s, int(bars) + 1)
        return {}
