"""The demo: simulate attacks for each detector, and find them."""

from collections.abc import Sequence
from contextlib import chdir
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

import edgewarden
from edgewarden.cli.options import Json
from edgewarden.cli.printing import print_incident, print_incidents, remark, say
from edgewarden.errors import MissingExtraError

if TYPE_CHECKING:
    from edgewarden.incidents import Incident

_NEXT = """
What to try next:
  edgewarden demo --serve                           the same, live in your browser
  edgewarden detect lorawan LOG --report out.html   your own log, with a report
  edgewarden watch lorawan mqtt://localhost         your own ChirpStack"""


def demo(
    serve: Annotated[
        bool, Option("--serve", help="Show the live console, on simulated feeds.")
    ] = False,
    listen: Annotated[
        str, Option(metavar="HOST:PORT", help="Where --serve listens.")
    ] = "127.0.0.1:8470",
    json: Json = False,
) -> None:
    """Run all three detectors on simulated attacks. Needs no data or network.

    Example: edgewarden demo
    """
    if serve:
        from edgewarden.extras import require

        require("gateway", "The live console")
        from edgewarden.gateway.demo import serve as serve_page

        raise Exit(0 if serve_page(listen) else 1)
    tell = remark if json else say
    with TemporaryDirectory(prefix="edgewarden-") as scratch, chdir(scratch):
        tell("Edgewarden watches three simulated sites, each under attack.")
        tell("\n1. A farm has 24 LoRaWAN sensors. Someone jams them, and drains their batteries.")
        edgewarden.simulate("lorawan", "history.parquet", seed=1)
        model = edgewarden.train("lorawan", "history.parquet")
        tell(f"A network of {model.parameters} parameters has just learned from another fleet.")
        edgewarden.simulate("lorawan", "uplinks.parquet", devices=24, seed=2)
        _show(edgewarden.detect(model, "uplinks.parquet"), json)

        tell("\n2. Motes in a greenhouse sleep to save power. Someone keeps them awake.")
        edgewarden.simulate("sleep", "motes.log")
        _show(edgewarden.detect("sleep", "motes.log"), json)

        tell("\n3. A camera watches the sky over a roof. A drone flies in.")
        try:
            edgewarden.simulate("drone", "sky.mp4")
            _show(edgewarden.detect("drone", "sky.mp4"), json)
        except MissingExtraError as error:
            tell(f"Skipped. {error}")
    tell(_NEXT)


def _show(incidents: Sequence["Incident"], as_json: bool) -> None:
    """People get the worst incident, and programs get them all."""
    from edgewarden.detectors import describe
    from edgewarden.incidents import SEVERITIES, tally

    if as_json or not incidents:
        print_incidents(incidents, as_json)
        return
    found = tally(incidents, describe(incidents[0].detector))
    say(f"Found {found}{' The worst:' if incidents[1:] else ''}\n")
    print_incident(max(incidents, key=lambda one: (SEVERITIES.index(one.severity), one.score)))
