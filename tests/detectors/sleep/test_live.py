import pytest

from edgewarden.detectors.sleep.live import PowerLineReader
from edgewarden.detectors.sleep.readers.runs import read_runs
from edgewarden.sources import Intake, find_sources


@pytest.mark.parametrize(("platform", "period_s"), [("sky", 20), ("cc2650", 10)])
def test_lines_with_no_stamps_take_the_platforms_tick_rate_as_in_a_file(
    tmp_path, platform, period_s
):
    lines, intake = [b"Energest: %d 5360 650000 100 4000" % n for n in range(3)], Intake()
    intake.platform = platform
    (tmp_path / "port.log").write_bytes(b"\n".join(lines))
    arrivals = [("", line, period_s * (n + 1.0)) for n, line in enumerate(lines)]
    live, _ = PowerLineReader("port", intake).read(arrivals)
    assert live.equals(read_runs(find_sources(tmp_path), intake)[0].records)
    assert set(live["period_s"]) == {period_s}
