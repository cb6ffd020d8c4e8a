"""Writes a labelled Powertrace log: a simulated network, or attacks on the user's own."""

import gzip
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from edgewarden.detectors.sleep.platforms import SKY_TICK_HZ
from edgewarden.detectors.sleep.readers.runs import TABLE_SUFFIXES, Run
from edgewarden.detectors.sleep.records import CLASSES, INTERVAL_COUNTERS, NORMAL, TOTAL_COUNTERS
from edgewarden.detectors.sleep.simulation.injection import inject
from edgewarden.detectors.sleep.simulation.scenarios import PLAIN_STRENGTH, RECIPES, named_scenario
from edgewarden.errors import InputError
from edgewarden.incidents import format_duration
from edgewarden.labels import free_spans_path
from edgewarden.output import whole_file
from edgewarden.sources import Source
from edgewarden.tables import write_table
from edgewarden.training.examples import UNLABELLED
from edgewarden.training.options import SimulateOptions

_DEFAULT_MOTES, _DEFAULT_DURATION_S, _DEFAULT_PERIOD_S = 10, 4_200.0, 5.0
_MOST_MOTES, _MOST_REPORTS = 200, 10_000_000
_PERIODS_S = (1, 900)
_CLOCK_TICKS = 256  # of the counters, in one of Sky's clock_time()
_COUNTER_RANGE = 2**32


def write_simulation(own: Sequence[Run], output: Path, options: SimulateOptions) -> str:
    """A log gets its labels in a file beside it, and a table in a column."""
    recipe = (options.recipe or "attacks").lower()
    if recipe not in RECIPES:
        raise InputError(f'There is no recipe "{recipe}" for sleep. Choose {", ".join(RECIPES)}.')
    if options.label_noise:
        raise InputError("Sleep labels are spans of time, which take no --label-noise.")
    rng = np.random.default_rng(options.seed)
    if len(own) > 1:
        raise InputError(f"--from takes one log of one network, not {len(own)}.")
    if own and not RECIPES[recipe]:
        raise InputError(f"The recipe {recipe} has no attack to add to {own[0].name}.")
    if own:
        run = inject(own[0], RECIPES[recipe], PLAIN_STRENGTH, rng)
    else:
        run = simulated_run(recipe, options, rng)
    records, spans = _with_totals(run.records), _spans(run)
    written = str(output)
    if Source(output.name).suffix in TABLE_SUFFIXES:
        names = pl.Series([*CLASSES, None]).gather(np.asarray(run.labels))  # UNLABELLED is the last
        unused = [column.name for column in records if not column.count()]
        write_table(records.drop("period_s", *unused).with_columns(label=names), output)
    else:
        text, beside = powertrace_log(records), free_spans_path(output)
        with whole_file(output) as draft:
            draft.write_bytes(gzip.compress(text, 1, mtime=0) if output.suffix == ".gz" else text)
            write_table(spans.with_columns(log=pl.lit(output.name)), beside)
        written += f" and {beside.name}"
    victims = spans.filter(role="victim").sort("start_s").group_by("label", maintain_order=True)
    attacks = "; ".join(f"{name} on {', '.join(span['mote'])}" for (name,), span in victims)
    duration = format_duration(records["time"][-1] - records["time"][0])
    return (
        f"Wrote {written}: {len(records):,} reports from {records['device'].n_unique()} motes "
        f"over {duration}, with {attacks or 'no attack'}."
    )


def simulated_run(recipe: str, options: SimulateOptions, rng: np.random.Generator) -> Run:
    motes, period_s = options.devices or _DEFAULT_MOTES, options.period_s or _DEFAULT_PERIOD_S
    duration_s = options.duration_s or _DEFAULT_DURATION_S
    if not 2 <= motes <= _MOST_MOTES:
        raise InputError(f"A simulated network has 2 to {_MOST_MOTES} motes, not {motes:,}.")
    if not _PERIODS_S[0] <= period_s <= min(_PERIODS_S[1], duration_s):
        raise InputError(
            f"The period must be from {_PERIODS_S[0]} to {_PERIODS_S[1]} s, and no longer than "
            f"the run, not {period_s:g} s."
        )
    if motes * duration_s / period_s > _MOST_REPORTS:
        raise InputError(f"That is over the limit of {_MOST_REPORTS:,} reports. Shorten the run.")
    scenario = named_scenario(recipe, motes, duration_s, rng)
    ticks = scenario.play(period_s, rng)
    times = (np.arange(len(ticks))[:, None] + 1) * period_s + np.arange(motes) / 1_000
    rows = ticks.reshape(times.size, -1)
    records = pl.DataFrame(rows, INTERVAL_COUNTERS, orient="row").select(
        pl.Series("time", times.ravel()),
        pl.Series("device", np.tile(np.arange(motes) + 1, len(ticks))).cast(pl.String),
        pl.lit(period_s, pl.Float64).alias("period_s"),
        pl.all(),
    )
    return Run(recipe, records, scenario.labels(period_s, len(ticks), motes).ravel())


def _with_totals(records: pl.DataFrame) -> pl.DataFrame:
    records = records.with_columns(pl.col("idle_listen").fill_null(0))
    totals = pl.col(INTERVAL_COUNTERS).cum_sum().over("device") % _COUNTER_RANGE
    return records.with_columns(totals.name.prefix("all_"))


def _mote_ids(records: pl.DataFrame) -> pl.Expr:
    """COOJA's prefix takes a number, so motes with other names are numbered."""
    if records["device"].str.contains(r"^[0-9]{1,9}$").all():
        return pl.col("device")
    return pl.col("device").rank("dense").cast(pl.String)


def powertrace_log(records: pl.DataFrame) -> bytes:
    """Records with all ten counters, as COOJA's script runner logs them."""
    ticks = pl.col("cpu") + pl.col("lpm")
    seconds = pl.col("period_s").cum_sum().over("device")
    percent = [
        (100 * part / ticks).round(2)
        for part in (pl.col("transmit") + pl.col("listen"), pl.col("transmit"), pl.col("listen"))
    ]
    line = pl.format(
        "{}:{}: {} P 0.18 {} {} {} {} {} 0 {} {} {} {} {} 0 {} (radio {}% tx {}% listen {}%)",
        (pl.col("time") * 1e6).round().cast(pl.Int64),
        _mote_ids(records),
        (seconds * SKY_TICK_HZ / _CLOCK_TICKS).round().cast(pl.Int64),
        pl.int_range(pl.len()).over("device"),
        *TOTAL_COUNTERS,
        *INTERVAL_COUNTERS,
        *percent,
    )
    return records.select(line).write_csv(include_header=False, quote_style="never").encode()


def _spans(run: Run) -> pl.DataFrame:
    """Each stretch of one mote's reports under one label, in the form of COOJA's labels.csv."""
    frame = run.records.select("time", "period_s", mote=_mote_ids(run.records), code=run.labels)
    margin_s = pl.col("period_s") / 2
    stretches = frame.group_by("mote", pl.col("code").rle_id().over("mote").alias("stretch")).agg(
        pl.col("code").first(),
        start_s=(pl.col("time") - margin_s).first().round(3),
        end_s=(pl.col("time") + margin_s).last().round(3),
    )
    roles = {NORMAL: "sensor", UNLABELLED: "attacker"}
    victims = stretches.filter(pl.col("code") > NORMAL).select("start_s", attack="code")
    spans = stretches.sort("start_s").join_asof(
        victims.sort("start_s"), on="start_s", strategy="nearest"
    )
    code = pl.when(code=UNLABELLED).then("attack").otherwise("code")
    return spans.sort(pl.col("mote").cast(pl.Int64), "start_s").select(
        "mote",
        pl.col("code").replace_strict(roles, default="victim").alias("role"),
        code.replace_strict(dict(enumerate(CLASSES))).alias("label"),
        "start_s",
        "end_s",
    )
