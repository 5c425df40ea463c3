"""Faults at the product's write steps: every statement that changes the database."""

import re
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from unittest import mock

from pymysql import OperationalError

from db.connection import Database


class Killed(BaseException):
    """Stands for kill -9: no later write of that command lands."""


def lost_connection():
    return OperationalError(2013, "Lost connection to MySQL server during query")


def _place(sql):
    """A statement's first words, and the lines of the stages and flows that led to it."""
    frame, lines = sys._getframe(), []
    while frame:
        module = frame.f_globals["__name__"]
        if module.startswith(("stages.", "tasks.", "flows.", "runtime.")):
            lines.append(f"{module}:{frame.f_lineno}")
        frame = frame.f_back
    return " ".join([*re.findall(r"[A-Za-z_]+", str(sql)[:80])[:3], *lines])


class Fault:
    """Strikes at one step, before its statement is sent or after it has landed.

    With an `action`, that happens before the statement, and the command goes on.
    """

    def __init__(self, step=None, after=False, error=Killed, action=None):
        self.step, self.after, self._action = step, after, action
        self._error = None if action else error
        self.steps, self.fired, self._seen = [], False, Counter()

    @contextmanager
    def armed(self):
        def wrap(original):
            return lambda db, sql, *rest: self._write(original, db, sql, rest)

        with mock.patch.multiple(Database, write=wrap(Database.write), send=wrap(Database.send)):
            yield self

    def _write(self, original, db, sql, rest):
        if self.fired and self._error is Killed:
            raise Killed
        has_written, db.has_written = getattr(db, "has_written", False), str(sql) != "COMMIT"
        if str(sql) == "COMMIT" and not has_written:
            return original(db, sql)
        place = _place(sql)
        self._seen[place] += 1
        self.steps.append((place, self._seen[place]))
        if self.fired or not self._is_due():
            return original(db, sql, *rest)
        if self._action:
            self.fired = True
            self._action()
            return original(db, sql, *rest)
        if self.after:
            original(db, sql, *rest)
        self.fired = True
        db.close()
        raise self._error()

    def _is_due(self):
        return self.steps[-1] == self.step


class FaultIn(Fault):
    """Strikes at the nth write whose place holds this text."""

    def __init__(self, text, nth=1, **options):
        super().__init__(**options)
        self._text, self._nth = text, nth

    def _is_due(self):
        return sum(self._text in place for place, _ in self.steps) == self._nth


def steps_of(command):
    """Each place that writes. One that repeats, as for each shard, also gives its middle turn."""
    with Fault().armed() as counter:
        command()
    turns = dict(counter.steps)
    return [(place, turn) for place, turn in counter.steps if turn in (1, turns[place] // 2 + 1)]


def killed(fault, command):
    with fault.armed(), suppress(Killed):
        command()
    assert fault.fired, fault.step
