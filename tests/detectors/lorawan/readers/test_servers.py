import json

import pytest
from chirpstack_api import gw, integration
from google.protobuf.json_format import ParseDict
from hypothesis import given, settings
from hypothesis import strategies as st
from lorawan_messages import (
    EUI,
    GATEWAY,
    START,
    aws,
    b64,
    chirpstack3,
    chirpstack4,
    chirpstack4_event,
    console,
    frame,
    helium,
    iso,
    join_request,
    semtech,
    thingpark,
    things_stack,
)

from edgewarden.detectors.lorawan.readers import Message, read_messages
from edgewarden.detectors.lorawan.readers.battery import from_codec
from edgewarden.detectors.lorawan.records import SCHEMA
from edgewarden.sources import Intake

FORMATS = [chirpstack4, chirpstack3, things_stack, console, helium, semtech, thingpark, aws]


def records(*messages):
    reading = read_messages([Message(json.dumps(message).encode()) for message in messages])
    assert reading.rejected == []
    assert reading.records.schema == SCHEMA
    return reading.records


@pytest.mark.parametrize("write", [*FORMATS, lambda: {"result": things_stack()}])
def test_every_format_gives_the_same_uplink(write):
    row = records(write()).row(0, named=True)
    assert row.pop("device") == ("26011f01" if write in (console, semtech) else EUI)
    assert row.pop("bandwidth_hz") == (None if write is thingpark else 125_000)
    assert row.pop("gateway_time") in (None, START)
    assert row.pop("gateway") == (None if write is semtech else GATEWAY)
    assert row.pop("address") == (None if write is chirpstack3 else "26011f01")
    assert {
        name: value for name, value in row.items() if value and name not in ("name", "tags")
    } == {
        "time": START,
        "kind": "uplink",
        "fcnt": 7,
        "port": 2,
        "size_bytes": 18,
        "frequency_hz": 868_300_000,
        "sf": 9,
        "rssi_dbm": -97,
        "snr_db": 6.5,
    }


def test_an_omitted_number_is_zero_and_an_impossible_one_is_unknown():
    four, stack = chirpstack4(rxInfo=[{"gatewayId": GATEWAY, "rssi": 90}]), things_stack()
    del four["fCnt"], stack["uplink_message"]["f_cnt"]
    del stack["uplink_message"]["rx_metadata"][0]["snr"]
    found = records(four, stack).select("fcnt", "snr_db", "rssi_dbm")
    assert found.rows() == [(0, 0, None), (0, 0, -97)]


def test_the_servers_clock_is_preferred_to_a_gateways():
    assert records(chirpstack4() | {"time": "1980-01-06T00:00:00Z"})["time"].item() == START


def test_events_are_told_apart_by_their_fields():
    found = records(
        chirpstack4_event(devAddr="26011f02"),
        chirpstack4_event(margin=7, batteryLevel=55.5),
        chirpstack4_event(margin=7, batteryLevel=0, externalPowerSource=True),
        chirpstack4_event(level="WARNING", code="UPLINK_F_CNT_RETRANSMISSION"),
        chirpstack4_event(level="WARNING", code="UPLINK_F_CNT_RESET"),
        chirpstack4_event(level="ERROR", code="UPLINK_CODEC"),
        chirpstack4_event(downlinkId=1, gatewayId=GATEWAY, txInfo={"frequency": 869525000}),
        {"devEUI": EUI, "acknowledged": True, "fCnt": 3},
        {"devEUI": EUI, "margin": 6, "batteryLevel": 0, "batteryLevelUnavailable": True},
        {"end_device_ids": {"dev_eui": EUI}, "received_at": iso(START), "join_accept": {}},
        things_stack() | {"simulated": True},
        helium(type="join"),
    )
    assert set(found["device"]) == {EUI}
    assert found.select("kind", "battery_percent").rows() == [
        ("join", None),
        ("status", 55.5),
        ("status", None),
        ("retransmission", None),
        ("reset", None),
        ("status", None),
        ("join", None),
        ("join", None),
    ]


def test_a_gateways_log_names_a_device_only_for_intact_uplinks_and_join_requests():
    request = b64(join_request())
    stat = {"stat": {"time": "2023-11-14 22:13:20 GMT", "rxnb": 9, "rxok": 0}}
    found = records(semtech(stat=-1), semtech(data=frame(header="60")), semtech(data=request), stat)
    assert found.select("time", "kind", "device", "heard", "heard_ok").rows() == [
        (START, "bad_crc", None, None, None),
        (START, "other", None, None, None),
        (START, "join", EUI, None, None),
        (START, "stats", None, 9, 0),
    ]
    assert found.select("dev_nonce", "accepted").row(2) == (0x1234, None)


def console_event(name, ids, /, **data):
    return {"name": name, "time": iso(START), "identifiers": [ids], "data": data, "unique_id": "1"}


def notification(**fields):
    return {"DevEUI_notification": {"Time": iso(START), "DevEUI": EUI} | fields}


DEVICE_IDS = {"device_ids": {"dev_eui": EUI}}
DEVICE_EVENTS = {
    "mic_failure": [
        chirpstack4_event(code="UPLINK_MIC"),
        {"devEUI": EUI, "type": "UPLINK_MIC", "fCnt": 3},
        {"devEUI": EUI, "type": "OTAA", "error": "join-server returned error: code: MICFailed"},
        console_event("js.join.reject", DEVICE_IDS, name="mic_mismatch"),
    ],
    "nonce_reuse": [
        chirpstack4_event(code="OTAA", description="DevNonce has already been used"),
        {"devEUI": EUI, "type": "OTAA", "error": "validate dev-nonce error"},
        console_event("js.join.reject", DEVICE_IDS, name="dev_nonce_too_small"),
    ],
    "unacknowledged": [
        chirpstack4_event(queueItemId="1", acknowledged=False),
        chirpstack4_event(queueItemId="1"),
        {"devEUI": EUI, "acknowledged": False, "fCnt": 3},
        {"end_device_ids": {"dev_eui": EUI}, "downlink_nack": {"f_cnt": 3}},
    ],
    "join": [
        notification(Type="join"),
        {"eventType": "join_accepted", "timestamp": iso(START), "LoRaWAN": {"DevEui": EUI}},
    ],
    None: [
        chirpstack4_event(code="OTAA", description="Dynamic channels are not set up"),
        chirpstack4_event(code="UPLINK_CODEC", description="nonce is not defined"),
        chirpstack4_event(queueItemId="1", acknowledged=True),
        chirpstack4_event(queueItemId="1", downlinkId=1, txInfo={}),
        {"devEUI": EUI, "gatewayID": b64(GATEWAY), "fCnt": 3, "txInfo": {}},
        {"DevEUI_downlink_Sent": {"DevEUI": EUI}},
        notification(Type="reset"),
    ],
}


@pytest.mark.parametrize("kind", DEVICE_EVENTS)
def test_what_servers_tell_about_a_device(kind):
    found = records(*DEVICE_EVENTS[kind]).select("kind", "device", "accepted").rows()
    assert found == [(kind, EUI, kind == "join" or None)] * len(DEVICE_EVENTS[kind]) * bool(kind)


def test_what_gateways_tell_about_themselves():
    ids, counts = (
        {"gateway_ids": {"gateway_id": GATEWAY}},
        {"time": iso(START), "rxPacketsReceived": 9},
    )
    found = records(
        {"gatewayId": GATEWAY, "state": "ONLINE"},
        {"gatewayId": GATEWAY, "time": iso(START)},
        {"gatewayId": GATEWAY},
        {"gatewayID": b64(GATEWAY), "rxPacketsReceivedOK": 4} | counts,
        {"gatewayId": GATEWAY, "downlinkId": 5, "items": []},
        console_event("gs.gateway.disconnect", ids, value="closed"),
        console_event("gs.status.receive", ids, metrics={"rxin": 9, "rxok": 4}),
        {"eventType": "connected", "LoRaWAN": {"GatewayEui": GATEWAY}},
    )
    assert set(found["gateway"]) == {GATEWAY}
    assert found.select("kind", "heard", "heard_ok").rows() == [
        ("online", None, None),
        ("stats", 0, 0),
        ("offline", None, None),
        ("stats", 9, 4),
        ("offline", None, None),
        ("stats", 9, 4),
        ("online", None, None),
    ]


def test_chirpstack_3s_frames_decoded_or_raw_among_those_of_4():
    radio = {key: chirpstack3()[key] for key in ("rxInfo", "txInfo")}
    header = {"fhdr": {"devAddr": "26011f01", "fCnt": 7}, "fPort": 2}
    decoded = {
        "UnconfirmedDataUp": header,
        "JoinRequest": {"devEUI": EUI, "devNonce": 5},
    }
    frames = [{"mhdr": {"mType": name}, "macPayload": mac} for name, mac in decoded.items()]
    found = records(
        *(radio | {"phyPayload": each} for each in frames),
        {"txInfo": radio["txInfo"], "phyPayload": frames[0]},
        {"phyPayload": frame(), "rxInfo": chirpstack4()["rxInfo"][0]},
        radio | {"phyPayload": frame(), "rxInfo": radio["rxInfo"][0]},
    )
    assert set(found.select("time", "gateway", "snr_db").rows()) == {(START, GATEWAY, 6.5)}
    uplink = ("uplink", "26011f01", 7, None)
    fields = found.select("kind", "device", "fcnt", "dev_nonce")
    assert fields.rows() == [uplink, ("join", EUI, None, 5), uplink, uplink]


def test_only_lora_has_an_snr():
    four = chirpstack4(rxInfo=[{"rssi": -97}], txInfo={"modulation": {"lrFhss": {}}})
    three = chirpstack3(
        rxInfo=[{"rssi": -97, "loRaSNR": 0}], txInfo={"frequency": 868.8e6, "dr": 7}
    )
    stack = things_stack(rx_metadata=[{"rssi": -97}], settings={"data_rate": {"fsk": {}}})
    assert set(records(four, three, stack).select("rssi_dbm", "snr_db", "sf").rows()) == {
        (-97, None, None)
    }


def test_what_a_field_mask_leaves_out_is_unknown_and_not_zero():
    masked = things_stack() | {"uplink_message": {"decoded_payload": {"t": 18}}}
    found = records({"result": masked}, things_stack(rx_metadata=None))
    assert found.select("fcnt", "size_bytes", "gateway", "snr_db").rows() == [
        (None, None, None, None),
        (7, 18, None, None),
    ]


def test_a_relayed_uplink_has_the_link_to_its_relay():
    relay = {"devEui": "70b3d57ed0000007", "frequency": 868100000, "dr": 5, "rssi": -122, "snr": -5}
    found = records(chirpstack4(relayRxInfo=relay))
    assert found.select("kind", "device", "gateway", "sf", "rssi_dbm", "snr_db").rows() == [
        ("uplink", EUI, relay["devEui"], 7, -122, -5),
        ("other", None, GATEWAY, 9, -97, 6.5),
    ]


def test_a_backlog_keeps_both_its_times():
    late = chirpstack4(rxInfo=[{"nsTime": iso(START + 7200), "gwTime": iso(START)}])
    assert records(late).select("time", "gateway_time").row(0) == (START + 7200, START)


def test_names_tags_and_places():
    place, nowhere = {"latitude": 51.5, "longitude": -0.1}, {"latitude": 0, "longitude": 0}
    customer = {"name": "well", "tags": ["b", "a;c"], "loc": {"lat": "51.5", "lon": "-0.1"}}
    found = records(
        chirpstack4(rxInfo=[{"location": place, "metadata": {"gateway_name": "roof"}}]),
        chirpstack3(rxInfo=[{"location": nowhere, "name": "roof"}], tags={"cold": ""}),
        things_stack(locations={"user": place}, attributes={"floor": 2}),
        helium(
            hotspots=[{"name": "roof", "lat": "", "long": None}],
            metadata={"labels": [{"name": "cold"}]},
        ),
        thingpark(
            CustomerData=customer, BaseStationData={"name": "roof"}, LrrLAT="51.5", LrrLON="-0.1"
        ),
    )
    assert set(found["name"]) == {"well"}
    assert found.select("tags", "longitude", "gateway_name", "gateway_latitude").rows() == [
        ("site=North", None, "roof", 51.5),
        ("cold", None, "roof", None),
        ("floor=2", -0.1, None, None),
        ("cold", None, "roof", None),
        ("a,c; b", -0.1, "roof", 51.5),
    ]


@pytest.mark.parametrize(("level", "percent"), [(127, 50), (0, None), (255, None)])
def test_a_battery_as_the_device_answered(level, percent):
    found = records(notification(Type="devstatusans", Var1=str(level)), aws(Battery=level))
    assert found["battery_percent"].to_list() == [percent] * 2


def test_a_format_that_hides_threats_says_so():
    intake = Intake()
    read_messages(
        [Message(json.dumps(m).encode()) for m in (chirpstack4(), things_stack())], intake
    )
    [note] = intake.notes
    assert note.startswith("The Things Stack") and "cannot show repeated frames" in note


def test_a_stale_battery_and_a_typed_in_altitude_are_no_readings():
    fields = {
        "last_battery_percentage": {"f_cnt": 7, "value": 90},
        "locations": {"user": {"altitude": 12, "source": "SOURCE_REGISTRY"}},
    }
    found = records(things_stack(**fields), things_stack(fcnt=8, **fields))
    assert found.select("battery_percent", "altitude_m").rows() == [(90, None), (None, None)]


@pytest.mark.parametrize(
    ("decoded", "readings"),
    [
        ({"batteryLevel": 3.1, "batteryLow": 1}, (None, 3.1, True, None)),
        ({"battery": 93, "low_battery": "false"}, (93, None, False, None)),
        ({"vdd": 3611, "altitude": 210}, (None, 3.611, None, 210)),
        ({"BatV": "3.3 V", "battery_percent": 2, "Bat_status": 3}, (2, 3.3, None, None)),
        ({"data": {"battery": {"voltage": 3, "low": True}}}, (None, 3, True, None)),
        ({"battery": {"value": 50, "unit": "%"}}, (50, None, None, None)),
        ({"batteryStatus": "Very low"}, (None, None, True, None)),
        ({"battery": "OK"}, (None, None, False, None)),
        ({"battery": None, "bat": True, "voltage": 230}, (None, None, None, None)),
        (["battery"], (None, None, None, None)),
    ],
)
def test_a_codecs_battery_under_any_name_and_unit(decoded, readings):
    assert from_codec(decoded) == readings


def test_protobuf_is_read_by_its_topic_as_json_is():
    status = chirpstack4_event(margin=7, batteryLevel=55.5)
    uplink = chirpstack4(fcnt=0, object={"battery": 3.3})
    heard = {"phyPayload": frame(), "rxInfo": uplink["rxInfo"][0], "txInfo": uplink["txInfo"]}
    unacknowledged = chirpstack4_event(queueItemId="1", acknowledged=False)
    offline = {"gatewayId": GATEWAY, "state": "OFFLINE"}
    messages = [
        Message(ParseDict(fields, event()).SerializeToString(), topic)
        for fields, event, topic in [
            (uplink, integration.UplinkEvent, f"application/1/device/{EUI}/event/up"),
            (status, integration.StatusEvent, "status"),
            (unacknowledged, integration.AckEvent, "ack"),
            (offline, gw.ConnState, f"eu868/gateway/{GATEWAY}/state/conn"),
            (heard, gw.UplinkFrame, f"eu868/gateway/{GATEWAY}/event/up"),
        ]
    ]
    reading = read_messages(messages)
    assert reading.rejected == []
    assert reading.records.equals(records(uplink, status, unacknowledged, offline, heard))


def test_a_codecs_infinity_does_not_cost_the_uplink():
    event = ParseDict(chirpstack4(), integration.UplinkEvent())
    event.object["ratio"] = float("inf")
    assert read_messages([Message(event.SerializeToString(), "up")]).records.equals(
        records(chirpstack4())
    )


def test_a_bad_message_costs_only_itself():
    good = json.dumps(chirpstack4()).encode()
    bad = {
        good[:-9]: "not valid JSON",
        b'{"a":' * 100_000: "JSON nested too deeply",
        good.replace(b"-97", b'"weak"'): "a message with a missing or unfit rxInfo.rssi",
        good.replace(EUI.encode(), b""): "a message with no device id",
        good.replace(
            EUI.encode(), b"a" * 999
        ): "a message with a missing or unfit deviceInfo.devEui",
    }
    reading = read_messages([Message(body) for one in bad for body in (one, good)])
    assert reading.rejected == [(2 * index, cause) for index, cause in enumerate(bad.values())]
    assert reading.records.height == len(bad)


def test_the_arrival_time_is_used_only_where_a_message_has_none():
    bodies = [{"devEUI": EUI, "margin": 1, "publishedAt": "soon"}, chirpstack4()]
    reading = read_messages([Message(json.dumps(body).encode(), arrived=5.0) for body in bodies])
    assert reading.records["time"].to_list() == [5, START]


VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 3, 3.3, 1e300, 10**30, "", "x", "3.1", "é\\", "=", iso(9)]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["battery", "vdd", "alt", "value", "rssi"]), inner)
    ),
    max_leaves=4,
)


@st.composite
def altered(draw, messages):
    """A message with one value, at any depth, replaced or removed, and perhaps a byte too."""
    message = parent = json.loads(json.dumps(draw(messages)))
    while True:
        key = draw(st.sampled_from(list(parent) if type(parent) is dict else range(len(parent))))
        if not (parent[key] and type(parent[key]) in (dict, list) and draw(st.integers(0, 3))):
            break
        parent = parent[key]
    if draw(st.integers(0, 3)):
        parent[key] = draw(VALUES)
    else:
        del parent[key]
    text = json.dumps(message, separators=draw(st.sampled_from([(",", ":"), (", ", ": ")])))
    if draw(st.integers(0, 3)) == 0:
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.sampled_from(["", *'"{}[],: '])) + text[at + 1 :]
    return text


@settings(max_examples=60)
@given(st.lists(altered(st.sampled_from([write() for write in FORMATS])), max_size=12))
def test_any_messages_give_the_same_records_one_by_one_as_together(texts):
    messages = [Message(text.encode(), "up") for text in texts]
    together, alone = read_messages(messages), [read_messages([one]) for one in messages]
    assert together.records.rows() == [row for one in alone for row in one.records.rows()]
    assert together.rejected == [
        (i, one.rejected[0][1]) for i, one in enumerate(alone) if one.rejected
    ]


@given(st.binary(max_size=60), st.sampled_from(["", "up", "log", "x/gateway/1/event/stats"]))
def test_any_bytes_are_taken_or_rejected(body, topic):
    reading = read_messages([Message(body, topic), Message(json.dumps(helium()).encode())])
    assert reading.records["device"][-1] == EUI
