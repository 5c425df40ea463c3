"""Requests that wait together share their queries."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_KEYS = 256
# A query that takes longer probably waits for the disk, so the next one starts beside it.
_SECONDS_ALONE = 0.01


class _Batch(Generic[T]):
    def __init__(self) -> None:
        self.keys: set[bytes] = set()
        self.waiters: list[asyncio.Future[T]] = []


class Batcher(Generic[T]):
    """Collects keys while a query runs, and gives all who asked the result of the next one."""

    def __init__(self, query: Callable[[set[bytes]], Awaitable[T]], at_once: int) -> None:
        self._query, self._at_once = query, at_once
        self._loop = asyncio.get_running_loop()
        self._waiting: list[_Batch[T]] = []
        self._running: set[asyncio.Task[None]] = set()
        self._timer: asyncio.Handle | None = None

    def fetch(self, keys: Iterable[bytes]) -> "asyncio.Future[T]":
        if not self._waiting or len(self._waiting[-1].keys) >= _MOST_KEYS:
            self._waiting.append(_Batch())
            self._plan()
        batch, waiter = self._waiting[-1], self._loop.create_future()
        batch.keys.update(keys)
        batch.waiters.append(waiter)
        return waiter

    def _plan(self) -> None:
        if self._timer or not self._waiting or len(self._running) >= self._at_once:
            return
        if self._running:
            self._timer = self._loop.call_later(_SECONDS_ALONE, self._start)
        else:
            self._timer = self._loop.call_soon(self._start)

    def _start(self) -> None:
        self._timer = None
        task = self._loop.create_task(self._run(self._waiting.pop(0)))
        self._running.add(task)
        task.add_done_callback(self._ended)
        self._plan()

    def _ended(self, task: "asyncio.Task[None]") -> None:
        self._running.discard(task)
        if self._timer and not self._running:
            self._timer.cancel()
            self._timer = None
        self._plan()

    async def _run(self, batch: _Batch[T]) -> None:
        if all(waiter.done() for waiter in batch.waiters):  # their clients have gone
            return
        try:
            result = await self._query(batch.keys)
        except Exception as error:
            for waiter in batch.waiters:
                if not waiter.done():
                    waiter.set_exception(error)
        else:
            for waiter in batch.waiters:
                if not waiter.done():
                    waiter.set_result(result)
