import numpy as np
import pytest

from edgewarden.detectors.sleep.simulation.network import Attack, Mesh
from edgewarden.detectors.sleep.simulation.traffic import (
    ANSWERED,
    FORWARDED,
    KINDS,
    ORIGINATED,
    RECEIVED,
    REPLIED,
    SINK,
    count_packets,
)

CHAIN = np.array([SINK, SINK, 1, 2])  # each mote's parent
NONE = np.zeros(len(CHAIN))


def packets_a_second(report_hz=NONE, attack_hz=NONE, source=SINK):
    """Rounded, which drops RPL's own few probes."""
    rates_hz = (report_hz, NONE, 0.0, attack_hz[None])
    packets = count_packets(
        np.random.default_rng(0), 200, 5.0, CHAIN, *rates_hz, np.array([source])
    )
    return {kind: (packets[kind].mean(axis=0) / 5).round().tolist() for kind in range(KINDS)}


def test_a_report_is_relayed_by_every_mote_on_the_way_to_the_sink():
    packets = packets_a_second(report_hz=np.array([0.0, 1, 2, 4]))
    assert packets[ORIGINATED] == [0, 1, 2, 4]
    assert packets[FORWARDED] == [0, 6, 4, 0]
    assert packets[RECEIVED] == [7, 6, 4, 0]


@pytest.mark.parametrize(
    ("source", "originated", "replied", "forwarded", "received"),
    [
        (SINK, [1, 0, 0, 0], [0, 0, 0, 0], [0, 1, 1, 0], [0, 1, 1, 1]),
        (ANSWERED, [1, 0, 0, 0], [0, 0, 0, 1], [0, 2, 2, 0], [1, 2, 2, 1]),
        (2, [0, 0, 1, 0], [0, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]),
    ],
    ids=["a flood from the sink", "a barrage", "a flood from a neighbour"],
)
def test_the_path_of_an_attack_on_the_last_mote(source, originated, replied, forwarded, received):
    assert packets_a_second(attack_hz=np.array([0.0, 0, 0, 1]), source=source) == {
        ORIGINATED: originated,
        REPLIED: replied,
        FORWARDED: forwarded,
        RECEIVED: received,
    }


@pytest.mark.parametrize("period_s", [1, 5, 300])
def test_no_load_gives_counters_that_a_mote_could_not_print(period_s):
    network = Mesh(12, np.random.default_rng(0), depth=1.0)
    network.report_gap_s /= 100
    attacks = [Attack("wormhole", (1, 2), None), Attack("barrage", (3,), gap_s=0.01)]
    ticks = network.run(50, period_s, attacks)
    cpu, lpm, transmit, listen, _ = ticks.T
    assert ticks.min() >= 0
    assert (cpu + lpm == 32_768 * period_s).all()
    assert (transmit + listen <= cpu + lpm).all()
    assert transmit.max() > 0.39 * 32_768 * period_s
