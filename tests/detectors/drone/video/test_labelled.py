"""Clips with boxes: reading them, simulating them, training on them and scoring against them."""

import numpy as np
import pytest

import edgewarden
from edgewarden.detectors.drone.simulation.flight import fly_bird, fly_drone
from edgewarden.detectors.drone.video.crops import CLASSES, cut
from edgewarden.detectors.drone.video.labels import Box, labelled_clips
from edgewarden.errors import InputError
from edgewarden.sources import Intake, find_sources

HEADER = "frame,x,y,w,h,label\n"


@pytest.fixture(scope="module")
def folder(record, tmp_path_factory):
    """A drone clip and a bird clip in each of three scenes."""
    root = tmp_path_factory.mktemp("labelled")
    index = "file,scene,camera\n"
    for scene in range(3):
        for label, fly in (("drone", fly_drone), ("bird", fly_bird)):
            path, boxes = root / label / f"{scene}.mp4", []
            record(path, lambda p, t, fly=fly, boxes=boxes: boxes.append(fly(p, t, 42)))
            rows = (f"{n},{x},{y},{w},{h},{label}\n" for n, (x, y, w, h) in enumerate(boxes))
            path.with_suffix(".csv").write_text(HEADER + "".join(rows))
            index += f"{label}/{scene}.mp4,{scene},steady\n"
    (root / "scenes.csv").write_text(index)
    return root


def read(tmp_path, text):
    (tmp_path / "a.mp4").touch()
    (tmp_path / "a.csv").write_text(text)
    return labelled_clips(find_sources(tmp_path), Intake())[0]


def test_boxes_as_a_spreadsheet_saves_them(tmp_path):
    clip = read(tmp_path, "My boxes\n\nFrame;X;Y;Width;Height;Class\r\n3;1,5;2;10;8;Drone\r\n")
    assert clip.boxes == {3: [Box(1.5, 2, 10, 8, "drone")]}
    assert read(tmp_path, HEADER).first_drone_frame is None


@pytest.mark.parametrize(
    ("row", "cause"), [("0,1,1,5,5,kite", "kite"), ("0,1,1,0,5,bird", "no box")]
)
def test_a_bad_box_is_named(tmp_path, row, cause):
    with pytest.raises(InputError, match=rf"a\.csv line 2 .*{cause}"):
        read(tmp_path, HEADER + row)


def test_boxes_without_labels_are_not_taken_for_an_empty_sky(tmp_path):
    with pytest.raises(InputError, match="No row"):
        read(tmp_path, HEADER + "0,1,1,5,5,\n")


def test_evaluate_counts_clips_by_their_incidents(model, folder):
    metrics = edgewarden.evaluate(model, folder)
    assert metrics.confusion == [[3, 0], [0, 3]]
    assert 0 < metrics.incidents["median_delay_s"] < 1
    assert metrics.incidents["false_alarms_per_hour_steady"] == 0


@pytest.mark.parametrize(
    ("boxes", "figure", "expected"),
    [
        ("0,0,200,9,9,drone", "drone_clips_raised", 0),
        ("", "false_alarms_per_hour", 3600 / (22 / 15)),
    ],
)
def test_an_incident_away_from_a_labelled_drone_earns_nothing(
    model, folder, tmp_path, boxes, figure, expected
):
    (tmp_path / "a.mp4").write_bytes((folder / "drone" / "0.mp4").read_bytes())
    (tmp_path / "a.csv").write_text(HEADER + boxes)
    metrics = edgewarden.evaluate(model, tmp_path)
    assert metrics.accuracy == 0
    assert metrics.incidents[figure] == pytest.approx(expected, rel=0.01)


def test_the_default_model_finds_the_simulated_drone(model, tmp_path):
    edgewarden.simulate("drone", tmp_path / "sky.mp4", duration_s=3)
    figures = edgewarden.evaluate(model, tmp_path).incidents
    assert (figures["drone_clips_raised"], figures["drone_clips_raised_twice"]) == (1, 0)


def test_simulate_flies_over_a_clip_and_spares_its_boxes(model, folder, tmp_path):
    base = folder / "bird" / "0.mp4"
    edgewarden.simulate("drone", tmp_path / "over.mp4", base=base, duration_s=1.5)
    assert len(edgewarden.detect(model, tmp_path / "over.mp4")) == 1
    with pytest.raises(InputError, match="overwritten"):
        edgewarden.simulate("drone", base.with_suffix(".mkv"), base=base, duration_s=1.5)


def test_clips_of_one_view_share_a_scene_without_an_index(folder, record, tmp_path):
    pytest.importorskip("scipy")
    from edgewarden.detectors.drone.training.video.samples import placed_in_scenes

    def elsewhere(picture, _):
        picture[:] = (
            np.random.default_rng(0).integers(0, 255, (6, 8, 1)).repeat(40, 0).repeat(40, 1)
        )

    for name, paint in {
        "a": lambda *_: None,
        "b": lambda p, t: fly_bird(p, t, 0),
        "c": elsewhere,
    }.items():
        record(tmp_path / f"{name}.mp4", paint, 0.2).with_suffix(".csv").write_text(HEADER)
    a, b, c = placed_in_scenes(labelled_clips(find_sources(tmp_path), Intake()), Intake())
    assert a.scene == b.scene != c.scene


@pytest.mark.deep
def test_training_holds_a_scene_out_and_learns(folder, monkeypatch):
    pytest.importorskip("torch")
    from edgewarden.detectors.drone.training.video import network, samples

    monkeypatch.setattr(network, "BATCHES_PER_EPOCH", 60)
    trained = edgewarden.train("drone", folder, epochs=1)
    assert (trained.origin.split, trained.origin.test.rows) == ("1 of 3 scenes held out", 2)
    seen = samples.clip_samples(labelled_clips(find_sources(folder), Intake()), Intake())

    def scores(label):
        crops = [cut(one.pixels[..., 1], *one.spots) for one in seen if one.label == label]
        return trained.auxiliary["crops"].scores(np.array(crops))[:, CLASSES.index("drone")]

    assert np.median(scores("drone")) > scores("bird").max()


def test_real_clips_the_default_was_trained_on(model, data):
    video = data / "drone" / "video"
    names = ["drone/V_DRONE_033", "bird/V_BIRD_017", "helicopter/V_HELICOPTER_008"]
    metrics = edgewarden.evaluate(model, [video / f"{name}.mp4" for name in names])
    assert metrics.confusion == [[2, 0], [0, 1]]
    assert metrics.incidents["drone_clips_raised_twice"] == 0
