"""An Optuna search, in this process alone or shared among workers through a database."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import optuna
from optuna.exceptions import ExperimentalWarning, UpdateFinishedTrialError
from optuna.pruners import BasePruner, NopPruner
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import FrozenTrial, Trial, TrialState

from edgewarden.errors import InputError
from edgewarden.progress import track
from edgewarden.training.tuning.storage import SharedStorage

Objective = Callable[[Trial], float]

_FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)


def search(
    objective: Objective,
    *,
    name: str,
    trials: int,
    fingerprint: str,
    seed: int,
    storage: str | None = None,
    sampler: Callable[[int], BaseSampler] = lambda seed: TPESampler(seed=seed),
    pruner: BasePruner | None = None,
    first: Mapping[str, Any] | None = None,
) -> list[FrozenTrial]:
    """Maximise `objective`, trying `first` first. Returns the trials that ran to their end.

    `trials` counts those of all workers, past and present; a trial under way is finished.
    `fingerprint` stands for everything that a score depends on, and must be the same for all.
    """
    if trials < 1:
        raise InputError(f"--tune must be at least 1, not {trials}.")

    def seeded(trial: Trial) -> float:
        # A seed a trial, so that workers and resumed searches draw no repeats.
        trial.study.sampler = sampler((seed + trial.number) % 2**32)
        return objective(trial)

    with _quiet_optuna(), ExitStack() as stack:
        shared = stack.enter_context(SharedStorage(storage).in_use()) if storage else None
        with shared.setup_lock() if shared else nullcontext():
            study = optuna.create_study(
                study_name=f"{shared.prefix}: {name}" if shared else name,
                storage=shared.storage if shared else None,
                direction="maximize",
                pruner=pruner or NopPruner(),
                load_if_exists=True,
            )
            _join(study, fingerprint)
            if first and not study.get_trials(False):
                study.enqueue_trial(dict(first))
        for wanted in track(range(1, trials + 1), f"Tuning {name}"):
            while len(study.get_trials(False, _FINISHED)) < wanted:
                _run_trial(study, seeded)
        completed = study.get_trials(states=[TrialState.COMPLETE])
    if not completed:
        raise InputError(f"No trial of {name} ran to its end. Raise --tune.")
    return completed


def _join(study: optuna.Study, fingerprint: str) -> None:
    if study.user_attrs.get("fingerprint", fingerprint) != fingerprint:
        raise InputError(
            f'The search "{study.study_name}" in --storage began with different data or options, '
            "so its scores cannot be compared with this worker's.\n"
            "Use the same data, seed and options, or start another search: "
            "end the URL with ?search=NAME."
        )
    study.set_user_attr("fingerprint", fingerprint)


def _run_trial(study: optuna.Study, objective: Objective) -> None:
    """A worker that was taken for dead finds its trial closed, and drops it."""
    try:
        study.optimize(objective, n_trials=1, catch=UpdateFinishedTrialError)
    except (ValueError, AssertionError, UnboundLocalError) as error:
        # When Optuna cannot record a trial's end, the last two hide the cause.
        cause = error if isinstance(error, ValueError) else error.__context__ or error
        if not str(cause).startswith("Cannot tell"):
            raise cause from None


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
