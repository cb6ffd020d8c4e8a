"""The state of each gateway, as a table."""

import polars as pl

from edgewarden.detectors.display import Quantity
from edgewarden.detectors.lorawan.radio import HOUR_S
from edgewarden.detectors.lorawan.stream.network import Network

GATEWAY_QUANTITIES = (
    Quantity("per_hour", "Receptions an hour"),
    Quantity("crc_percent", "Passed CRC", "%"),
    Quantity("receptions", "Receptions"),
)


def gateway_table(network: Network) -> pl.DataFrame:
    ids = network.gateway_slots.ids
    gateways = network.gateways[: len(ids)]
    fields = {name: gateways[name].copy() for name in ("heard", "intact", "damaged", "interval_s")}
    table = pl.DataFrame(fields).with_columns(gateway=pl.Series(ids, dtype=pl.String))
    receptions = pl.col("intact") + pl.col("damaged")
    return table.filter(pl.col("gateway") != "").select(
        "gateway",
        last_seen="heard",
        learning=False,
        per_hour=pl.when(pl.col("interval_s") > 0).then(HOUR_S / pl.col("interval_s")),
        crc_percent=pl.when(pl.col("damaged") > 0).then(100 * pl.col("intact") / receptions),
        receptions=receptions,
    )
