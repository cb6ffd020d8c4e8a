"""Shared searches, against a real PostgreSQL server."""

import multiprocessing
import os
import time
import traceback
from contextlib import contextmanager

import optuna
import psycopg
import pytest
from optuna.trial import TrialState
from samples import uneven_split
from servers import free_port

from edgewarden.errors import InputError
from edgewarden.training.fitting import fit
from edgewarden.training.options import TrainOptions
from edgewarden.training.tuning import storage
from edgewarden.training.tuning.search import search

pytestmark = pytest.mark.filterwarnings(
    "ignore::optuna.exceptions.ExperimentalWarning", "ignore:Heartbeat of storage"
)


@pytest.fixture
def url(postgres):
    """An empty database."""
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as admin:
        admin.execute("DROP DATABASE IF EXISTS searches WITH (FORCE)")
        admin.execute("CREATE DATABASE searches")
    return f"{postgres}/searches"


@pytest.fixture(scope="module")
def workers():
    """Starts processes that have the libraries loaded already."""
    context = multiprocessing.get_context("fork")
    started = []

    def start(target):
        started.append(context.Process(target=target))
        started[-1].start()
        return started[-1]

    yield start
    for process in started:
        process.kill()


def parabola(trial):
    return -(trial.suggest_float("x", -1, 1) ** 2)


def run(url, trials, objective=parabola, **more):
    return search(objective, name="x", trials=trials, fingerprint="a", seed=1, storage=url, **more)


@contextmanager
def stored(url):
    database = storage.SharedStorage(url)
    with database.in_use():
        yield optuna.load_study(study_name="edgewarden: x", storage=database.storage)


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    raise TimeoutError


def test_a_search_needs_no_server_and_tries_the_given_settings_first():
    trials = run(None, 25, first={"x": 0.9})
    assert (len(trials), trials[0].params) == (25, {"x": 0.9})
    assert max(trial.value for trial in trials) > -0.01


def test_a_resumed_search_runs_only_the_rest_and_ends_as_an_unbroken_one(url):
    run(url, 5)
    ran = []
    resumed = run(url, 13, lambda trial: ran.append(trial.number) or parabola(trial))
    assert ran == list(range(5, 13))
    assert [trial.params for trial in resumed] == [trial.params for trial in run(None, 13)]


def test_workers_that_start_together_share_the_trials(url, workers, tmp_path):
    def with_the_others(trial):
        (tmp_path / str(os.getpid())).touch()
        wait_until(lambda: len(list(tmp_path.iterdir())) == 3)
        return parabola(trial)

    def work():
        assert len(run(url, 9, with_the_others)) >= 9

    processes = [workers(work) for _ in range(3)]
    wait_until(lambda: not any(process.is_alive() for process in processes))
    assert [process.exitcode for process in processes] == [0, 0, 0]
    with stored(url) as study:
        trials = study.trials
    assert len(trials) == len({trial.params["x"] for trial in trials})
    assert 9 <= len(trials) <= 9 + 2  # the two other workers finish what they have begun


def test_a_killed_workers_trial_is_retried_and_a_slow_workers_is_not(
    url, workers, tmp_path, monkeypatch
):
    monkeypatch.setattr(storage, "HEARTBEAT_S", 1)
    monkeypatch.setattr(storage, "GRACE_S", 4)

    def slow(trial):
        parabola(trial)
        (tmp_path / str(trial.number)).touch()
        wait_until((tmp_path / "retried").exists)
        return 0.0

    workers(lambda: run(url, 2, slow))
    wait_until((tmp_path / "0").exists)
    doomed = workers(lambda: run(url, 2, slow))
    wait_until((tmp_path / "1").exists)
    doomed.kill()
    time.sleep(storage.GRACE_S + 1)
    run(url, 1)
    (tmp_path / "retried").touch()
    with stored(url) as study:
        wait_until(lambda: study.trials[0].state.is_finished())
        patient, killed, retried = study.trials
    assert (patient.state, retried.state) == (TrialState.COMPLETE, TrialState.COMPLETE)
    assert (killed.state, killed.params) == (TrialState.FAIL, retried.params)


def test_a_trial_whose_worker_died_before_its_first_heartbeat_holds_nobody_up(url):
    run(url, 1)
    with stored(url) as study:
        study.ask()
    assert [trial.number for trial in run(url, 2)] == [0, 2]


@pytest.mark.parametrize("afterwards", [parabola, lambda trial: 0.0])
def test_a_worker_that_was_taken_for_dead_goes_on_to_another_trial(url, afterwards):
    def closed_under_it(trial):
        if trial.number == 0:
            with stored(url) as study:
                study.tell(0, state=TrialState.FAIL)
        return afterwards(trial)

    assert [trial.number for trial in run(url, 1, closed_under_it)] == [1]


def test_a_worker_with_different_data_is_refused_unless_it_names_another_search(url):
    options = TrainOptions(arch="tree", tune=2, storage=url)
    fitted = fit(uneven_split(), options)
    assert fit(uneven_split(), options).training == fitted.training
    assert "s3cr" not in str(fitted.training)
    with pytest.raises(InputError, match="different data"):
        fit(uneven_split(seed=1), options)
    other = TrainOptions(arch="tree", tune=1, storage=f"{url}?search=other")
    assert fit(uneven_split(seed=1), other).training["trials"] == 1


def test_losing_the_database_in_a_trial_is_an_error_in_words(url, postgres):
    def cut_off(trial):
        with psycopg.connect(f"{postgres}/postgres", autocommit=True) as admin:
            admin.execute("DROP DATABASE searches WITH (FORCE)")
        return parabola(trial)

    with pytest.raises(InputError, match=r"Cannot use the database 127\.0\.0\.1:\d+/searches"):
        run(url, 1, cut_off)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ("postgresql://tuner:hunter2@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgres://tuner@127.0.0.1:{port}/postgres?password=hunter2", "authentication failed"),
        ("postgresql://tuner:hunter2@127.0.0.1:{closed}/postgres", "refused"),
        ("postgresql://tuner:x@hunter2@127.0.0.1:{port}/postgres", "%40"),
        ("postgresql://tuner:hunter2/postgres", "not a PostgreSQL URL"),
        ("mysql://tuner:hunter2@127.0.0.1:{closed}/postgres", "not a PostgreSQL URL"),
        ("user=tuner password=hunter2", "not a PostgreSQL URL"),
    ],
)
def test_no_message_holds_the_password(postgres, capfd, form, cause):
    with pytest.raises(InputError, match=cause) as caught:
        run(form.format(port=postgres.rpartition(":")[2], closed=free_port()), 1)
    assert "hunter2" not in "".join(
        [*traceback.format_exception(caught.value), *capfd.readouterr()]
    )
