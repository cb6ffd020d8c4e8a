"""The table that every reader gives and every later stage takes: one row per power report."""

import polars as pl

CLASSES = ("normal", "udp_flood", "wormhole", "barrage")
NORMAL, UDP_FLOOD, WORMHOLE, BARRAGE = range(len(CLASSES))

# Ticks in each state since the mote's last report. cpu + lpm is the time that passed, and
# radio time overlaps it.
STATES = ("cpu", "lpm", "transmit", "listen")
INTERVAL_COUNTERS = (*STATES, "idle_listen")
TOTAL_COUNTERS = tuple(f"all_{name}" for name in INTERVAL_COUNTERS)  # since boot
# Only Powertrace prints these. They are null elsewhere, and the default model reads none of them.
EXTRA_COUNTERS = ("idle_listen", *TOTAL_COUNTERS)

SCHEMA = pl.Schema(
    {
        "time": pl.Float64(),  # seconds: Unix time, or the log's own clock
        "device": pl.String(),
        "period_s": pl.Float64(),  # how long the report covers
        **dict.fromkeys((*STATES, *EXTRA_COUNTERS), pl.Int64()),
    }
)
