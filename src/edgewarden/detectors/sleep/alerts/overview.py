"""Each mote's state and figures, as they are now."""

import numpy as np
import polars as pl

from edgewarden.detectors.display import Quantity
from edgewarden.detectors.sleep.platforms import BATTERY_MAH, Platform
from edgewarden.detectors.sleep.stream.evidence import (
    ALWAYS_ON_DUTY,
    LEARNING_S,
    LISTEN,
    POWER,
    TRANSMIT,
)
from edgewarden.detectors.sleep.stream.motes import Motes
from edgewarden.detectors.sleep.stream.reports import LINK_ACKED, LINK_RX, LINK_TX
from edgewarden.text import counted

_WORSENED = 1.5  # times its power over the week

QUANTITIES = (
    Quantity("power_mw", "Power", "mW", 2, usual="usual_mw", peers="peers_mw"),
    Quantity("transmit_percent", "Transmitting", "%", 2, usual="usual_transmit_percent"),
    Quantity("listen_percent", "Listening", "%", 2, usual="usual_listen_percent"),
    Quantity("battery_days", f"Life on {BATTERY_MAH:,.0f} mAh", "days", usual="usual_battery_days"),
    Quantity("received_per_minute", "Frames received a minute"),
    Quantity("acked_percent", "Acknowledged", "%"),
    Quantity("period_s", "Reports every", "s"),
)


def caveats(records: pl.DataFrame) -> list[str]:
    """What a whole log cannot show."""
    radio = (pl.col("transmit") + pl.col("listen")) / (pl.col("cpu") + pl.col("lpm"))
    motes = records.group_by("device").agg(radio=radio.median(), sleeps=pl.col("lpm").max() > 0)
    notes = []
    if always_on := (motes["radio"] >= ALWAYS_ON_DUTY).sum():
        notes.append(
            f"The radio of {counted(int(always_on), 'mote')} hardly ever sleeps. An attack on a "
            "radio that is always on cannot be judged."
        )
    if not motes["sleeps"].all():
        notes.append(
            "CPU time is unusable where it always reads 100%, and was left out of the power."
        )
    return notes


def mote_table(motes: Motes, platform: Platform) -> pl.DataFrame:
    """`suspect` marks a mote with evidence against it that is in no incident yet."""
    slots = list(motes.slots.values())
    records, usual = motes.records, motes.references()[0][slots]
    recent, rates = records["recent"][slots], records["rates"][slots].astype(np.float64)
    flags = ("alerting", "alarmed")
    figures = ("first_seen", "last_seen", "period_s", "seen_s", "usual_s", "evidence_s")
    table = pl.DataFrame(
        {
            "device": pl.Series(list(motes.slots), dtype=pl.String),
            **{name: records[name][slots] for name in (*figures, *flags, "weekly_mw")},
            "transmit_duty": recent[:, TRANSMIT].copy(),
            "listen_duty": recent[:, LISTEN].copy(),
            "power_mw": recent[:, POWER].round(3),
            "usual_mw": usual[:, POWER].round(3),
            "usual_transmit_percent": 100 * usual[:, TRANSMIT],
            "usual_listen_percent": 100 * usual[:, LISTEN],
            "attempts": rates[:, LINK_TX],
            "acked": rates[:, LINK_ACKED],
            "received": rates[:, LINK_RX],
        }
    )
    always_on = pl.col("transmit_duty") + pl.col("listen_duty") >= ALWAYS_ON_DUTY
    is_new = pl.col("seen_s") < LEARNING_S
    never_sleeps = always_on & (pl.col("usual_s") < LEARNING_S) & ~is_new
    days_at_1_mw = platform.battery_days(1.0)
    return table.select(
        "device",
        pl.col("first_seen").replace(0.0, None),  # which 0.1.0 did not keep
        "last_seen",
        "period_s",
        pl.col("transmit_duty", "listen_duty").round(4),
        pl.col("^.*_(mw|percent)$").exclude("weekly_mw"),
        learning=is_new | never_sleeps,
        suspect=(pl.col("evidence_s") > 0) & ~pl.col("alerting"),
        always_on=always_on,
        warning=pl.when(never_sleeps)
        .then(pl.lit("radio never sleeps"))
        .when(pl.col("alarmed") & ~pl.col("alerting"))
        .then(pl.lit("finds itself under attack"))
        .when((pl.col("weekly_mw") > 0) & (pl.col("usual_mw") >= _WORSENED * pl.col("weekly_mw")))
        .then(pl.lit("draws more power than it used to")),
        peers_mw=pl.median("power_mw"),
        transmit_percent=100 * pl.col("transmit_duty"),
        listen_percent=100 * pl.col("listen_duty"),
        battery_days=days_at_1_mw / pl.col("power_mw"),
        usual_battery_days=days_at_1_mw / pl.col("usual_mw"),
        received_per_minute=pl.when(pl.col("received") >= 0).then(60 * pl.col("received")),
        acked_percent=pl.when(pl.col("attempts") > 0).then(
            100 * pl.col("acked") / pl.col("attempts")
        ),
    )
