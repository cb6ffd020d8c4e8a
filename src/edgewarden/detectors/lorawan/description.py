"""The LoRaWAN threats."""

from edgewarden.description import DENIAL_OF_SERVICE, Description, Threat

DESCRIPTION = Description(
    "lorawan",
    record_noun="message",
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
        Threat("silence", "Silence", "Check its power, and that it is still in place."),
        Threat("deaf_gateway", "Poor reception", "Check the gateway's antenna and cable."),
        Threat("frame_loss", "Frame loss", "Check that its channel plan matches the gateway's."),
    ),
)
