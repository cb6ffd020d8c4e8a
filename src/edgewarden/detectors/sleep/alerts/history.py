"""What is kept of each mote's past, for the console's charts."""

import polars as pl

from edgewarden.detectors.display import Measure, Quantity, Series

_PERIOD_S = pl.col("period_s")

HISTORY = (
    Series(
        "motes",
        "device",
        (
            Measure(Quantity("power", "Power", "mW", 2, "usual_mw"), _PERIOD_S, pl.col("power_mw")),
            Measure(
                Quantity("transmit", "Transmitting", "%", 2), _PERIOD_S, 100 * pl.col("tx_duty")
            ),
            Measure(Quantity("listen", "Listening", "%", 2), _PERIOD_S, 100 * pl.col("rx_duty")),
        ),
        peers="mote",
    ),
)
