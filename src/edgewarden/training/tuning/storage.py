"""A PostgreSQL database that several workers share. No message from here holds its password."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

import sqlalchemy
from optuna.exceptions import StorageInternalError
from optuna.storages import RDBStorage, RetryHeartbeatStaleTrialCallback
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from edgewarden.errors import InputError
from edgewarden.extras import require

HEARTBEAT_S = 5
GRACE_S = 30  # this long without a heartbeat, and the worker is taken for dead
MAX_RETRIES = 3  # settings that kill every worker, as by filling its memory, are given up
CONNECT_TIMEOUT_S = 10
_LOCK_KEY = int.from_bytes(b"edgeward")
_DATABASE_ERRORS = (SQLAlchemyError, StorageInternalError)


class SharedStorage:
    """`?search=NAME` in the URL keeps unrelated searches apart in one database."""

    def __init__(self, url_text: str) -> None:
        require("postgres", "Sharing a search")
        url = _parse(url_text)
        self.prefix = " ".join(url.normalized_query.get("search", ["edgewarden"]))
        self.place = f"{url.host or ''}{f':{url.port}' if url.port else ''}/{url.database or ''}"
        self._passwords = [url.password, *url.normalized_query.get("password", [])]
        query = {"connect_timeout": str(CONNECT_TIMEOUT_S), **url.query}
        url = url.set(drivername="postgresql+psycopg", query=query)
        url = url.difference_update_query(["search"])
        # With the tables made under a lock, workers can start on an empty database all at once.
        with self._errors_explained():
            self._locks = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
            with self.setup_lock():
                self.storage = RDBStorage(
                    url.render_as_string(hide_password=False),
                    engine_kwargs={"pool_pre_ping": True},
                    heartbeat_interval=HEARTBEAT_S,
                    grace_period=GRACE_S,
                    heartbeat_stale_trial_callback=RetryHeartbeatStaleTrialCallback(MAX_RETRIES),
                )

    @contextmanager
    def setup_lock(self) -> Iterator[None]:
        """One worker at a time. The server takes the lock back from one that dies or hangs."""
        with self._locks.connect() as connection:
            limit = f"SET LOCAL idle_in_transaction_session_timeout = '{2 * GRACE_S}s'"
            connection.exec_driver_sql(limit)
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK_KEY})")
            yield

    @contextmanager
    def in_use(self) -> Iterator[Self]:
        try:
            with self._errors_explained():
                yield self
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
