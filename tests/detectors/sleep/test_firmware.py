from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_models import classical, dense, examples, model

import edgewarden
from edgewarden.budget import BudgetFitter
from edgewarden.detectors.sleep.firmware.extractor import feature_extractor
from edgewarden.detectors.sleep.readers.runs import read_runs
from edgewarden.detectors.sleep.records import CLASSES, PACKET_COUNTERS, STATES
from edgewarden.detectors.sleep.stream import features
from edgewarden.errors import InputError
from edgewarden.export import export_model
from edgewarden.export.agreement import ROUNDING, MismatchError
from edgewarden.export.c.boards import BOARDS, image_size
from edgewarden.export.c.compiler import Call, run_on_host
from edgewarden.export.c.export import check_stream
from edgewarden.export.c.folding import without_zeros
from edgewarden.export.c.program import Program
from edgewarden.export.c.source import CSource
from edgewarden.export.probes import ranges_of
from edgewarden.export.quantization import quantize
from edgewarden.models.dense import Dense
from edgewarden.sources import Intake, find_sources
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import split_by_group

FRONT = feature_extractor()
X = FRONT.reference(FRONT.sample())[0]


@pytest.fixture(autouse=True)
def tools(program):
    for name in ("cc", *(b.emulator[0] for b in BOARDS), *(f"{b.tool_prefix}gcc" for b in BOARDS)):
        program(name)


def written(predictor, int8, folder, names=features.FEATURES):
    named = model(predictor, features=names)
    if int8 and isinstance(predictor, Dense):
        predictor = quantize(predictor, ranges_of(named))
    source = CSource("m", named, Program(predictor, int8), FRONT)
    source.write(folder, source.program.encode(X[:500, FRONT.columns(names)].copy()))
    return source


def student(*hidden, names=features.FEATURES):
    shape, x = dense(len(names), *hidden, 4), X[:, FRONT.columns(names)]
    return Dense(x.mean(axis=0), x.std(axis=0) + 1, shape.weights, shape.biases)


def tree():
    data = replace(examples(len(X), X.shape[1], 4), x=X)
    return classical("tree", data, max_depth=5)


def test_the_default_model_fits_a_mote_with_its_features(tmp_path):
    result = edgewarden.export_model("sleep", tmp_path, to="c", int8=True)
    assert any("features are Python's" in sentence for sentence in result.passed)
    assert len(result.footprints) == 2
    assert all(one.flash_bytes < 7_000 and one.ram_bytes < 512 for one in result.footprints)


@pytest.mark.parametrize("int8", [False, True])
def test_the_features_that_a_lone_mote_lacks_fold_into_the_biases(int8):
    named = model(dense(len(features.FEATURES), 5, 4), features=features.FEATURES)
    if int8:
        named = replace(named, predictor=quantize(named.predictor, ranges_of(named)))
    folded = without_zeros(named, FRONT.always_zero)
    assert folded.features == features.OWN_FEATURES
    scores = folded.predictor.scores(X[:, : len(folded.features)].copy())
    assert scores == pytest.approx(named.predictor.scores(X), abs=0 if int8 else ROUNDING.score)


@settings(max_examples=3)
@given(st.integers(0, 2**32))
def test_any_readings_give_the_same_bits(tmp_path, seed):
    random = np.random.default_rng(seed)
    edges = random.choice([0, 1, 400, 2**15 - 1, 2**15, 2**16, 2**31, 2**32 - 1], (5000, 14))
    anything = 2 ** random.uniform(0, 32, edges.shape)
    readings = np.where(random.random(edges.shape) < 0.3, edges, anything).astype(np.uint32)
    readings[:, :4] = readings[:, :4].cumsum(axis=0, dtype=np.uint32)
    compiler = ["cc", "-fsanitize=undefined", "-fno-sanitize-recover"]
    check_stream(compiler, written(student(3), False, tmp_path), tmp_path, readings)


@pytest.mark.parametrize(
    "constant",
    [
        "SETTLING",
        "CREEP_INTERVAL",
        "QUIET_DUTY",
        "SCANNING_DUTY",
        "SLOT_SLACK",
        "BEACON_DUTY",
        "MOST_UNSENT",
        "UNSENT_FADE_PER_STEP",
        "UNSTEADY_UNIT",
        "LONG_PERIOD",
        "LONGEST_PERIOD",
        "FLOOR_CREEP_SHIFT",
    ],
)
def test_the_sample_notices_a_constant_that_differs(constant, tmp_path):
    wrong = {**FRONT.constants, constant: (FRONT.constants[constant] * 5 + 3) // 4}
    source = replace(
        written(student(), False, tmp_path), feature_extractor=replace(FRONT, constants=wrong)
    )
    source.write(tmp_path, X[:500])
    with pytest.raises(MismatchError, match="features in C differ"):
        check_stream(["cc"], source, tmp_path, FRONT.sample())


def test_a_model_on_some_features_gets_them_in_its_own_order(tmp_path):
    names = features.FEATURES[9:2:-2]
    source = written(student(5, names=names), True, tmp_path, names)
    check_stream(["cc"], source, tmp_path, FRONT.sample())


def test_a_model_on_other_features_is_exported_without_them(tmp_path):
    result = export_model(
        model(dense(3, 4), detector="sleep"), tmp_path, to="c", feature_extractor=FRONT
    )
    assert "_update" not in (tmp_path / "ew_sleep.h").read_text()
    assert "no ew_sleep_update" in result.notes[0]
    assert result.checked


@pytest.mark.parametrize(
    ("make", "int8"),
    [(student, True), (lambda: student(21), True), (student, False), (tree, False), (tree, True)],
)
def test_the_estimate_covers_the_features(make, int8, tmp_path):
    source = written(make(), int8, tmp_path)
    check_stream(["cc"], source, tmp_path, FRONT.sample())
    value, score = ("int32_t", "uint16_t") if int8 else ("float", "float")
    call = source.call(
        tmp_path,
        "(@_features(&state, x), @_update(&state, input) + @_predict(x) + @_scores(x, scores))",
        FRONT.sample(),
        f"@_state state; {value} x[M_FEATURES]; {score} scores[M_CLASSES];",
    )
    largest = max(image_size(board, call).flash_bytes for board in BOARDS)
    estimate = source.program.flash_bytes + FRONT.flash_bytes_for(features.FEATURES)
    assert largest <= estimate <= largest + 600


def test_a_budget_counts_the_features():
    data = replace(examples(300, X.shape[1], 4), features=features.FEATURES)
    split, options = (
        split_by_group(data, 0, "run"),
        TrainOptions(arch="logistic", strategy="direct"),
    )
    BudgetFitter(2048, options)(split, options)
    with pytest.raises(InputError, match="code and features included"):
        BudgetFitter(2048, options, FRONT)(split, options)


@pytest.mark.parametrize(
    ("run", "tick_hz"), [("cooja/b01_flood", 32_768), ("tsch/t10_noack_all_min7", 10**6)]
)
def test_a_mote_fed_its_own_counters_says_what_predict_says_of_its_own_log(
    data, tmp_path, monkeypatch, run, tick_hz
):
    monkeypatch.setattr("edgewarden.export.c.export.BOARDS", ())
    edgewarden.export_model("sleep", tmp_path, to="c", int8=True)
    records = read_runs(find_sources(data / "sleep" / run), Intake())[0].records
    # Powertrace reads Energest twice for a line, so its totals are not the sums of its intervals.
    readings = records.select(
        pl.col("device").cast(int),
        pl.col(STATES).cum_sum().over("device"),
        pl.lit(tick_hz),
        pl.sum_horizontal(pl.col(PACKET_COUNTERS).is_not_null()).alias("given"),
        pl.col(PACKET_COUNTERS).fill_null(0),
    )
    # One program for all the motes, which hands each reading to its mote's state.
    call = Call(
        "(ew_sleep_count(states + *input, input + 7, input[6]),"
        " ew_sleep_update(states + *input, input + 1))",
        '#include "ew_sleep.h"\nstatic ew_sleep_state states[256];',
        ("-I", tmp_path, tmp_path / "ew_sleep.c"),
        readings.to_numpy(order="c").astype(np.uint32),
    )
    verdicts = run_on_host(["cc"], call, np.dtype((np.uint16, (1,))))["label"]
    assert len(set(verdicts)) > 1
    for _, alone in records.with_columns(said=np.take(CLASSES, verdicts)).group_by("device"):
        labels = edgewarden.predict(tmp_path / "ew_sleep_int8.ewm", alone.drop("said"))["label"]
        assert labels.to_list() == alone["said"].to_list()
