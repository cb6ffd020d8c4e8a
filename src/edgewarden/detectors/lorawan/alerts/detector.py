"""The detector: the kernel's findings, the model's opinion of them, and the cases they make."""

from collections.abc import Iterable

import msgspec
import numpy as np
import polars as pl
from isal import isal_zlib

from edgewarden.detectors.lorawan.alerts import evidence, overview
from edgewarden.detectors.lorawan.alerts.cases import Case, Cases
from edgewarden.detectors.lorawan.stream import state
from edgewarden.detectors.lorawan.stream.features import CLASSES, columns_of
from edgewarden.detectors.lorawan.stream.network import Finding, Network, Snapshot
from edgewarden.detectors.lorawan.stream.state import Record
from edgewarden.detectors.lorawan.stream.student import as_student, weigh
from edgewarden.detectors.protocol import Overview
from edgewarden.errors import InputError
from edgewarden.incidents import Verdict, format_duration
from edgewarden.models.model import Model
from edgewarden.sources import Intake

STATE_VERSION = 1
SAME_PERIOD, SAME_SIGNAL_DB = 0.02, 5.0  # how alike a device is before and after a rejoin

_GATEWAY_THREATS = {state.DOWN: "silence", state.DEAF: "deaf_gateway"}
_ACCEPTED = f"After {format_duration(state.ACCEPT_AFTER_S)}, this is taken as the new normal."
# For each class: the device's excursion, and what words the charge.
_THREATS = {
    state.JAMMING: ("mild", evidence.jamming),
    state.DEPLETION: ("rate", evidence.depletion),
}


class _Saved(msgspec.Struct):
    version: int
    network: Snapshot
    cases: list[Case]


class FieldDetector:
    """Judges each device against its own past, and each gateway and channel against theirs."""

    def __init__(self, model: Model, intake: Intake, max_devices: int = state.MAX_DEVICES) -> None:
        self._model, self._intake, self._max_devices = model, intake, max_devices
        self._columns = columns_of(model.features)
        self._students = as_student(model)
        self._network = Network(self._students, max_devices)
        self._cases = Cases(self._network)

    def feed(self, batch: pl.DataFrame) -> list[Verdict]:
        verdicts = self._judge(self._network.feed(batch))
        if self._network.refused:
            self._intake.note(
                f"Some ids were not followed: the limit is {self._max_devices:,} devices and "
                f"{state.MAX_GATEWAYS:,} gateways. Split the network."
            )
        if self._network.clock["untimed"]:
            self._intake.note("The log has no times, so uplink rate and silence are not judged.")
        return verdicts

    def tick(self, now: float) -> list[Verdict]:
        return self._judge(self._network.tick(now))

    def outage(self, start: float, end: float) -> None:
        self._network.outage(start, end)

    def forget(self, device: str, now: float) -> list[Verdict]:
        slot = self._network.device_slots.slot_of(device)
        if not slot:
            return []
        verdicts = [
            msgspec.structs.replace(verdict, time=now)
            for threat in (*CLASSES[1:], "silence", "frame_loss")
            for verdict in self._cases.release_device(threat, slot)
        ]
        self._network.forget(slot)
        return verdicts

    def devices(self) -> pl.DataFrame:
        return overview.device_table(self._network)

    def overview(self) -> list[Overview]:
        return overview.fleet_tables(self._network)

    def save(self) -> bytes:
        saved = _Saved(STATE_VERSION, self._network.snapshot(), self._cases.open())
        return msgspec.msgpack.encode(saved)

    def restore(self, state: bytes) -> None:
        network = Network(self._students, self._max_devices)
        try:
            saved = msgspec.msgpack.decode(state, type=_Saved)
            if saved.version != STATE_VERSION:
                raise ValueError(f"its version is {saved.version}, not {STATE_VERSION}")
            network.restore(saved.network)
        except (ValueError, msgspec.DecodeError, isal_zlib.error) as error:  # type: ignore[misc]
            raise InputError(
                f"The saved LoRaWAN state cannot be used: {error}. Start with an empty state."
            ) from error
        self._network, self._cases = network, Cases(network, saved.cases)

    def _judge(self, findings: Iterable[Finding]) -> list[Verdict]:
        verdicts = []
        for what, slot, detail in findings:
            if what == state.SUSPECT:
                verdicts += self._accuse(slot, self._ask_model(slot, detail))
            elif what == state.ACCUSED:
                verdicts += self._accuse(slot, detail)
            elif what < state.GATEWAY_SILENT:
                verdicts += self._about_device(what, slot, detail)
            else:
                verdicts += self._about_gateway(what, slot, detail)
        return verdicts

    def _ask_model(self, slot: int, threats: int) -> int:
        x = self._network.features.take(self._columns, 1)
        self._students["scores"] = self._model.predictor.scores(x)
        return weigh(self._students[0], self._network.devices[slot], threats)

    def _accuse(self, slot: int, threats: int) -> list[Verdict]:
        device, scores = self._network.devices[slot], self._students[0]["scores"].tolist()
        return [
            self._cases.charge_device(slot, int(device["home"]), charge(device, scores[threat]))
            for threat, (_, charge) in _THREATS.items()
            if threats & threat
        ]

    def _about_device(self, what: int, slot: int, detail: int) -> list[Verdict]:
        network, cases = self._network, self._cases
        device = network.devices[slot]
        home = int(device["home"])
        match what:
            case state.CLEARED:
                lasted = device[_THREATS[detail][0]]["accepted"]
                return cases.release_device(CLASSES[detail], slot, _ACCEPTED if lasted else "")
            case state.LOSSY:
                return [cases.charge_device(slot, home, evidence.frame_loss(device))]
            case state.HEALED:
                return cases.release_device("frame_loss", slot)
            case state.HEARD:
                return cases.release_device("silence", slot)
            case state.CUT_OFF:
                threat = _GATEWAY_THREATS[int(network.gateways[home]["status"])]
                return cases.list_under(threat, home, slot)
        if device["addressed"] and self._has_rejoined(device):
            device["status"] = state.REJOINED
            return []
        return [cases.charge_device(slot, home, evidence.silence(device, network.now))]

    def _has_rejoined(self, silent: Record) -> bool:
        """A rejoin changes the address. Has a new one, just like this one, begun since?"""
        ring, devices = self._network.clock["fresh"], self._network.devices
        since = (devices["session"][ring] > silent["heard"]) & (devices["uplinks"][ring] >= 2)
        if not since.any():
            return False
        fresh = ring[since]
        latest = (devices["transmissions"][fresh, None] - [1, 2]) % state.DEVICE_TRAIL
        last_two = fresh[:, None], latest  # indices of shape (fresh, 2)
        periods_s = devices["trail_s"][last_two] / (devices["trail_lost"][last_two] + 1.0)
        alike = (abs(periods_s - silent["period_s"]) <= SAME_PERIOD * silent["period_s"] + 1).all(1)
        for signal in ("rssi", "snr"):
            alike &= abs(devices[signal][fresh] - silent[signal]) <= SAME_SIGNAL_DB
        ring[np.flatnonzero(since)[alike][:1]] = 0  # it can stand in for only one
        return bool(alike.any())

    def _about_gateway(self, what: int, slot: int, detail: int) -> list[Verdict]:
        network, cases = self._network, self._cases
        gateway, name = network.gateways[slot], network.gateway_id(slot)
        match what:
            case state.GATEWAY_SILENT:
                charge = evidence.gateway_silence(gateway, network.now)
                ended = cases.release_gateway("deaf_gateway", slot)
                return [*ended, cases.charge_gateway(slot, "gateway", name, charge)]
            case state.GATEWAY_DEAF:
                charge = evidence.deafness(gateway, network.now)
                return [cases.charge_gateway(slot, "gateway", name, charge)]
            case state.GATEWAY_BACK:
                return cases.release_gateway(_GATEWAY_THREATS[detail], slot)
            case state.FED:
                return cases.release_gateway("jamming", slot, _ACCEPTED if detail else "")
        subject, charge = evidence.starvation(gateway, network.at_gateway(slot))
        devices = network.devices[: len(network.device_slots.ids)]
        uses = (devices["channels"] | devices["older_channels"]) & gateway["starved"] != 0
        lately = devices["heard"] >= charge.start - 2 * devices["period_s"]
        victims = np.flatnonzero(uses & lately & (devices["home"] == slot)).tolist()
        listed = [network.device_id(victim) for victim in victims]
        return [cases.charge_gateway(slot, "channel", subject, charge, listed)]
