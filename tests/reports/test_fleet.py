import polars as pl
import pytest

from edgewarden.detectors.display import Quantity
from edgewarden.reports.fleet import Fleet, FleetQuery

EUI = "70b3d57ed0001a2b"
ROWS = [
    (EUI, "Sensor-10", ["Cold store"], None, False, 5.0),
    ("70b3d57ed0009999", "sensor-9", [], "weak link", False, None),
    ("13", None, None, None, True, 1.0),
    ("3", None, None, None, False, 9.0),
]
COLUMNS = ["device", "name", "tags", "warning", "learning", "loss"]


@pytest.fixture(scope="module")
def fleet():
    table = pl.DataFrame(ROWS, COLUMNS, orient="row").with_columns(feed=pl.lit("f"), volts=None)
    return Fleet("device", "mote", [Quantity("loss", "Loss"), Quantity("volts", "Battery")], table)


def found(fleet, **query):
    listing = fleet.listing(FleetQuery(**query), {("f", "3"): "low", ("other", "13"): "high"})
    return [row["name"] or row["device"] for row in listing["devices"]]


@pytest.mark.parametrize(
    "typed",
    [EUI, "70-B3-D5-7E-D0-00-1A-2B", "70:b3:d5:7e:d0:00:1a:2b", "0x70B3D57ED0001A2B", "sensor 10"],
)
def test_a_device_is_found_however_it_is_typed(fleet, typed):
    assert found(fleet, search=typed) == ["Sensor-10"]
    assert fleet.called(typed) == [("f", EUI, "Sensor-10")]


def test_a_search_takes_tags_and_puts_the_exact_match_first(fleet):
    assert found(fleet, search="store COLD") == ["Sensor-10"]
    assert found(fleet, search="mote 13", sort="name")[0] == "13"
    assert found(fleet, search="(*") == []


def test_an_id_may_itself_begin_with_its_noun():
    ids = ["gateway-12", "gateway-21", "gateway-1"]
    fleet = Fleet(
        "gateway", "gateway", [], pl.DataFrame({"gateway": ids, "feed": "f", "learning": False})
    )
    listing = fleet.listing(FleetQuery(search="Gateway-1"), {})
    assert [row["gateway"] for row in listing["gateways"]] == ["gateway-1", "gateway-12"]
    assert fleet.called("Gateway 1") == [("f", "gateway-1", None)]


def test_rows_sort_by_any_column_with_the_unknown_last(fleet):
    assert found(fleet, sort="-attention") == ["3", "sensor-9", "Sensor-10", "13"]
    assert found(fleet, sort="name") == ["sensor-9", "Sensor-10", "3", "13"]
    assert found(fleet, sort="loss") == ["13", "Sensor-10", "3", "sensor-9"]
    assert found(fleet, sort="-loss", offset=1, limit=3) == ["Sensor-10", "13", "sensor-9"]


def test_rows_are_filtered_by_state_and_a_figure_that_nobody_has_is_left_out(fleet):
    states = {state: found(fleet, state=state) for state in ("incident", "warning", "learning")}
    assert states == {"incident": ["3"], "warning": ["sensor-9"], "learning": ["13"]}
    assert [quantity.column for quantity in fleet.quantities] == ["loss"]
