"""Cuts the bytes from a broker into published messages, and leaves other packets to paho.

paho makes several system calls for each message and holds a message of any size whole. Here
one read yields many messages, and an oversized one is skipped as it streams past.
"""

from dataclasses import dataclass, field

from edgewarden.gateway.storage.journal import Message

PUBLISH = 0x30
PUBACK = b"\x40\x02"


@dataclass
class Published:
    messages: list[Message] = field(default_factory=list)
    oversized: int = 0
    acknowledgements: bytearray = field(default_factory=bytearray)


class PacketCutter:
    def __init__(self, message_bytes: int, has_properties: bool) -> None:
        self.published = Published()
        self.control = bytearray()
        self._message_bytes = message_bytes
        self._has_properties = has_properties  # MQTT 5
        self._rest = b""
        self._to_skip = 0

    def take(self) -> Published:
        published, self.published = self.published, Published()
        return published

    def cut(self, received: bytes) -> None:
        skipped = min(self._to_skip, len(received))
        self._to_skip -= skipped
        data = self._rest + received[skipped:]
        start = 0
        try:
            while start < len(data):
                start = self._cut_packet(data, start)
        except IndexError:
            pass  # the rest of this packet is still on its way
        self._to_skip += max(0, start - len(data))
        self._rest = data[start:]

    def _cut_packet(self, data: bytes, start: int) -> int:
        header = data[start]
        size, body = _length(data, start + 1)
        end = body + size
        oversized = size > self._message_bytes
        if end > len(data) and not oversized:
            raise IndexError
        if header & 0xF0 != PUBLISH:
            if oversized:
                raise ConnectionError("the other end does not speak MQTT")
            self.control += data[start:end]
            return end
        topic_end = body + 2 + (data[body] << 8 | data[body + 1])
        payload = topic_end + (2 if header & 0x06 else 0)  # QoS 1 has a packet id
        if payload + self._has_properties > end:
            raise ConnectionError("the broker sent a malformed packet")
        if payload > len(data):
            raise IndexError
        if oversized:
            self.published.oversized += 1
        else:
            topic = data[body + 2 : topic_end].decode(errors="replace")
            skip, begin = _length(data, payload) if self._has_properties else (0, payload)
            self.published.messages.append((topic, data[begin + skip : end]))
        if payload > topic_end:
            self.published.acknowledgements += PUBACK + data[topic_end:payload]
        return end


def _length(data: bytes, at: int) -> tuple[int, int]:
    """A variable byte integer, and where it ends."""
    value = 0
    for shift in (0, 7, 14, 21):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise ConnectionError("the other end does not speak MQTT")
