"""Queries from an event loop. PyMySQL logs in, and the native core reads the rows."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pymysql import OperationalError
from pymysql.constants import COMMAND, CR
from pymysql.err import raise_mysql_exception

from ctmap._native import ResultSet
from db.connection import Database

_HEADER, _FAILURE = 4, 0xFF
_RECEIVED_AT_ONCE = 1 << 16
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class AsyncPool:
    """Up to `size` connections, which open when they are needed."""

    def __init__(self, connect: Callable[[], Database], size: int, patience: float) -> None:
        self._connect, self._patience = connect, patience
        self._turns = asyncio.Semaphore(size)
        self._idle: list[_Link] = []

    async def query(self, sql: str, columns: int) -> ResultSet:
        """Raises MySQLError, also after `patience` seconds without the whole result."""
        async with self._turns:
            while self._idle and self._idle[-1].is_closed:
                self._idle.pop()
            link = self._idle.pop() if self._idle else _Link(await asyncio.to_thread(self._connect))
            try:
                return await link.query(sql, columns, self._patience)
            except asyncio.CancelledError:
                link.close()  # the rest of its result would be taken for the next one
                raise
            finally:
                self._idle.append(link)


class _Link:
    """It watches its socket also while it is idle, and so notices when MySQL has gone."""

    def __init__(self, db: Database) -> None:
        self._db, self._socket, self._loop = db, db.socket, asyncio.get_running_loop()
        self._descriptor: int = self._socket.fileno()
        self._done: asyncio.Future[ResultSet] | None = None
        self.is_closed = False
        self._socket.setblocking(False)
        self._loop.add_reader(self._descriptor, self._receive)

    async def query(self, sql: str, columns: int, patience: float) -> ResultSet:
        self._done, self._result = self._loop.create_future(), ResultSet(columns)
        # The rows follow the number of columns, a packet for each, and one that ends those.
        self._before_rows, self._unread = columns + 2, b""
        body = bytes([COMMAND.COM_QUERY]) + sql.encode()
        self._unsent, self._waits_to_send = len(body).to_bytes(_HEADER, "little") + body, False
        timer = self._loop.call_later(patience, self.close, f"no result within {patience:.0f} s")
        try:
            self._send()
            return await self._done
        finally:
            timer.cancel()
            self._done = None
            del self._result

    def close(self, reason: str = "the connection has ended") -> None:
        if not self.is_closed:
            self.is_closed = True
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._db.close()
        self._fail(OperationalError(CR.CR_SERVER_LOST, f"Lost connection to MySQL: {reason}"))

    def _fail(self, error: Exception) -> None:
        if self._done and not self._done.done():
            self._done.set_exception(error)

    def _send(self) -> None:
        try:
            with suppress(*_NOT_READY):
                self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except OSError:
            return self.close()
        if self._unsent:
            self._loop.add_writer(self._descriptor, self._send)
        elif self._waits_to_send:
            self._loop.remove_writer(self._descriptor)
        self._waits_to_send = bool(self._unsent)
        return None

    def _receive(self) -> None:
        try:
            data = self._socket.recv(_RECEIVED_AT_ONCE)  # more than TLS decrypts at once
        except _NOT_READY:
            return
        except OSError:
            data = b""
        if not data or not self._done or self._done.done():
            self.close()
            return
        try:
            rows = self._skip_to_rows(data) if self._before_rows else data
            if last := self._result.feed(rows):
                _check(last)
                self._done.set_result(self._result)
        except Exception as error:
            self._fail(error)
            self.close()

    def _skip_to_rows(self, data: bytes) -> bytes:
        data, at = self._unread + data, 0
        while self._before_rows:
            end = at + _HEADER + int.from_bytes(data[at : at + 3], "little")
            if end > len(data):
                self._unread = data[at:]
                return b""
            _check(data[at + _HEADER : end])
            at, self._before_rows = end, self._before_rows - 1
        return data[at:]


def _check(packet: Any) -> None:
    if packet[0] == _FAILURE:
        raise_mysql_exception(packet)
