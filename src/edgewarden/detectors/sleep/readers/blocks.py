"""Joins the lines that simple-energest prints for one report. Motes' blocks may interleave."""

import polars as pl

from edgewarden.detectors.sleep.readers.lines import LineKind

_BLOCK_LINES = LineKind.RADIO_RX - LineKind.SUMMARY + 1
_MOST_UNFINISHED_LINES = 50_000  # so that a live feed's memory is bounded
_KIND = pl.col("kind")


def join_blocks(
    lines: pl.DataFrame, unfinished: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame, pl.Series]:
    """The lines with each whole block as one, the blocks yet to end, and where broken ones begin.

    `unfinished` is what the last call left.
    """
    in_block = _KIND.is_between(LineKind.SUMMARY.value, LineKind.RADIO_RX.value)
    if (new := lines.filter(in_block)).is_empty():
        return lines, unfinished, new["line"]
    parts = pl.concat([unfinished.with_columns(line=new["line"].first()).cast(new.schema), new])
    parts = parts.sort("mote", maintain_order=True).with_row_index("row")
    begins = (_KIND.eq(LineKind.SUMMARY.value)) | pl.col("mote").ne_missing(pl.col("mote").shift())
    place = pl.col("row") - pl.when(begins | (pl.col("row") == 0)).then("row").forward_fill()
    same_total = (place < 2) | (pl.col("total") == pl.col("total").shift())
    parts = parts.with_columns(
        place=place,
        head=pl.col("row") - place,
        right=(_KIND.eq(LineKind.SUMMARY.value + place)) & same_total.fill_null(False),
        motes_last=pl.col("mote").ne_missing(pl.col("mote").shift(-1))
        | (pl.col("row") == pl.len() - 1),
    ).filter(pl.col("place") < _BLOCK_LINES)
    blocks = parts.group_by("head", maintain_order=True).agg(
        pl.col("line", "kind", "mote", "time", "stamp", "total", "motes_last").last(),
        pl.col("seqno", "seconds", "cpu", "transmit", "listen").sum(),
        pl.col("right").all(),
        headed=pl.col("right").first(),
        first_line=pl.col("line").first(),
    )
    whole = pl.col("right") & (_KIND.eq(LineKind.RADIO_RX.value))
    waiting = pl.col("right") & ~whole & pl.col("motes_last")
    joined = blocks.filter(whole).with_columns(lpm=pl.col("total") - pl.col("cpu"))
    left = parts.join(blocks.filter(waiting), on="head", how="semi", maintain_order="left")
    return (
        pl.concat([lines.filter(~in_block), joined], how="diagonal")[lines.columns].sort("line"),
        left[lines.columns].tail(_MOST_UNFINISHED_LINES),
        blocks.filter("headed", ~whole, ~waiting)["first_line"],
    )
