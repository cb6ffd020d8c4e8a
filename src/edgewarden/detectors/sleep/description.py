"""The threats to a mote's sleep."""

from edgewarden.description import DENIAL_OF_SERVICE, Description, Threat

DESCRIPTION = Description(
    "sleep",
    device_noun="mote",
    record_noun="report",
    threats=(
        Threat(
            "udp_flood",
            "UDP flood",
            "Check who is sending to it: look for a neighbour that transmits far more.",
            DENIAL_OF_SERVICE,
        ),
        Threat(
            "wormhole",
            "Wormhole",
            "Check its parent and its link: missing ACKs, ETX and route changes.",
            DENIAL_OF_SERVICE,
        ),
        Threat(
            "barrage",
            "Barrage",
            "Check the border router's log for who is querying it, or whether it now relays.",
            DENIAL_OF_SERVICE,
        ),
        Threat(
            "drain",
            "Battery drain",
            "Check whether it keeps losing its network, or whether its firmware has hung.",
        ),
        Threat("silence", "Silence", "Check its battery, and the motes on its route."),
    ),
)
