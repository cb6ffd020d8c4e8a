"""The photo network on sources that were never trained on.

    python benchmarks/drone_photos_accuracy.py MODEL [test|validation]

The default model was trained on every source, so give one that
`edgewarden.detectors.drone.default_model` built without that side.
"""

import sys

import numpy as np
from harness import data_folder, report
from PIL import Image

import edgewarden
from edgewarden.detectors.drone.photos.images import resize
from edgewarden.detectors.drone.training.collection import held_out_photos, read_photos


def main(path: str, part: str = "test") -> None:
    model = edgewarden.load(path)
    photos = held_out_photos(list(read_photos(data_folder() / "drone")), part)
    side = model.predictor.input_shape[0]
    inputs = np.stack([resize(Image.fromarray(photo.pixels), side) for photo in photos])
    answers = np.array(model.classes)[model.predictor.predict(inputs)]
    truth = np.array([photo.label for photo in photos])

    def share(hits: np.ndarray) -> str:
        return f"{hits.mean():.1%} of {len(hits):,}"

    right = (answers == truth)[np.isin(truth, ("airplane", "bird", "drone"))]
    report("Photos of airplanes, birds and drones", "90%", share(right), right.mean() >= 0.9)
    called = answers[truth == "nothing"] == "drone"
    report("Everyday photos called a drone", "3%", share(called), called.mean() <= 0.03)
    for label in np.unique(truth):
        report(f"Recall of {label}", "", share(answers[truth == label] == label))


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
