import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lorawan_messages import GATEWAY, START, read, semtech

from edgewarden.errors import InputError
from edgewarden.sources import Intake

ETHERNET, RAW, COOKED = 1, 101, 113
LINK_HEADERS = {ETHERNET: bytes(12) + b"\x08\x00", RAW: b"", COOKED: bytes(14) + b"\x08\x00"}


def push(fcnt):
    message = json.dumps(semtech(START - 9000, fcnt)).encode()
    return b"\x02ab\x00" + bytes.fromhex(GATEWAY) + message


def packet(datagram, link):
    udp = struct.pack(">4H", 40000, 1700, 8 + len(datagram), 0) + datagram
    return LINK_HEADERS[link] + struct.pack(">BxH4xBB10x", 0x45, 20 + len(udp), 64, 17) + udp


def pcap(datagrams, link=ETHERNET):
    packets = (packet(datagram, link) for datagram in datagrams)
    return struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, link) + b"".join(
        struct.pack("<4I", START + n // 2, 500_000, len(each), len(each)) + each
        for n, each in enumerate(packets)
    )


def pcapng(datagrams, link):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack(f"<II{len(body)}sI", kind, len(body) + 12, body, len(body) + 12)

    blocks = [block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))]
    blocks += [block(1, struct.pack("<H2xI", link, 65535))]
    for n, each in enumerate(packet(datagram, link) for datagram in datagrams):
        time = divmod((START + n // 2) * 10**6 + 500_000, 2**32)
        blocks += [block(6, struct.pack("<5I", 0, *time, len(each), len(each)) + each)]
    return b"".join(blocks)


@pytest.mark.parametrize("link", LINK_HEADERS)
@pytest.mark.parametrize("capture", [pcap, pcapng])
def test_a_capture_gives_the_gateway_and_the_time(tmp_path, capture, link):
    acknowledgement, intake = b"\x02ab\x01", Intake()
    (tmp_path / "log").write_bytes(capture([push(1), push(1), acknowledgement, push(2)], link))
    found = read(tmp_path / "log", intake)
    assert found.select("time", "gateway_time", "gateway", "device", "fcnt").rows() == [
        (START + 0.5, START - 9000, GATEWAY, "26011f01", 1),
        (START + 1.5, START - 9000, GATEWAY, "26011f01", 2),
    ]
    assert not intake.skipped


def test_a_datagram_that_comes_again_later_is_kept(tmp_path):
    (tmp_path / "log").write_bytes(pcap([push(1)] * 6))
    assert read(tmp_path / "log")["time"].to_list() == [START + 0.5, START + 1.5, START + 2.5]


@pytest.mark.parametrize("lost_bytes", [9, len(packet(push(2), ETHERNET)) + 9])
def test_a_capture_that_is_cut_keeps_its_whole_packets(tmp_path, lost_bytes):
    (tmp_path / "log").write_bytes(pcap([push(1), push(2)])[:-lost_bytes])
    intake = Intake()
    assert read(tmp_path / "log", intake)["fcnt"].to_list() == [1]
    assert list(intake.places.values()) == [[f"{tmp_path / 'log'} packet 2"]]


@given(st.sampled_from([pcap, pcapng]), st.integers(4, 150), st.binary(min_size=1, max_size=4))
def test_a_damaged_capture_is_read_or_refused(tmp_path, capture, at, noise):
    content = capture([push(1), push(2)], ETHERNET)
    (tmp_path / "log").write_bytes(content[:at] + noise + content[at + len(noise) :])
    try:
        assert read(tmp_path / "log").height <= 2
    except InputError as error:
        assert "log" in str(error)
