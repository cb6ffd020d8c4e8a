import polars as pl
import pytest

import edgewarden
from edgewarden.errors import InputError
from edgewarden.gateway.labels import export_labels
from edgewarden.gateway.storage.store import FeedIncident, Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, "farm")


def record(store, *incidents):
    store.record([FeedIncident("fields", incident) for incident in incidents], judged=1)


def exported(folder):
    export_labels(folder, None, folder / "labels.csv")
    return pl.read_csv(folder / "labels.csv", schema_overrides={"device": pl.String})


def test_marked_incidents_become_spans(store, incident, tmp_path):
    record(
        store,
        incident("real", scope="gateway", devices=("=cmd()", "b"), end=1_700_000_900.0),
        incident("not"),
        incident("seen"),
    )
    with pytest.raises(InputError, match="No incident is marked"):
        export_labels(tmp_path, None, tmp_path / "labels.csv")
    for id, mark in (("real", "confirmed"), ("not", "false"), ("seen", "acknowledged")):
        store.mark(id, mark)
    with pytest.raises(InputError, match="These have: fields"):
        export_labels(tmp_path, "feilds", tmp_path / "labels.csv")
    export_labels(tmp_path, None, tmp_path / "labels.csv")
    assert pl.read_csv(tmp_path / "labels.csv").rows() == [
        ("'=cmd()", "jamming", 1_700_000_000, 1_700_000_900),
        ("b", "jamming", 1_700_000_000, 1_700_000_900),
        ("70b3", "normal", 1_700_000_000, None),
    ]


def test_a_confirmed_flood_does_not_label_its_source_as_a_victim(store, tmp_path):
    edgewarden.simulate("sleep", tmp_path / "run/mote.log")
    truth = pl.read_csv(tmp_path / "run/labels.csv", infer_schema=False)
    found = edgewarden.detect("sleep", tmp_path / "run/mote.log")
    flood = next(incident for incident in found if incident.threat == "udp_flood")
    record(store, flood)
    store.mark(flood.id, "confirmed")
    attackers = set(truth.filter(label="udp_flood", role="attacker").to_series())
    assert attackers & {*flood.devices, *flood.details.get("attackers", ())}
    labelled = exported(tmp_path).filter(label="udp_flood")
    victims = {row["device"] for row in labelled.to_dicts() if not row.get("role")}
    assert victims
    assert not victims & attackers


def test_attackers_and_relays_are_labelled_apart(store, incident, tmp_path):
    roles = {"victims": ["2"], "attackers": ["3"], "relays": ["4"]}
    record(store, incident(threat="udp_flood", subject="2", devices=("1", "2"), details=roles))
    store.mark("a1", "confirmed")
    assert exported(tmp_path).select("device", "label", "role").rows() == [
        ("1", "unknown", None),
        ("2", "udp_flood", None),
        ("3", "udp_flood", "attacker"),
        ("4", "unknown", None),
    ]


def test_an_incident_with_no_devices_labels_its_gateway(store, incident, tmp_path):
    record(store, incident(scope="channel", subject="868.1", devices=(), gateways=("aa55",)))
    store.mark("a1", "confirmed")
    assert exported(tmp_path).select("device", "gateway").rows() == [(None, "aa55")]


def test_a_label_holds_only_for_what_was_seen(store, incident, tmp_path):
    record(store, incident(as_of=1_700_000_700.0))
    store.mark("a1", "false")
    record(store, incident(scope="gateway", devices=("70b3", "70b4"), severity="high"))
    assert exported(tmp_path).rows() == [
        ("70b3", "normal", 1_700_000_000, 1_700_000_700),
        ("70b3", "unknown", 1_700_000_700, None),
        ("70b4", "unknown", 1_700_000_000, None),
    ]
