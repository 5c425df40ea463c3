"""The payloads of popular names. One is read at a time, and all clients share its JSON."""

import asyncio
from collections import OrderedDict
from weakref import WeakValueDictionary

from ctmap._native import payload_fields
from db.async_pool import AsyncPool
from db.responding import Served, Unprovable, proof_rows

_OVERHEAD = 500


class Fields:
    """A payload's part of a reply. It counts as used for as long as a reply refers to it."""

    def __init__(self, json: bytes) -> None:
        self.json = json


class LargePayloads:
    def __init__(self, pool: AsyncPool, largest: int, capacity: int) -> None:
        self._pool, self._largest, self._capacity = pool, largest, capacity
        self._cached: OrderedDict[bytes, Fields] = OrderedDict()
        self._size = 0
        self._turn = asyncio.Lock()
        self._reading: dict[tuple[Served, bytes], asyncio.Task[Fields | None]] = {}

    async def fields(self, served: Served, domain: bytes, value: bytes) -> Fields | None:
        """None if no stored payload of the domain has this value."""
        if found := self._cached.get(value):
            self._cached.move_to_end(value)
            return found
        if not (task := self._reading.get((served, value))):
            task = self._reading[served, value] = asyncio.create_task(
                self._read(served, domain, value)
            )
            task.add_done_callback(lambda _: self._forget(served, value))
        return await asyncio.shield(task)

    def _forget(self, served: Served, value: bytes) -> None:
        task = self._reading.pop((served, value))
        if not task.cancelled():
            task.exception()  # or asyncio logs it when all its clients have gone

    async def _read(self, served: Served, domain: bytes, value: bytes) -> Fields | None:
        async with self._turn:
            if found := self._cached.get(value):
                return found
            rows = await self._pool.query(proof_rows(served, (), [domain], self._largest), 4)
            if not (json := await asyncio.to_thread(payload_fields, rows, value)):
                return None
            self._make_room(len(json) + _OVERHEAD)
            self._cached[value] = found = Fields(json)
            self._size += len(json) + _OVERHEAD
            return found

    def _make_room(self, size: int) -> None:
        """Fields that a reply still uses stay in memory, so they stay in the count."""
        for value in list(self._cached) if self._size + size > self._capacity else ():
            its_size = len(self._cached[value].json) + _OVERHEAD
            survivor = WeakValueDictionary({value: self._cached.pop(value)})
            self._cached.update(survivor)
            self._size -= 0 if survivor else its_size
            if self._size + size <= self._capacity * 7 // 8:
                break
        if self._size + size > self._capacity:
            raise Unprovable("too many large answers are under way")
