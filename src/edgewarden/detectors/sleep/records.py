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

# Packets, where the mote counts them. First those of link-stats: unicast attempts, those that
# were acknowledged, and frames received. Then those of uip_stat, and its parent (0: none).
LINK_COUNTERS = ("link_tx", "link_acked", "link_rx")
IP_COUNTERS = ("ip_forwarded", "udp_rx", "udp_tx", "icmp_rx", "rpl_parent")
PACKET_COUNTERS = (*LINK_COUNTERS, *IP_COUNTERS)

SCHEMA = pl.Schema(
    {
        "time": pl.Float64(),  # seconds: Unix time, or the log's own clock
        "device": pl.String(),
        "period_s": pl.Float64(),  # how long the report covers
        **dict.fromkeys((*STATES, *EXTRA_COUNTERS, *PACKET_COUNTERS), pl.Int64()),
        "counted_s": pl.Float64(),  # how long the packet counters cover, if not `period_s`
        "verdict": pl.String(),  # the mote's own, one of `CLASSES`
    }
)


def conform(frame: pl.DataFrame, schema: pl.Schema = SCHEMA) -> pl.DataFrame:
    """Exactly the columns of the schema, null where they are missing or unreadable."""
    given = set(frame.columns)
    return frame.select(
        pl.col(name).cast(dtype, strict=False) if name in given else pl.lit(None, dtype).alias(name)
        for name, dtype in schema.items()
    )
