"""Where events go: JSON lines, MQTT and notifications."""

from edgewarden.gateway.broker import SCHEMES
from edgewarden.gateway.outputs.courier import Output
from edgewarden.gateway.outputs.lines import LinesOutput
from edgewarden.gateway.outputs.mqtt import MqttOutput
from edgewarden.gateway.site import OutputSettings


def open_output(settings: OutputSettings, site: str, identity: str) -> Output:
    if settings.scheme in {"", "file"}:
        return LinesOutput(settings)
    if settings.scheme in SCHEMES:
        return MqttOutput(settings, site, identity)
    from edgewarden.gateway.outputs.notifications import Notifier  # Apprise is slow to import

    return Notifier(settings)
