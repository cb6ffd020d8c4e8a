"""The commands of the live gateway: watch, check, labels and backup."""

import os
import re
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from edgewarden.cli.options import Json, Names, OutputFile
from edgewarden.cli.printing import print_json, remark, say
from edgewarden.errors import InputError

if TYPE_CHECKING:
    from edgewarden.gateway.config import Site

FeedModel = Annotated[
    str | None,
    Argument(
        metavar="MODEL",
        help="A model file; lorawan, sleep or drone; or incidents, for other sites'.",
    ),
]
FeedUrl = Annotated[
    str | None,
    Argument(
        metavar="URL", help="mqtt://, mqtts://, udp://, rtsp://, webhook, a device or a file."
    ),
]
SiteFile = Annotated[
    Path | None, Option(metavar="FILE", help="A site file, in place of MODEL and URL.")
]
Outputs = Annotated[
    list[str] | None,
    Option(metavar="URL", help="Also send incidents to a file, mqtt:// or an Apprise URL."),
]
StateFolder = Annotated[Path, Argument(metavar="STATE", help="The state folder of a `watch`.")]


def watch(
    model: FeedModel = None,
    url: FeedUrl = None,
    config: SiteFile = None,
    state: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="Where baselines and incidents are kept [default: under ~/.local/state].",
        ),
    ] = None,
    listen: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            help="The page's address [default: 127.0.0.1:8470]. Others need EDGEWARDEN_TOKEN.",
        ),
    ] = None,
    warm: Annotated[
        list[str] | None,
        Option(metavar="LOG", help="Old logs to learn baselines from, on the first run."),
    ] = None,
    names: Names = None,
    output: Outputs = None,
    json: Json = False,
) -> None:
    """Watch live feeds, tell of incidents, and serve a page.

    Example: edgewarden watch lorawan mqtt://localhost
    """
    _require_file_locks()
    from edgewarden.gateway.memory import limit_heaps

    limit_heaps()
    from msgspec.structs import replace

    from edgewarden.extras import require
    from edgewarden.gateway.config import OutputSettings

    site = _completed(_site(model, url, config, warm or [], names), url, output or [])
    require("gateway", "Watching live feeds")
    from edgewarden.gateway.precompile import precompile
    from edgewarden.gateway.service import Service, run

    outputs = list(site.output)
    if json or not any(each.url == "-" for each in outputs):
        outputs = [each for each in outputs if each.url != "-"]
        outputs.append(OutputSettings(url="-", format="json" if json else "text"))
    site = replace(
        site, output=tuple(outputs), state=state or site.state, listen=listen or site.listen
    )
    service = Service(site)
    precompile(site.feed)
    if not run(service):
        raise Exit(1)


def check(
    model: FeedModel = None,
    url: FeedUrl = None,
    config: SiteFile = None,
    output: Outputs = None,
    json: Json = False,
) -> None:
    """Send a test alert through every output, and say what each feed can show.

    It takes what `watch` takes, and may run beside it. The exit status is 1 if anything fails.

    Example: edgewarden check --config site.toml
    """
    from edgewarden.extras import require

    site = _completed(_site(model, url, config, [], None), url, output or [])
    require("gateway", "Checking a site")
    from edgewarden.gateway.site_check import check_site

    all_ok = True
    for role, checked in check_site(site):
        all_ok &= checked.ok
        if json:
            print_json({"kind": role} | checked._asdict())
        else:
            verdict, style = ("OK", "bold") if checked.ok else ("FAILED", "bold red")
            say(f"{verdict} {role} {checked.name}", style)
            say("\n".join(f"  {line}" for line in checked.lines))
    if not site.output:
        remark("No output is set, so nobody would be told. Add one with --output or [[output]].")
    if not all_ok:
        raise Exit(1)


def _require_file_locks() -> None:
    try:
        import_module("fcntl")
    except ImportError:
        raise InputError("`watch` needs Linux. On Windows, run it in WSL or a container.") from None


def _site(
    model: str | None, url: str | None, config: Path | None, warm: list[str], names: Path | None
) -> "Site":
    from edgewarden.gateway.config import FeedSettings, Site, read_site

    if config and not (model or warm or names):
        return read_site(config)
    if config:
        raise InputError(
            "With --config, each feed's model, url, names and old logs go in the site file."
        )
    if not (model and url):
        raise InputError(
            "Give a model and a URL, as in `watch lorawan mqtt://localhost`, or --config FILE."
        )
    feed = FeedSettings(
        model=model,
        url=url,
        password=_password_for(url, [url]),
        warm=tuple(warm),
        names=str(names or ""),
    )
    return Site(feed=(feed,))


def _completed(site: "Site", feed_url: str | None, output_urls: list[str]) -> "Site":
    """The site with the outputs of the command line, and the token of the environment."""
    from msgspec.structs import replace

    from edgewarden.gateway.config import OutputSettings

    urls = [feed_url or "", *output_urls]
    more = [OutputSettings(url=each, password=_password_for(each, urls)) for each in output_urls]
    token = site.token or os.environ.get("EDGEWARDEN_TOKEN", "")
    return replace(site, output=(*site.output, *more), token=token)


def _password_for(url: str, urls: list[str]) -> str:
    """It is for the first account among `urls` that lacks one, and must reach no other server."""
    accounts = {each: found[0] for each in urls if (found := re.match(r"\w+://[^:/]+@[^/]*", each))}
    is_first = url in accounts and accounts[url] == next(iter(accounts.values()))
    return os.environ.get("EDGEWARDEN_PASSWORD", "") if is_first else ""


def labels(
    state: StateFolder,
    output: OutputFile = Path("labels.csv"),
    feed: Annotated[
        str | None, Option(metavar="NAME", help="The feed, if several have marks.")
    ] = None,
) -> None:
    """Turn the marks made on the page into labels for `train`.

    Example: edgewarden labels /var/lib/edgewarden -o logs/labels.csv
    """
    from edgewarden.gateway.labels import export_labels

    spans = export_labels(state, feed, output)
    remark(f"Wrote {spans:,} span{'s' * (spans > 1)} to {output}.")


def backup(state: StateFolder, output: OutputFile = Path("edgewarden-backup.tar.gz")) -> None:
    """Copy a state folder, even one that `watch` is using, into a .tar.gz.

    Example: edgewarden backup /var/lib/edgewarden -o backup.tar.gz
    """
    from edgewarden.gateway.storage.backup import back_up

    back_up(state, output)
    remark(f"Wrote {output}. To restore it, unpack it into an empty state folder.")
