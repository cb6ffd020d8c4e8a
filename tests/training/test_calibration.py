from itertools import repeat

from edgewarden.training.calibration import calibrate

RAISED = {1: None, 2: 4, 3: 2, 4: 1}  # the first never stops, so it must be cut short


def false_alarms(threshold):
    return repeat(None) if RAISED[threshold] is None else repeat(None, RAISED[threshold])


def test_the_most_sensitive_threshold_within_the_allowance_is_chosen():
    assert calibrate(list(RAISED), false_alarms, 3.5) == (3, 2)
    assert calibrate(list(RAISED), false_alarms, 4) == (2, 4)


def test_where_none_keeps_to_it_the_last_comes_with_its_whole_count():
    assert calibrate([1, 2], false_alarms, 0.5) == (2, 4)
