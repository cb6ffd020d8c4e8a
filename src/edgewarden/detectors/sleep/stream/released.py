"""The raw memory that 0.1.0 saved for each mote. Never reorder a field."""

import numpy as np

_SPEEDS = ("fast", "mid", "slow", "baseline")
_CHANNELS = ("transmit", "heard", "cpu", "quiet_cpu", "sending")
_SINGLE_WORDS = ("peak", "period", "listen_floor", "watched_all", "watched_quiet", "since_creep")

WORDS = np.dtype(
    [
        *[(f"{channel}_{speed}", "i8") for channel in _CHANNELS for speed in _SPEEDS],
        *[(name, "i8") for name in (*_SINGLE_WORDS, "nothing")],
    ]
)
MOTE = np.dtype(
    [
        *[(name, "f8") for name in ("last_seen", "last_charted", "period_s", "seen_s", "usual_s")],
        *[("recent", "f8", 3), ("usual", "f8", 3), ("evidence_s", "f8"), ("onset", "f8")],
        *[("votes_s", "f8", 4), ("metered", "f8", 4), ("drained", "f8", 4), ("score", "f8")],
        *[("chart", "f8", (2, 48)), ("transmit_rise", "f8"), ("transmit_baseline", "f8")],
        *[(name, "i8") for name in ("charted", "stage", "alerting")],
    ]
)
