"""How well int8 follows the float model on real rows, exported with and without those rows."""

import tempfile
from pathlib import Path

from harness import data_folder, report

import edgewarden
from edgewarden.detectors import plugin
from edgewarden.export.agreement import fidelity
from edgewarden.export.probes import ranges_of
from edgewarden.export.quantization import quantize
from edgewarden.models.model import Model
from edgewarden.sources import Intake, find_sources

TARGET = "99.5%, 99% of attack rows, 0.5 points"


def compare(title: str, model: Model, data: Path, folder: Path) -> None:
    examples = plugin(model.detector).examples(model, find_sources(data), Intake())
    blind = quantize(model.predictor, ranges_of(model))
    found = fidelity(examples, model.predict(examples.x), blind.predict(examples.x))
    report(f"{title}, without --data", TARGET, str(found), found.acceptable)
    found = edgewarden.export_model(model, folder, to="onnx", int8=True, data=data).fidelity
    report(f"{title}, with --data", TARGET, str(found), found.acceptable)


def main() -> None:
    data = data_folder()
    days = sorted((data / "lorawan/loed").iterdir())
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        seen, unseen, injected = (folder / f"{name}.csv" for name in ("seen", "unseen", "injected"))
        edgewarden.simulate("lorawan", seen, base=days[:3], recipe="paper", label_noise=0.03)
        edgewarden.simulate("lorawan", unseen, base=days[-3:], recipe="paper", label_noise=0.03)
        features = ("rssi", "altitude", "battery_level")
        student = edgewarden.train("lorawan", seen, arch="mlp:8", features=features)
        compare("Student (8), later LoED days with injected attacks", student, unseen, folder)

        edgewarden.simulate("lorawan", injected, base=days[-3:])
        lorawan, sleep = edgewarden.load("lorawan"), edgewarden.load("sleep")
        compare("lorawan, LoED with injected attacks", lorawan, injected, folder)
        for name in ("jammer_us915", "loed", "campusiot", "chirpstack4"):
            compare(f"lorawan, {name}", lorawan, data / "lorawan" / name, folder)
        for name in ("cooja", "public"):
            compare(f"sleep, {name}", sleep, data / "sleep" / name, folder)


if __name__ == "__main__":
    main()
