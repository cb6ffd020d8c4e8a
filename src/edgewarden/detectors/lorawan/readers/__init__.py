"""Logs and live messages of any LoRaWAN server, recognised by content, as records."""

from edgewarden.detectors.lorawan.readers.live import Message, Reading, read_messages
from edgewarden.detectors.lorawan.readers.logs import read_records

__all__ = ["Message", "Reading", "read_messages", "read_records"]
