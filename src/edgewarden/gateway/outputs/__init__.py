"""Where events go: JSON lines, MQTT and notifications."""

from edgewarden.gateway.broker import SCHEMES
from edgewarden.gateway.config import OutputSettings
from edgewarden.gateway.outputs.delivery import Output
from edgewarden.gateway.outputs.lines import LinesOutput
from edgewarden.gateway.outputs.mqtt import MqttOutput


def open_output(settings: OutputSettings, site: str, identity: str) -> Output:
    if settings.scheme in {"", "file"}:
        return LinesOutput(settings)
    if settings.scheme in SCHEMES:
        return MqttOutput(settings, site, identity)
    from edgewarden.gateway.outputs.notifications import Notifier  # Apprise is slow to import

    return Notifier(settings)
