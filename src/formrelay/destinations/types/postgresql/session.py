"""Runs each attempt as a transaction, on a connection that is kept between runs of the queue."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import psycopg

from formrelay.base.errors import Conflict, Unavailable
from formrelay.destinations.interface import Inventory, Message, Session, Target
from formrelay.destinations.retries import Result
from formrelay.destinations.settings import PasswordSecrets
from formrelay.destinations.types.postgresql import failures
from formrelay.destinations.types.postgresql.catalog import Catalog, TableTarget
from formrelay.destinations.types.postgresql.connection import Connection, connect, within
from formrelay.destinations.types.postgresql.failures import Failure, NotOurs
from formrelay.destinations.types.postgresql.settings import TableSettings
from formrelay.destinations.types.postgresql.writing import Writer

_T = TypeVar("_T")
_Message = Message[TableSettings, PasswordSecrets]

_DELIVERED = Result("delivered")
_PATIENCE_SECONDS = 5  # for signing in while an owner waits for something that can do without it


class _Refused(Exception):
    """The database refused a row, and not the tables' set-up."""

    def __init__(self, error: psycopg.Error) -> None:
        self.result = failures.refusal(error)


class _SignedIn:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.catalog = Catalog(connection)

    def close(self) -> None:
        self.connection.pgconn.finish()

    async def transaction(
        self, target: TableTarget, work: Callable[[Writer], Awaitable[_T]], thorough: bool = False, commit: bool = True
    ) -> _T:
        """After a failure other than `_Refused`, the connection must be closed."""
        await self.connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")  # to see what came before the lock
        writer = await self.catalog.open(target, thorough=thorough)
        try:
            result = await work(writer)
            await self.connection.execute("COMMIT" if commit else "ROLLBACK")
        except psycopg.Error as error:
            if not failures.concerns_one_submission(error):
                raise
            await self.connection.rollback()
            raise _Refused(error) from None
        return result


class TableSession(Session[TableSettings, PasswordSecrets]):
    async def send(self, messages: Sequence[_Message]) -> list[Result]:
        first = messages[0]
        assert first.origin
        target = Target(first.destination_id, first.settings, first.secrets, first.origin)
        results: list[Result] = []
        most = len(messages)
        try:
            if first.test:
                await self._look(target, Writer.check_rights, target.settings.timeout, commit=False)
                return [_DELIVERED]
            while batch := messages[len(results) : len(results) + most]:
                try:
                    results += [_DELIVERED] * await self._write(target, batch)
                    most *= 2
                except _Refused as refused:  # halve the batch until the one that is at fault is alone
                    results += [refused.result] if len(batch) == 1 else []
                    most = max(1, len(batch) // 2)
        except (*Failure, _Refused) as error:
            failed = error.result if isinstance(error, _Refused) else failures.outage(error, target.settings.timeout)
            results += [failed] * (len(messages) - len(results))
        return results

    async def check_receiver(self, target: TableTarget) -> None:
        try:
            await self._look(target, Writer.check_rights, _PATIENCE_SECONDS, commit=False)
        except NotOurs as error:
            raise Conflict(str(error)) from None
        except (*Failure, _Refused):
            pass  # deliveries wait for the database, and they and a test say why

    async def take_inventory(self, target: TableTarget, confirmed: int, *, dry_run: bool) -> Inventory:
        work = partial(Writer.inventory, confirmed=confirmed)
        try:
            return await self._look(target, work, _PATIENCE_SECONDS, commit=not dry_run)
        except Failure as error:
            timed_out = isinstance(error, TimeoutError)
            reason = "It took too long." if timed_out else failures.outage(error, target.settings.timeout).error
            raise Unavailable(f"The tables could not be checked. {reason}") from None

    async def _look(
        self, target: TableTarget, work: Callable[[Writer], Awaitable[_T]], patience: float, *, commit: bool
    ) -> _T:
        """A transaction on a new connection, which also shows whether signing in still works."""
        signed_in = await self._sign_in(target, min(patience, target.settings.timeout))
        try:
            transaction = signed_in.transaction(target, work, True, commit)
            return await within(target.settings.timeout, signed_in.connection, transaction)
        finally:
            signed_in.close()

    async def _sign_in(self, target: TableTarget, seconds: float) -> _SignedIn:
        async with asyncio.timeout(seconds):
            return _SignedIn(await connect(self.resources.network.dialer, target.settings, target.secrets))

    async def _write(self, target: TableTarget, messages: Sequence[_Message]) -> int:
        """Write in one transaction as many messages as are sure to fit the timeout, and return how many."""
        kept, timeout = self.resources.network.kept, target.settings.timeout
        key: Any = target.destination_id, target.settings.url, target.settings.ca, target.secrets
        work = partial(Writer.write, messages=messages, seconds=timeout / 4)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + timeout

        async def write_on(signed_in: _SignedIn) -> int:
            try:
                count = await within(deadline - loop.time(), signed_in.connection, signed_in.transaction(target, work))
            except _Refused:
                kept.put(key, signed_in)
                raise
            except BaseException:
                signed_in.close()
                raise
            kept.put(key, signed_in)
            return count

        if isinstance(earlier := kept.take(key), _SignedIn):
            try:
                return await write_on(earlier)
            except psycopg.Error:
                pass  # the database may have been restarted, or a column dropped, since that connection was last used
        return await write_on(await self._sign_in(target, deadline - loop.time()))
