"""A site: its feeds, outputs and address, as a TOML file describes them."""

import difflib
import hashlib
import ipaddress
import os
import re
import socket
import tomllib
from datetime import UTC, tzinfo
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote, unquote, urlsplit
from zoneinfo import ZoneInfo

import msgspec
from msgspec import Meta, Struct

from edgewarden.defaults import DEFAULT_PLATFORM, MAX_DEVICES
from edgewarden.errors import InputError
from edgewarden.gateway import limits
from edgewarden.gateway.secrets import Secrets, public_address
from edgewarden.incidents import Severity
from edgewarden.sources import Intake

DEFAULT_LISTEN = "127.0.0.1:8470"
# In place of a model: the feed carries the incidents of other sites.
INCIDENTS = "incidents"
# Too many to try over a network, if they are random.
TOKEN_LENGTH = 16
# Names go into MQTT topics, URL paths and metric labels as they are.
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
VARIABLE = re.compile(r"\$\{(\w+)\}")

_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):[0-5]\d")
_ANY_CASE = {"format", "min_severity", "max_severity", "platform", "digest"}
_LISTS = {"zones", "masks", "topics", "warm", "allow", "threats", "feeds", "tags"}


class Endpoint(Struct, kw_only=True, frozen=True):
    url: str
    name: str = ""
    username: str = ""
    password: str = ""
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""

    @property
    def scheme(self) -> str:
        return urlsplit(self.url).scheme

    @property
    def credentials(self) -> tuple[str, str]:
        parts = urlsplit(self.url)
        username, password = unquote(parts.username or ""), unquote(parts.password or "")
        return self.username or username, self.password or password

    @property
    def url_with_credentials(self) -> str:
        parts = urlsplit(self.url)
        username, password = (quote(part, safe="") for part in self.credentials)
        host = parts.netloc.rpartition("@")[2]
        return (
            parts._replace(netloc=f"{username}:{password}@{host}").geturl()
            if username
            else self.url
        )

    @property
    def path(self) -> Path:
        """The file or device that a local url names."""
        parts = urlsplit(self.url)
        return Path(unquote(parts.netloc + parts.path) if parts.scheme else self.url)


class FeedSettings(Endpoint, kw_only=True, frozen=True):
    model: str
    topics: tuple[str, ...] = ()
    warm: tuple[str, ...] = ()
    names: str = ""
    allow: tuple[str, ...] = ()
    # A network server's workers finish within a second of each other.
    lateness_s: Annotated[float, Meta(ge=0, le=300)] = 2.0
    max_devices: Annotated[int, Meta(ge=1)] = MAX_DEVICES
    platform: str = DEFAULT_PLATFORM
    baud: Annotated[int, Meta(ge=50)] = 115_200
    zones: tuple[str, ...] = ()
    masks: tuple[str, ...] = ()
    merge_into: str = ""
    quiet_s: Annotated[float, Meta(gt=0)] = 3600.0

    @property
    def is_webhook(self) -> bool:
        return self.url.lower() == "webhook"

    def intake(self) -> Intake:
        return Intake(
            platform=self.platform,
            max_devices=self.max_devices,
            zones=self.zones,
            masks=self.masks,
            names=self.names,
        )


class OutputSettings(Endpoint, kw_only=True, frozen=True):
    format: Literal["json", "ocsf", "text"] = "json"
    min_severity: Severity | None = None
    threats: tuple[str, ...] = ()
    feeds: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    per_minute: Annotated[float, Meta(gt=0)] | None = None
    digest: str = "08:00"
    home_assistant: bool = False

    def __post_init__(self) -> None:
        if self.digest != "off" and not _TIME_OF_DAY.fullmatch(self.digest):
            raise ValueError(f'digest is {self.digest!r}, not "off" or a time such as "08:00"')


class TagSettings(Struct, kw_only=True, frozen=True):
    name: str
    min_severity: Severity = "low"
    max_severity: Severity = "high"


_TABLES: dict[str, type[Struct]] = {
    "feed": FeedSettings,
    "output": OutputSettings,
    "tag": TagSettings,
}


class Site(Struct, kw_only=True, frozen=True):
    feed: tuple[FeedSettings, ...] = ()
    output: tuple[OutputSettings, ...] = ()
    tag: tuple[TagSettings, ...] = ()
    name: str = ""
    state: str = ""
    listen: str = DEFAULT_LISTEN
    public_url: str = ""
    timezone: str = "UTC"
    token: str = ""
    heartbeat_url: str = ""
    retention_days: Annotated[float, Meta(gt=0)] = 90.0
    clips_mb: Annotated[float, Meta(ge=0)] = 500.0

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise InputError(
                f"Cannot listen on {self.listen!r}. Give HOST:PORT, as in {DEFAULT_LISTEN}."
            )
        return host.strip("[]") or "127.0.0.1", int(port)

    @property
    def page_url(self) -> str:
        """The page's address for links in alerts, with no slash at its end."""
        host, port = self.address
        host = socket.gethostname() if host in {"0.0.0.0", "::"} else host
        return (
            self.public_url.rstrip("/") or f"http://{f'[{host}]' if ':' in host else host}:{port}"
        )

    @property
    def zone(self) -> tzinfo:
        try:
            return UTC if self.timezone.upper() == "UTC" else ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise InputError(
                f"There is no timezone {self.timezone!r}. Give a name such as Europe/Paris."
            ) from None

    @property
    def secrets(self) -> Secrets:
        endpoints = (*self.feed, *self.output)
        passwords = [self.token, *(endpoint.password for endpoint in endpoints)]
        return Secrets(passwords, [self.heartbeat_url, *(each.url for each in endpoints)])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def state_folder(site: Site) -> Path:
    """Unless the site says, a folder of its own among the user's, so that two never mix."""
    if site.state:
        return Path(site.state)
    feed = site.feed[0]
    place = urlsplit(feed.url).path if feed.scheme or feed.is_webhook else feed.path.absolute()
    return _default_state(f"{public_address(feed.url)} {place} {feed.model == INCIDENTS}")


def _default_state(source: str) -> Path:
    home = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser()
    return home / "edgewarden" / hashlib.sha256(os.fsencode(source)).hexdigest()[:8]


def read_site(path: Path) -> Site:
    """Read a site file. Relative paths in it start from its folder."""
    try:
        with path.open("rb") as file:
            content = file.read(limits.SITE_FILE_BYTES + 1)
        if len(content) > limits.SITE_FILE_BYTES:
            raise ValueError(f"a site file may take {limits.SITE_FILE_BYTES:,} bytes at most")
        site = msgspec.convert(
            _tidy(tomllib.loads(content.decode("utf-8-sig")), Site), Site, strict=False
        )
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} nests its values too deeply to be a site file.") from error
    except (ValueError, msgspec.ValidationError) as error:
        cause = str(error).replace("`$.", "`")
        raise InputError(f"{path}: {cause}.\nSee examples/site.toml for the form.") from error
    if not site.feed:
        raise InputError(f"{path} has no feed. Add a [[feed]] with a model and a url.")
    state = site.state or str(_default_state(str(path.resolve())))
    return _anchored(msgspec.structs.replace(site, state=state), path.parent)


def check(site: Site) -> None:
    """Refuse a site that is unsafe, or whose parts cannot be told apart."""
    host, _ = site.address
    _ = site.zone
    if not re.fullmatch(r"https?://[^\s@?#]+", site.page_url):
        raise InputError("public_url must be a plain address, as in https://edgewarden.example.")
    if not is_loopback(host) and not site.token:
        raise InputError(
            f"Listening on {host} lets other machines in, so it needs a token.\n"
            "Set EDGEWARDEN_TOKEN, for example to the output of `openssl rand -hex 16`."
        )
    if site.token and len(site.token) < TOKEN_LENGTH:
        raise InputError(f"The token is too easy to guess. Use {TOKEN_LENGTH} characters or more.")
    for name in (site.name, *(endpoint.name for endpoint in site.feed + site.output)):
        if name and not NAME.fullmatch(name):
            raise InputError(
                f"The name {name!r} cannot go into a topic or a URL. "
                "Use up to 64 letters, digits, dots, dashes and underscores."
            )
    for role, endpoints in (("feed", site.feed), ("output", site.output)):
        for number, endpoint in enumerate(endpoints, 1):
            # Of an Apprise URL only the scheme is shown, and the rest has a grammar of its own.
            is_shown = role == "feed" or endpoint.url.lower().startswith("mqtt")
            _check_url(endpoint.url, f"{role} {number}", is_shown)
    if site.heartbeat_url and not re.fullmatch(r"https?://[^\s@]+", site.heartbeat_url):
        raise InputError("heartbeat_url must start with https:// or http://, and hold no @.")
    _check_url(site.heartbeat_url, "the heartbeat")


def _check_url(url: str, place: str, is_shown: bool = True) -> None:
    """A password with a / ? or # in it passes for a host and port, which are shown."""
    try:
        parts = urlsplit(url)
        if not is_shown:
            return
        _ = parts.port
        path = "" if parts.path.startswith("/v3/") else parts.path  # The Things Stack's topics
        if ":" in parts.netloc and "@" in path + parts.query + parts.fragment:
            raise ValueError
    except ValueError:
        # The cause would quote a piece of the password.
        raise InputError(
            f"The URL of {place} has a bad host or port, or an @ after them. In a password or a "
            "path, write / as %2F, ? as %3F, # as %23, @ as %40 and [ as %5B."
        ) from None


def _tidy(table: dict[str, Any], kind: type[Struct]) -> dict[str, Any]:
    """Spell keys as `kind` does, whatever their case, and fill in ${VARIABLES}."""
    tidied: dict[str, Any] = {}
    for written, value in table.items():
        key = re.sub(r"[-\s]+", "_", written.strip().lower())
        spellings = (key, key.removesuffix("s"), f"{key}s")
        key = next((each for each in spellings if each in kind.__struct_fields__), key)
        if key not in kind.__struct_fields__:
            raise ValueError(_unknown_key(written, key, kind))
        if part := _TABLES.get(key):
            tables = value if isinstance(value, list) else [value]
            parts = [_tidy(each, part) if isinstance(each, dict) else each for each in tables]
            tidied[key] = tidied.get(key, []) + parts
        elif key in tidied:
            raise ValueError(f"{key} is given twice")
        else:
            value = _expanded([value] if key in _LISTS and isinstance(value, str) else value)
            tidied[key] = value.lower() if key in _ANY_CASE and isinstance(value, str) else value
    return tidied


def _unknown_key(written: str, key: str, kind: type[Struct]) -> str:
    if key in Site.__struct_fields__:
        return f"{written} belongs at the top, above the first [[feed]] or [[output]]"
    known = kind.__struct_fields__
    if close := difflib.get_close_matches(key, known, 1):
        return f"unknown key {written!r}; the nearest is {close[0]!r}"
    return f"unknown key {written!r}; the keys here are {', '.join(known)}"


def _expanded(value: Any) -> Any:
    def look_up(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise ValueError(f"the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    if isinstance(value, list):
        return [_expanded(each) for each in value]
    return VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def _anchored(site: Site, folder: Path) -> Site:
    def path(text: str) -> str:
        return text and str(folder / Path(text).expanduser())

    def files(endpoint: Endpoint) -> dict[str, str]:
        url = endpoint.url.strip()
        is_file = ":" not in url and url.lower() not in {"-", "webhook"}
        keys = ("ca_file", "cert_file", "key_file")
        return {"url": path(url) if is_file else url} | {
            key: path(getattr(endpoint, key)) for key in keys
        }

    def model(text: str) -> str:
        return text.lower() if text.isalpha() else path(text)

    replace = msgspec.structs.replace
    feeds = [
        replace(
            feed,
            **files(feed),
            model=model(feed.model),
            names=path(feed.names),
            warm=tuple(map(path, feed.warm)),
        )
        for feed in site.feed
    ]
    outputs = [replace(output, **files(output)) for output in site.output]
    return replace(site, state=path(site.state), feed=tuple(feeds), output=tuple(outputs))
