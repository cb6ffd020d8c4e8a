"""The memory and disk of `edgewarden watch` with 100,000 devices that each report every hour."""

import os
import re
import resource
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from gateway import Message, Publisher, fresh_broker, judged
from gateway_rig import Watch
from harness import report
from servers import until

DEVICES, GATEWAYS, HOURS = 100_000, 500, 24
START_S = 1_767_571_200
LIMIT_MB, FLAT_MB = 500, 20
EVENT = (
    '{"time":"%s","deviceInfo":{"devEui":"%016x","deviceName":"meter-%d"},"devAddr":"%08x",'
    '"fCnt":%d,"fPort":1,"data":"AAECAwQFBgcICQ==","rxInfo":[{"gatewayId":"%016x","rssi":%d,'
    '"snr":7.5}],"txInfo":{"frequency":%d,"modulation":{"lora":{"bandwidth":125000,'
    '"spreadingFactor":7}}}}'
)


def hour_of_uplinks(hour: int) -> list[Message]:
    random = np.random.default_rng(hour)
    rssi_dbm = random.normal(-95, 2, DEVICES).tolist()
    frequency_hz = (867_100_000 + 200_000 * random.integers(8, size=DEVICES)).tolist()
    messages = []
    for device in range(DEVICES):
        time = datetime.fromtimestamp(START_S + 3600 * (hour + device / DEVICES), UTC).isoformat()
        names = (device + 1,) * 3
        radio = (1 + device % GATEWAYS, rssi_dbm[device], frequency_hz[device])
        messages.append(
            ("application/1/device/d/event/up", (EVENT % (time, *names, hour, *radio)).encode())
        )
    return messages


def resident_mb(watch: Watch) -> float:
    status = Path(f"/proc/{watch.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s+(\d+)", status)[0]) * 1024 / 1e6


def main() -> None:
    with fresh_broker() as (broker, folder):
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "empty")  # a first run is the worst case
        watch = Watch(folder, "lorawan", broker.url).start()
        publisher, hourly_mb = Publisher(broker), []
        try:
            for hour in range(HOURS):
                publisher.send(hour_of_uplinks(hour))
                judged(watch, DEVICES * (hour + 1))
                until(lambda: watch.metric("devices") == DEVICES)
                assert watch.devices(search="meter-7")[0]["matching"]  # as the page does
                hourly_mb.append(resident_mb(watch))
            disk_mb = sum(file.stat().st_size for file in watch.folder.iterdir()) / 1e6
        finally:
            watch.kill()
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
    _, middle, last = (float(np.median(third)) for third in np.array_split(hourly_mb, 3))
    measured = (
        f"peak {peak_mb:.0f} MB; {middle:.0f} MB in the middle third, {last:.0f} MB in the last, "
        f"over {DEVICES * HOURS:,} messages; {disk_mb:.0f} MB on disk"
    )
    report(
        f"{DEVICES:,} devices",
        f"under {LIMIT_MB} MB, flat",
        measured,
        peak_mb < LIMIT_MB and last - middle < FLAT_MB,
    )


if __name__ == "__main__":
    main()
