import subprocess
from pathlib import Path

import pytest
from made_up_models import dense, model

import edgewarden
from edgewarden.export import export_model

EXAMPLES = Path(__file__).parents[2] / "examples"
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")  # Debian's arduino-core-avr

# Contiki-NG has no package. This stands in for the few names that the example uses: a mote that
# idles for ten minutes, and whose radio is then kept busy.
CONTIKI = r"""
#pragma once
#include <stdint.h>
#include <stdio.h>
#define CLOCK_SECOND 128
#define ENERGEST_SECOND 32768
enum { ENERGEST_TYPE_CPU, ENERGEST_TYPE_LPM, ENERGEST_TYPE_DEEP_LPM, ENERGEST_TYPE_TRANSMIT,
       ENERGEST_TYPE_LISTEN };
static uint64_t totals[5], reports;
static const uint64_t ticks[2][5] = {{1800, 40, 162000, 0, 1100}, {15800, 40, 148000, 9000, 14000}};
#define energest_flush() for (int i = 0; i < 5; i++) totals[i] += ticks[reports > 120][i]
#define energest_type_time(type) totals[type]
struct etimer { int unused; };
#define etimer_set(timer, period) (void)(timer)
#define etimer_reset(timer)
#define PROCESS(name, text)
#define AUTOSTART_PROCESSES(name)
#define PROCESS_THREAD(name, event, data) int main(void)
#define PROCESS_BEGIN()
#define PROCESS_WAIT_EVENT_UNTIL(condition) if (++reports > 180) break
#define PROCESS_END()
#define LOG_INFO(...) (printf("%d ", (int)reports), printf(__VA_ARGS__))
"""


def test_the_contiki_process_reports_a_drained_mote(tmp_path, host_only):
    edgewarden.export_model("sleep", tmp_path, to="c", int8=True)
    (tmp_path / "sys").mkdir()
    (tmp_path / "contiki.h").write_text(CONTIKI)
    for header in ("energest.h", "log.h"):
        (tmp_path / "sys" / header).touch()
    source = EXAMPLES / "contiki-ng" / "sleep-guard.c"
    subprocess.run(
        ["cc", "-Wall", "-Werror", "-I.", source, "ew_sleep.c"], cwd=tmp_path, check=True
    )
    report, verdict = subprocess.check_output(tmp_path / "a.out", text=True).split()[:2]
    assert int(report) > 120
    assert verdict != "normal"


def test_the_arduino_sketch_passes_on_an_uno(tmp_path, host_only, boards):
    if not ARDUINO.is_dir():
        pytest.skip("arduino-core-avr is not installed")
    export_model(model(dense(3, 8, 3)), tmp_path, to="c", int8=True)
    (tmp_path / "sketch.cpp").write_text(f"""
        #include <Arduino.h>
        #include "{EXAMPLES / "arduino" / "arduino.ino"}"
        int main() {{ init(); setup(); cli(); SMCR = 1; asm("sleep"); }}
    """)
    core = ARDUINO / "cores" / "arduino"
    parts = (
        "wiring.c",
        "hooks.c",
        "HardwareSerial.cpp",
        "HardwareSerial0.cpp",
        "Print.cpp",
        "abi.cpp",
    )
    flags = "-mmcu=atmega328p -DF_CPU=16000000L -Os -w -ffunction-sections -Wl,--gc-sections -I."
    subprocess.run(
        [
            *(
                "avr-gcc",
                *flags.split(),
                "-std=gnu++11",
                "-I",
                core,
                "-I",
                ARDUINO / "variants/standard",
            ),
            *(*tmp_path.glob("*.c*"), *(core / part for part in parts)),
        ],
        cwd=tmp_path,
        check=True,
    )
    run = subprocess.run([*boards[0].emulator, tmp_path / "a.out"], capture_output=True, timeout=60)
    assert b"wrong answers: 0" in run.stdout + run.stderr
