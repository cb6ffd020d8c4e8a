"""The LoRaWAN threats. Each has a module of its name in `threats/`."""

from edgewarden.description import DENIAL_OF_SERVICE, Description, Technique, Threat

ADVERSARY_IN_THE_MIDDLE = Technique("T0830", "Adversary-in-the-Middle")

DESCRIPTION = Description(
    "lorawan",
    record_noun="message",
    options=("names",),
    threats=(
        Threat(
            "jamming",
            "Jamming",
            "Scan for a transmitter near the device or gateway.",
            DENIAL_OF_SERVICE,
            "CAPEC-601",
        ),
        Threat(
            "battery_depletion",
            "Battery depletion",
            "Check its recent downlinks for a command or setting that you did not send.",
            DENIAL_OF_SERVICE,
        ),
        Threat(
            "replay",
            "Replay",
            "Check that the server refuses old counters and nonces.",
            ADVERSARY_IN_THE_MIDDLE,
            "CAPEC-60",
        ),
        Threat(
            "spoofing",
            "Spoofing",
            "Check its keys, then look for a transmitter near the gateway.",
            ADVERSARY_IN_THE_MIDDLE,
            "CAPEC-148",
        ),
        Threat(
            "join_flood",
            "Join flood",
            "Look for a transmitter near the gateway, and limit the rate of joins.",
            DENIAL_OF_SERVICE,
            "CAPEC-125",
        ),
        Threat("low_battery", "Low battery", "Replace its battery."),
        Threat("silence", "Silence", "Check its power, and that it is still in place."),
        Threat("deaf_gateway", "Poor reception", "Check the gateway's antenna and cable."),
        Threat("frame_loss", "Frame loss", "Check that its channel plan matches the gateway's."),
    ),
)
