import json

import pytest
from servers import until

from edgewarden.errors import InputError
from edgewarden.gateway.storage.mutes import Target
from edgewarden.gateway.storage.store import FeedIncident
from edgewarden.gateway.web.fleets import Fleets
from edgewarden.gateway.web.mute_targets import find_target


def test_a_mute_takes_an_id_a_name_a_tag_or_a_gateway_and_nothing_else(serve, traffic, incident):
    page = serve("lorawan", "webhook")
    components = page.service.components
    topic, body = next(message for message in traffic.messages if message[0].endswith("/up"))
    uplink = json.loads(body)
    uplink["deviceInfo"]["deviceName"] = "Pump 1"
    device, gateway = uplink["deviceInfo"]["devEui"], uplink["rxInfo"][0]["gatewayId"]
    components.feeds["lorawan"].deliver([(topic, json.dumps(uplink).encode())])
    until(lambda: page.devices())
    named = {"names": {"7": "Twin", "8": "twin", "70b3": "Well"}, "tags": {"7": ("zone=a",)}}
    remote = incident(devices=("7", "8", "70b3"), **named)
    components.store.record([FeedIncident("incidents", remote, site="barn")])

    dashed = "-".join(device[at : at + 2] for at in range(0, 16, 2)).upper()
    for text, target in {
        " ": Target(),
        dashed: Target("device", device, "Pump 1"),
        "pump 1": Target("device", device, "Pump 1", "lorawan"),
        gateway.upper(): Target("gateway", gateway),
        "well": Target("device", "70b3", "Well", "barn"),
        "Zone=A": Target("tag", "Zone=A"),
    }.items():
        assert find_target(components, Fleets(components), text) == target
    for text, origin, cause in (
        ("no-such-thing", "", "No device, gateway or tag"),
        ("-", "", "No device, gateway or tag"),
        ("pump", "", "No device, gateway or tag"),
        ("Pump 1", "barn", "No device, gateway or tag"),
        ("twin", "", "Several are called"),
        ("", "nowhere", "no feed or other site"),
    ):
        with pytest.raises(InputError, match=cause):
            find_target(components, Fleets(components), text, origin)
