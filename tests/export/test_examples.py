import subprocess
from pathlib import Path

import pytest
from made_up_models import dense, model

from edgewarden.export import export_model

EXAMPLES = Path(__file__).parents[2] / "examples"
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")  # Debian's arduino-core-avr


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
