"""A PostgreSQL database that several workers share. No message from here holds its password."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import sqlalchemy
from optuna import Trial
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from edgewarden.errors import InputError

HEARTBEAT_S = 5
GRACE_S = 30  # this long without a heartbeat, and the worker is taken for dead
MAX_RETRIES = 3  # settings that kill every worker, as by filling its memory, are given up
CONNECT_TIMEOUT_S = 10
_LOCK_KEY = int.from_bytes(b"edgeward")
_DATABASE_ERRORS = (SQLAlchemyError, StorageInternalError)


class Database:
    """`?search=NAME` in the URL keeps unrelated searches apart in one database."""

    def __init__(self, url_text: str) -> None:
        url = _parse(url_text)
        self.prefix = " ".join(url.normalized_query.get("search", ["edgewarden"]))
        self.place = f"{url.host or ''}{f':{url.port}' if url.port else ''}/{url.database or ''}"
        self._passwords = [url.password, *url.normalized_query.get("password", [])]
        query = {"connect_timeout": str(CONNECT_TIMEOUT_S), **url.query}
        url = url.set(drivername="postgresql+psycopg", query=query)
        url = url.difference_update_query(["search"])
        # With the tables made in turn, workers can start on an empty database all at once.
        with self._errors_explained():
            self._locks = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
            with self.turn():
                self.storage = RDBStorage(
                    url.render_as_string(hide_password=False),
                    engine_kwargs={"pool_pre_ping": True},
                    heartbeat_interval=HEARTBEAT_S,
                    grace_period=GRACE_S,
                    heartbeat_stale_trial_callback=RetryHeartbeatStaleTrialCallback(MAX_RETRIES),
                )

    @contextmanager
    def turn(self) -> Iterator[None]:
        """One worker at a time. The server takes the turn back from one that dies or hangs."""
        with self._locks.connect() as connection:
            limit = f"SET LOCAL idle_in_transaction_session_timeout = '{2 * GRACE_S}s'"
            connection.exec_driver_sql(limit)
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK_KEY})")
            yield

    @contextmanager
    def heartbeat(self, trial: Trial) -> Iterator[None]:
        """Shows that this trial is in live hands. The first beat comes before the block."""
        study_id = self.storage.get_study_id_from_name(trial.study.study_name)
        trial_id = self.storage.get_trial_id_from_study_id_trial_number(study_id, trial.number)
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(HEARTBEAT_S):
                with suppress(*_DATABASE_ERRORS):  # the server may be back for the next
                    self.storage.record_heartbeat(trial_id)

        self.storage.record_heartbeat(trial_id)
        thread = threading.Thread(target=beat)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        try:
            with self._errors_explained():
                yield
        finally:
            self.storage.engine.dispose()

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except _DATABASE_ERRORS as error:
            cause = error.__cause__ if isinstance(error, StorageInternalError) else error
            reason = str(cause.orig if isinstance(cause, DBAPIError) else cause)
            for password in filter(None, self._passwords):
                reason = reason.replace(password, "***")
            raise InputError(
                f"Cannot use the database {self.place}: {reason.strip().splitlines()[0]}\n"
                "Check the server and --storage, then run this again. Finished trials are kept."
            ) from None


def _parse(text: str) -> sqlalchemy.URL:
    """A URL that is wrong is never quoted, as there is no telling where its password lies."""
    with suppress(ArgumentError, ValueError):
        url = sqlalchemy.make_url(text.strip())
        # After a bare @ in a password, the rest of it would be taken for the host.
        if url.drivername.partition("+")[0] in ("postgresql", "postgres") and text.count("@") < 2:
            return url
    raise InputError(
        "--storage is not a PostgreSQL URL. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "with any @ in the password as %40."
    )
