"""Small messages in each server's format, all about one device."""

import base64
import json
from datetime import UTC, datetime

import polars as pl

from edgewarden.detectors.lorawan.readers import read_records
from edgewarden.sources import Intake, find_sources

START = 1_700_000_000
EUI = "70b3d57ed0001a2b"
GATEWAY = "b827ebfffe0000aa"


def iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


def b64(hexadecimal):
    return base64.b64encode(bytes.fromhex(hexadecimal)).decode()


def frame(fcnt=7, header="40"):
    """A frame from address 26011f01, with five bytes for port 2."""
    return b64(f"{header}011f012600{fcnt.to_bytes(2, 'little').hex()}02{'00' * 5}{'aa' * 4}")


def chirpstack4(time=START, fcnt=7, **fields):
    lora = {"bandwidth": 125000, "spreadingFactor": 9}
    return {
        "time": iso(time),
        "deviceInfo": {"deviceName": "well", "devEui": EUI, "tags": {"site": "North"}},
        "devAddr": "26011f01",
        "fCnt": fcnt,
        "fPort": 2,
        "data": b64("00" * 5),
        "rxInfo": [{"gatewayId": GATEWAY, "nsTime": iso(time), "rssi": -97, "snr": 6.5}],
        "txInfo": {"frequency": 868300000, "modulation": {"lora": lora}},
    } | fields


def chirpstack4_event(time=START, **fields):
    return {"time": iso(time), "deviceInfo": {"devEui": EUI}} | fields


def chirpstack3(time=START, fcnt=7, **fields):
    return {
        "deviceName": "well",
        "devEUI": b64(EUI),
        "rxInfo": [{"gatewayID": b64(GATEWAY), "time": iso(time), "rssi": -97, "loRaSNR": 6.5}],
        "txInfo": {"frequency": 868300000, "dr": 3},
        "fCnt": fcnt,
        "fPort": 2,
        "data": b64("00" * 5),
    } | fields


def _radio(time):
    rate = {"lora": {"bandwidth": 125000, "spreading_factor": 9}}
    return {
        "rx_metadata": [{"gateway_ids": {"gateway_id": GATEWAY}, "rssi": -97, "snr": 6.5}],
        "settings": {"data_rate": rate, "frequency": "868300000"},
        "received_at": iso(time),
    }


def things_stack(time=START, fcnt=7, **fields):
    uplink = {"f_port": 2, "f_cnt": fcnt, "frm_payload": b64("00" * 5), **_radio(time)}
    return {
        "end_device_ids": {"device_id": "well", "dev_eui": EUI.upper(), "dev_addr": "26011F01"},
        "received_at": iso(time + 0.2),
        "uplink_message": uplink | fields,
    }


def console(time=START, fcnt=7):
    data = {"message": {"raw_payload": frame(fcnt), **_radio(time)}}
    return {"name": "gs.up.receive", "time": iso(time), "data": data, "unique_id": "1"}


def helium(time=START, fcnt=7, **fields):
    hotspot = {"id": GATEWAY, "frequency": 868.2999877929688, "rssi": -97, "snr": 6.5}
    return {
        "name": "well",
        "dev_eui": EUI.upper(),
        "devaddr": "011F0126",
        "fcnt": fcnt,
        "port": 2,
        "payload_size": 5,
        "hotspots": [hotspot | {"spreading": "SF9BW125"}],
        "reported_at": time * 1000,
    } | fields


def semtech(time=START, fcnt=7, **fields):
    packet = {"time": iso(time), "freq": 868.3, "stat": 1, "datr": "SF9BW125", "rssi": -97}
    return {"rxpk": [packet | {"lsnr": 6.5, "data": frame(fcnt)} | fields]}


def thingpark(time=START, fcnt=7, **fields):
    """With numbers as text, as older releases write them."""
    uplink = {
        "Time": iso(time),
        "DevEUI": EUI.upper(),
        "DevAddr": "26011F01",
        "FPort": "2",
        "FCntUp": str(fcnt),
        "MType": "2",
        "payload_hex": "00" * 5,
        "SpFact": "9",
        "Frequency": 868.3,
        "Lrrid": GATEWAY,
        "Lrrs": {"Lrr": [{"Lrrid": GATEWAY, "LrrRSSI": "-97.000000", "LrrSNR": "6.500000"}]},
    }
    return {"DevEUI_uplink": uplink | fields}


def aws(time=START, fcnt=7, **fields):
    frame = {
        "DevEui": EUI,
        "DevAddr": "26011f01",
        "FCnt": fcnt,
        "FPort": 2,
        "DataRate": "3",
        "Frequency": "868300000",
        "Gateways": [{"GatewayEui": GATEWAY, "Rssi": -97, "Snr": 6.5}],
        "Timestamp": iso(time),
    }
    return {"PayloadData": b64("00" * 5), "WirelessMetadata": {"LoRaWAN": frame | fields}}


def join_request(nonce=0x1234):
    return "00" * 9 + bytes.fromhex(EUI)[::-1].hex() + nonce.to_bytes(2, "little").hex() + "aa" * 4


def lines(messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def read(inputs, intake=None, **options):
    intake = intake or Intake()
    return pl.concat(read_records(find_sources(inputs, intake), intake, **options))
