import io
import json

import pandas as pd
import polars as pl
import pytest
from lorawan_messages import (
    EUI,
    GATEWAY,
    START,
    b64,
    chirpstack4,
    chirpstack4_event,
    iso,
    join_request,
    lines,
    read,
    semtech,
)

from edgewarden.detectors.lorawan.live import UplinkReader
from edgewarden.detectors.lorawan.records import SCHEMA, split_tags
from edgewarden.errors import InputError
from edgewarden.sources import Intake
from edgewarden.tables import write_table

LOED = """time,device_address,gateway,crc_status,frequency,sf,bandwidth,size,mtype,fcnt
2020-07-01T00:00:01Z,26012682,gw,1,868300000,7,125,-1,010,30
2020-07-01T00:00:02Z,26012682,gw,1,868300000,7,125,-1,100,31
2020-07-01T00:00:03Z,75ccc2fd,gw,-1,868300000,7,125,-1,010,6036
2020-07-01T00:00:04Z,-1,gw,1,868300000,7,125,-1,000,-1
2020-07-01T00:00:05Z,26012682,gw,1,868300000,7,125,-1,011,2
"""


@pytest.fixture
def path(tmp_path):
    def write(text, name="log.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def test_only_intact_data_uplinks_name_a_device(path):
    found = read(path(LOED))
    assert found.select("kind", "device", "confirmed").rows() == [
        ("uplink", "26012682", False),
        ("uplink", "26012682", True),
        ("bad_crc", None, False),
        ("join", None, None),
        ("other", None, None),
    ]
    assert found.select("bandwidth_hz", "size_bytes", "fcnt").row(3) == (125_000, None, None)
    assert read(pl.read_csv(LOED.encode())).equals(found)  # where mtype has become 10 and 100


@pytest.mark.filterwarnings("ignore:The default formatting of datetime")
@pytest.mark.parametrize(
    "names", [{}, {"device_address": "devEUI"}, {"gateway": "gatewayId", "time": "reported_at"}]
)
@pytest.mark.parametrize(
    "save",
    [
        lambda rows: rows.to_json(orient="records"),
        lambda rows: rows.to_json(orient="records", lines=True),
        lambda rows: rows.to_json(orient="table", indent=2),
        lambda rows: json.dumps({"result": rows.astype(str).to_dict("records")}),
    ],
)
def test_rows_saved_as_json_read_as_the_csv_does(path, names, save):
    rows = pd.read_csv(io.StringIO(LOED), parse_dates=["time"]).rename(columns=names)
    intake = Intake()
    assert read(path(save(rows), "log.json"), intake).equals(read(path(rows.to_csv(index=False))))
    assert intake.account() == []


def test_an_uplink_without_an_eui_goes_by_its_address(path):
    log = path(f"time,type,DevEUI,DevAddr\n1,JoinRequest,{EUI},\n2,ConfirmedDataUp,,26011f01\n")
    assert read(log).select("kind", "device").rows() == [("join", EUI), ("uplink", "26011f01")]


@pytest.mark.parametrize("encode", [b64, str.upper])
def test_a_join_request_is_named_from_its_payload(path, encode):
    rows = [f"1,000,-1,{encode(join_request(7))}", "2,000,-1,AAAA!", "3,010,26011f01,"]
    found = read(path("\n".join(["time,mtype,devaddr,physical_payload", *rows])))
    assert found.select("device", "dev_nonce").rows() == [
        (EUI, 7),
        (None, None),
        ("26011f01", None),
    ]


def test_a_header_may_give_each_columns_type(path):
    found = read(path("uint64 DEV_ADDR,double RSSI,time TIMESTAMP,uint16 FCNT\n2490654,-95,5,7\n"))
    assert found.select("address", "rssi_dbm", "time", "fcnt").row(0) == ("2490654", -95, 5, 7)


def test_a_gateways_name_and_time_serve_where_there_are_no_others(path):
    found = read(path("gw_time,device,gateway_name,low battery\n5,a,roof,TRUE\n"))
    assert found.select("time", "gateway", "battery_low").row(0) == (5, "roof", True)


def test_a_sites_table_adds_and_overrides_names_and_tags(path):
    log = path(
        lines(
            [chirpstack4(), chirpstack4(START + 1, deviceInfo={"devEui": "0b", "deviceName": "b"})]
        ),
        "log",
    )
    rows = [f"{EUI.upper()};;site=South, cold;Shed 2;", f"{GATEWAY};Roof;;;51,5", ";x;;;", "b;B;;;"]
    names = path("\n".join(["ID;Name;Tags;Place;Lat", *rows]))
    intake = Intake(names=names)
    found = read(log, intake)
    assert split_tags(found["tags"][0]) == ("site=South", "cold", "place=Shed 2")
    assert found.select("name", "gateway_name", "gateway_latitude").rows() == [
        ("well", "Roof", 51.5),
        ("B", "Roof", 51.5),
    ]
    assert intake.skipped == {"names with no id": 1}
    live = UplinkReader("feed", intake).read([("", json.dumps(chirpstack4()).encode(), 0.0)])[0]
    assert live.equals(found.head(1))
    with pytest.raises(InputError, match="names no device or gateway"):
        read(log, Intake(names=path("name,tags\nwell,cold\n")))


def test_a_brno_capture_has_no_header(path):
    found = read(
        path(
            "1,1659362668.811991000,27,1,1,-108.0,0.0,867100000,11,5,2,654426274,8,36916,0,0.8\n"
            "2,1659362669.000000000,27,1,2,-119.0,-9.0,867100000,11,5,2,17,-1,-1,0,0.8\n"
            "3,1659362670.000000000,17,3,4,-99.0,3.0,869525000,9,5,65520,0,-1,-1,4,0.1\n"
        )
    )
    assert found.select("time", "kind", "device", "gateway", "fcnt").rows() == [
        (1659362668.811991, "uplink", "654426274", "1", 36916),
        (1659362669.0, "bad_crc", None, "1", None),
    ]


def test_an_export_with_downlinks_and_a_counter_called_timestamp(path):
    found = read(
        path(
            "Date Time;Direction;Type;DevAddr;DevEUI;Timestamp;Sequence;SF;Freq (MHz)\n"
            f"23/01/2024 18:14;down;UNCONF_DATA_DOWN;FC00AF46;{EUI};12;4;SF9;869,525\n"
            f"23/01/2024 18:13;up;CONF_DATA_UP;FC00AF46;{EUI};1911976398;31786;SF7;868,1\n"
        )
    )
    fields = ("time", "device", "address", "confirmed", "fcnt", "sf", "frequency_hz")
    assert found.select(fields).rows() == [(1706033580, EUI, "fc00af46", True, 31786, 7, 868100000)]


def test_a_time_column_under_an_unknown_name_is_found_by_its_cells(path):
    assert (
        read(path("Empfangen;DevEUI;RSSI\n23.01.2024 18:13;a;-80\n"))["time"].item() == 1706033580
    )


def test_a_table_without_times_keeps_its_order(path):
    found = read(path("device,rssi,battery_drop\nb,-80,1\na,-90,2\n"), extra=["Battery drop"])
    assert found.select("time", "device", "Battery drop").rows() == [(None, "b", 1), (None, "a", 2)]


@pytest.mark.parametrize(
    ("header", "cells", "readings"),
    [
        ("Battery (mV)", "a,3611", [(None, 3.611)]),
        ("Battery (%)", "a,3", [(3, None)]),
        ("battery", "a,3.1 b,93 a,3", [(None, 3.1), (93, None), (None, 3)]),
        ("battery_level", "a,60 a,40 a,3.2 a,0", [(60, None), (40, None), (3.2, None), (0, None)]),
    ],
)
def test_a_battery_column_in_any_unit(path, header, cells, readings):
    found = read(path("\n".join([f"device,{header}", *cells.split()])))
    assert found.select("battery_percent", "battery_v").rows() == readings


def test_a_column_that_a_model_needs_can_be_named(path):
    log = path("time,dev_eui,rssi,snr,vbat_raw\n1,a,-80,3,3300\n")
    with pytest.raises(
        InputError, match=r"no battery column, which this model needs.\n.*=vbat_raw"
    ):
        read(log, needs=("device", "battery"))
    assert read(log, Intake({"battery": "vbat_raw"}))["battery_v"].item() == 3.3
    with pytest.raises(InputError, match="no role batery"):
        read(log, Intake({"batery": "vbat_raw"}))


@pytest.mark.parametrize("extension", [".csv", ".csv.gz", ".parquet"])
@pytest.mark.parametrize("timed", [True, False])
def test_written_records_read_back_the_same(path, tmp_path, extension, timed):
    messages = [
        chirpstack4(START + 0.123457, object={"battery": 3, "battery_pct": 2, "alt": -4}),
        chirpstack4_event(START + 1, devAddr="26011f02"),
        chirpstack4_event(START + 2, code="UPLINK_F_CNT_RESET"),
        semtech(START + 3, stat=-1),
        {"stat": {"time": iso(START + 4), "rxnb": 9, "rxok": 0}},
    ]
    records = read(path(lines(messages), "log.json")).with_columns(
        name=pl.when(pl.col("device").is_not_null()).then(pl.lit("=well")),
        time=pl.when(timed).then("time"),
        label=pl.lit("jamming"),
    )
    write_table(records, tmp_path / f"out{extension}")
    assert read(tmp_path / f"out{extension}", labels=True).equals(records)


@pytest.mark.parametrize(
    ("header", "cells", "labels"),
    [
        ("Class", "Normal,Battery Depletion,", ["normal", "battery_depletion", None]),
        ("Jamming", "1,-1,1", ["normal", "jamming", "normal"]),
        ("label", "1,0,2", ["jamming", "normal", "battery_depletion"]),
    ],
)
def test_labels_are_read_only_when_asked_for(path, header, cells, labels):
    log = path(f"device,rssi,{header}\n" + "".join(f"a,-80,{cell}\n" for cell in cells.split(",")))
    assert read(log).schema == SCHEMA
    assert read(log, labels=True)["label"].to_list() == labels


def test_labels_that_could_mean_either_are_refused(path):
    with pytest.raises(InputError, match="meaning is not clear"):
        read(path("device,rssi,Jamming\na,-80,1\n"), labels=True)


def test_spans_beside_a_log_label_it(path, tmp_path):
    path(lines(chirpstack4(START + 60 * n, n) for n in range(4)), "log.json")
    spans = f"{EUI.upper()},jamming,{iso(START + 60)},{iso(START + 120)}\nother,jamming,{START},\n"
    path("device,label,start,end\n" + spans, "labels.csv")
    assert read(tmp_path, labels=True)["label"].to_list() == ["normal", *["jamming"] * 2, "normal"]
