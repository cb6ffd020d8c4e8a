from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import blob_examples

from edgewarden.errors import InputError
from edgewarden.training.splits import Split, overlaps, split_by_group


@given(st.integers(3, 60), st.integers(0, 1000))
def test_every_row_lands_once_and_no_device_on_two_sides(devices, seed):
    examples = blob_examples(600, seed, devices)
    parts = split_by_group(examples, seed, "device").parts.values()
    assert sum(map(len, parts)) == len(examples)
    assert sum(len(set(part.groups)) for part in parts) == len(set(examples.groups))
    assert all(map(len, parts))


def test_the_papers_device_counts():
    examples = replace(blob_examples(1921), groups=np.arange(1921))
    sizes = [len(part) for part in split_by_group(examples, 42, "device").parts.values()]
    assert sizes == [1345, 288, 288]


def test_a_class_on_three_devices_reaches_every_part():
    examples = blob_examples(2000, devices=12)
    examples = examples.take((examples.y != 2) | (examples.groups < 3))
    assert all(p.class_counts().all() for p in split_by_group(examples, 0, "device").parts.values())


def test_the_overlap_check_sees_a_shared_device():
    examples = blob_examples(300, devices=3)
    first, second = (examples.take(examples.groups == group) for group in (0, 1))
    assert list(overlaps(Split(first, second, first, "")).values()) == [0, 1, 0]


def test_one_device_is_refused():
    with pytest.raises(InputError, match=r"has 1 device\."):
        split_by_group(blob_examples(devices=1), 0, "device")


def test_an_absent_class_is_named():
    examples = blob_examples()
    with pytest.raises(InputError, match="labelled jamming"):
        split_by_group(examples.take(examples.y != 1), 0, "device")
