"""What a camera is watched for."""

from edgewarden.description import Description, Threat

DESCRIPTION = Description(
    "drone",
    device_noun="camera",
    record_noun="frame",
    options=("zones", "masks"),
    threats=(Threat("drone", "Drone", "Check the snapshot, then the sky."),),
)
