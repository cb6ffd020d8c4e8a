"""Small SVG charts, which need no plotting library and take their colours from the style sheet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from markupsafe import Markup

from edgewarden.incidents import CALENDAR_FROM_S, Incident
from edgewarden.reports.pages import render

WIDTH, HEIGHT = 480, 170
LEFT, RIGHT, TOP, BOTTOM = 48, WIDTH - 10, 22, HEIGHT - 22


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start_px: float
    end_px: float

    @classmethod
    def over(cls, values: Sequence[float], start_px: float, end_px: float, pad: float) -> "_Axis":
        low, high = min(values), max(values)
        margin = pad * (high - low) or (0 if high > low else max(abs(low) * 1e-9, 1))
        return cls(low - margin, high + margin, start_px, end_px)

    def __call__(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.start_px + share * (self.end_px - self.start_px), 1)

    def round_ticks(self) -> list[tuple[float, str]]:
        rough = (self.high - self.low) / 4
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * size for size in (1, 2, 5, 10) if power * size >= rough)
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(count * step), f"{count * step:,.6g}") for count in counts]


def _clock(seconds: float, span_s: float) -> str:
    if seconds < CALENDAR_FROM_S:
        return f"{seconds:,.{int(span_s < 30)}f} s"
    form = "%H:%M:%S" if span_s < 600 else "%d %b %H:%M"
    return datetime.fromtimestamp(seconds, UTC).strftime(form)


def incident_svg(incident: Incident) -> Markup:
    """The incident's series against its baseline, with the trouble shaded. Empty if it has none."""
    chart = incident.chart
    series = zip(chart.times, chart.values, strict=True) if chart else ()
    points = [(time, value) for time, value in series if math.isfinite(time + value)]
    if chart is None or not points:
        return Markup()
    baselines = [b for b in (chart.baseline,) if b is not None and math.isfinite(b)]
    x = _Axis.over([time for time, _ in points], LEFT, RIGHT, pad=0)
    y = _Axis.over([value for _, value in points] + baselines, BOTTOM, TOP, pad=0.08)
    moments = (x.low, (x.low + x.high) / 2, x.high)
    return _svg(
        chart.quantity + (", usual level dashed" if baselines else ""),
        y_ticks=y.round_ticks(),
        x_ticks=[(x(moment), _clock(moment, x.high - x.low)) for moment in moments],
        span=(x(incident.start), x(x.high if incident.end is None else incident.end)),
        baselines=[y(baseline) for baseline in baselines],
        line=[(x(time), y(value)) for time, value in points],
    )


def scatter_svg(
    title: str, points: Sequence[tuple[float, float, str]], chosen: int, limit: float
) -> Markup:
    """Labelled points on a logarithmic x axis, with one ringed and those past `limit` shaded."""
    x = _Axis.over([math.log2(size) for size, _, _ in points], LEFT, RIGHT, pad=0.08)
    y = _Axis.over([value for _, value, _ in points], BOTTOM, TOP, pad=0.1)
    dots = [(x(math.log2(size)), y(value), label) for size, value, label in points]
    powers = (x.low + (x.high - x.low) * share for share in (0.1, 0.3, 0.5, 0.7, 0.9))
    sizes = {int(float(f"{2**power:.2g}")) for power in powers}
    return _svg(
        title,
        y_ticks=y.round_ticks(),
        x_ticks=[(x(math.log2(size)), f"{size:,}") for size in sorted(sizes)],
        span=(x(math.log2(limit)), RIGHT),
        dots=dots,
        ring=dots[chosen],
    )


def _svg(title: str, **marks: object) -> Markup:
    box = {"width": WIDTH, "height": HEIGHT, "left": LEFT, "right": RIGHT, "top": TOP}
    unused = {"baselines": (), "line": (), "dots": (), "ring": None}
    return render("chart.svg", title=title, bottom=BOTTOM, **box, **(unused | marks))
