"""Optional dependencies, which fail at the point of use with the install command."""

from importlib.util import find_spec
from typing import Literal

from edgewarden.errors import MissingExtraError

Extra = Literal["gateway", "camera", "train", "postgres", "deep"]

_PACKAGES: dict[Extra, tuple[str, ...]] = {
    "gateway": ("paho", "starlette", "uvicorn", "prometheus_client", "apprise", "serial"),
    "camera": ("PIL", "av", "cv2"),
    "train": ("sklearn", "optuna", "onnx", "matplotlib"),
    "postgres": ("psycopg",),
    "deep": ("torch", "timm", "onnx", "optuna", "PIL"),
}


def installed(extra: Extra) -> bool:
    return all(find_spec(package) for package in _PACKAGES[extra])


def require(extra: Extra, work: str) -> None:
    """Call before importing what the extra brings. `work` reads like "Reading video"."""
    if not installed(extra):
        raise MissingExtraError(
            f'{work} needs the "{extra}" extra. In the Edgewarden folder: pip install ".[{extra}]"'
        )
