import re
from dataclasses import replace

import numpy as np
import pytest
from made_up_models import examples

from edgewarden.budget import BudgetFitter, parse_size
from edgewarden.errors import InputError
from edgewarden.export import export_model
from edgewarden.models.quantized import Quantized
from edgewarden.training.fitting import assemble
from edgewarden.training.options import TrainOptions
from edgewarden.training.splits import split_by_group

SPLIT = split_by_group(examples(1500, noise=0.02), 0, "device")


def search(size, split=SPLIT, **choices):
    options = TrainOptions(epochs=3, **choices)
    fitter = BudgetFitter(size, options)
    return fitter(split, options), fitter


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("2KB", 2048),
        ("2 kb", 2048),
        ("1.5KiB", 1536),
        ("2k", 2048),
        ("900", 900),
        ("1,800 B", 1800),
    ],
)
def test_sizes_as_people_write_them(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-2KB", "2 GB", "1,5KB", "nan", "small"])
def test_what_is_not_a_size_is_refused(text):
    with pytest.raises(InputError, match="is not a size"):
        parse_size(text)


def test_the_winner_is_the_best_that_fits_and_its_binary_does(tmp_path, program):
    program("avr-gcc")
    fitted, fitter = search(2048)
    fitting = [one for one in fitter.tried if one.flash_bytes <= 2048]
    assert fitter.best.macro_f1 == max(one.macro_f1 for one in fitting) > 0.8
    assert len(fitting) < len(fitter.tried)
    assert {one.fit.strategy for one in fitting} == {"direct", "hard", "soft"}
    assert {"logistic", "mlp:8", "mlp:8,4", "tree"} <= {one.fit.arch for one in fitting}
    soft = [one.fit.training for one in fitting if one.fit.strategy == "soft"]
    assert len({one["alpha"] for one in soft}) == len({one["temperature"] for one in soft}) == 3
    footprints = export_model(assemble("lorawan", fitted, SPLIT, 0), tmp_path, to="c").footprints
    assert max(one.flash_bytes for one in footprints) <= fitted.training["flash_bytes"] <= 2048


@pytest.mark.parametrize("arch", [None, "mlp:8", "tree"])
def test_an_impossible_budget_names_the_smallest_that_works(arch):
    with pytest.raises(InputError, match="No model fits 100 bytes") as refusal:
        search(100, arch=arch, strategy="direct")
    least = parse_size(re.search(r"--budget (\w+)", str(refusal.value))[1])
    assert search(least, arch=arch, strategy="direct")[0].training["flash_bytes"] == least
    with pytest.raises(InputError, match="No model fits"):
        search(least - 1, arch=arch, strategy="direct")


def test_what_the_user_fixed_is_not_searched_and_any_teacher_will_do():
    fitted, fitter = search(1600, arch="mlp:4", strategy="soft", alpha=0.3, teacher="knn")
    assert {(one.fit.arch, one.fit.training["alpha"]) for one in fitter.tried} == {("mlp:4", 0.3)}
    assert (fitted.strategy, fitted.training["teacher"]) == ("soft", "knn")
    assert isinstance(fitted.predictor, Quantized)


def test_a_forest_is_cut_to_size():
    fitted, _ = search(3000, arch="forest", strategy="direct")
    assert 2000 < fitted.training["flash_bytes"] <= 3000


def test_the_test_part_plays_no_role():
    spoiled = replace(SPLIT, test=replace(SPLIT.test, x=SPLIT.test.x * np.nan))
    one, other = (search(1600, split, arch="mlp:2")[1] for split in (SPLIT, spoiled))
    assert [c.macro_f1 for c in one.tried] == [c.macro_f1 for c in other.tried]


def test_a_student_with_no_c_form_is_refused_before_any_work():
    with pytest.raises(InputError, match="--teacher svm"):
        BudgetFitter(4096, TrainOptions(arch="svm"))
