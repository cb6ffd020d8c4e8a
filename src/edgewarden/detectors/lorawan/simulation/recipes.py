"""What `simulate lorawan` writes, but for the paper's table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from edgewarden.detectors.lorawan.radio import DAY_S
from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.detectors.lorawan.simulation import campaign
from edgewarden.detectors.lorawan.simulation.fleet import simulate_fleet
from edgewarden.errors import InputError
from edgewarden.sources import Intake, Source
from edgewarden.tables import table_extension, write_table
from edgewarden.training.options import SimulateOptions

RECIPES = ("field", "none", *campaign.ATTACKS)  # a mix, no attack, or one kind
FLEET_DEVICES, FLEET_DAYS = 60, 4.0
MAX_DEVICE_DAYS = 50_000  # about 13 million records


def simulate(
    sources: Sequence[Source], output: Path, options: SimulateOptions, intake: Intake
) -> str:
    table_extension(output)
    if options.label_noise or options.period_s:
        raise InputError("This recipe takes no label noise or period. Leave the option out.")
    records = (
        pl.concat(read_records(sources, intake, in_memory=True)) if sources else _fleet(options)
    )
    if records["time"].has_nulls():
        raise InputError("Attacks are episodes in time, and the log has no times. Add a column.")
    recipe = options.recipe or "field"
    kinds = campaign.MIX if recipe == "field" else (recipe,)
    records, episodes = campaign.attack(records, np.random.default_rng(options.seed), kinds)
    if not episodes and recipe != "none":
        raise InputError(
            f"There is too little to attack: a victim needs {2 * campaign.PAST_UPLINKS} uplinks on "
            f"one counter, and a gateway {campaign.GATEWAY_UPLINKS}. Give more traffic."
        )
    write_table(records.with_columns(pl.col(pl.Float64).exclude("time").round(3)), output)
    told = ", ".join(f"{episodes[kind]:,} {kind}" for kind in campaign.ATTACKS if episodes[kind])
    devices = records["device"].drop_nulls().n_unique()
    return f"{records.height:,} records of {devices:,} devices, with attacks: {told or 'none'}."


def _fleet(options: SimulateOptions) -> pl.DataFrame:
    devices = options.devices or FLEET_DEVICES
    days = options.duration_s / DAY_S if options.duration_s else FLEET_DAYS
    if devices * max(days, 1) > MAX_DEVICE_DAYS:
        raise InputError(
            f"{devices:,} devices for {days:,.0f} days is over the limit of {MAX_DEVICE_DAYS:,} "
            "device-days. Ask for fewer."
        )
    return simulate_fleet(devices, days, gateways=max(3, devices // 100), seed=options.seed)
