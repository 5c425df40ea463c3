"""Faults at the product's writes: every statement that changes the database.

A test names a point as "STAGE: STATEMENT", or by either half:

    "load"                               any write of that stage, as the report names it
    "after parse"                        any write between that stage and the next
    "DELETE FROM root"                   a statement that begins with these words, in any stage
    "load: LOAD DATA * domain_certs"     both; a * stands for any text

A sweep names nothing. `steps_seen` finds every line of the product that leads to a write.
"""

import re
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path
from unittest import mock

from pymysql import OperationalError

from db.connection import Database
from runtime.recorder import Recorder

_CHECKOUT = Path(__file__).parents[2]
_NOT_PRODUCT = (str(_CHECKOUT / "tests"), sys.prefix)
# Values, and the random end of a staging table's name.
_VARYING = re.compile(r"X?'[^']*('|$)|_[0-9a-f]{16}\b")
_ROLLED_BACK = {"INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD"}
_CHANGE_NOTHING = {"FLUSH", "SET", "UNLOCK", "USE"}


class Killed(BaseException):
    """Stands for kill -9: no later write of that command lands."""


def lost_connection():
    return OperationalError(2013, "Lost connection to MySQL server during query")


def _place(sql, stage):
    """As "STATEMENT | STAGE | CALLERS". The callers only tell equal statements apart."""
    frame, callers = sys._getframe(), []
    while frame:
        file = frame.f_code.co_filename
        if file.startswith(str(_CHECKOUT)) and not file.startswith(_NOT_PRODUCT):
            callers.append(f"{frame.f_globals['__name__']}:{frame.f_lineno}")
        frame = frame.f_back
    words = re.findall(r"\b[A-Za-z_]+\b", _VARYING.sub("", str(sql)[:160]))
    return f"{' '.join(words[:8])} | {stage} | {' '.join(callers)}"


def is_at(point, place):
    statement, stage, _ = place.split(" | ")
    wanted_stage, _, words = ("*", "", point) if point[0].isupper() else point.partition(": ")
    return fnmatchcase(stage, wanted_stage) and fnmatchcase(f"{statement} ", f"{words or '*'} *")


class Fault:
    """Strikes at one step, before its statement is sent or after it has landed.

    A step is a place and its turn. With an `action`, that happens before the statement, and the
    command goes on.
    """

    def __init__(self, step=None, after=False, error=Killed, action=None):
        self.step, self.after, self._action = step, after, action
        self._error = None if action else error
        self.steps, self.fired, self._seen = [], False, Counter()
        self.lasting = set()  # the steps whose effect in InnoDB outlasts a kill
        self._stage = "before any"

    def chosen_steps(self):
        """Each place's first turn. A place that repeats, as for each shard, adds its middle one."""
        turns = dict(self.steps)
        return [(place, turn) for place, turn in self.steps if turn in (1, turns[place] // 2 + 1)]

    @contextmanager
    def armed(self):
        timed = Recorder.timed

        @contextmanager
        def named(run, name, *rest):
            with timed(run, name, *rest) as meter:
                if name != "copy":  # it runs beside the parse, and writes no row
                    self._stage = name
                try:
                    yield meter
                finally:
                    if self._stage == name:
                        self._stage = f"after {name}"

        def wrap(original):
            return lambda db, sql, *rest: self._write(original, db, sql, rest)

        with (
            mock.patch.object(Recorder, "timed", named),
            mock.patch.multiple(Database, write=wrap(Database.write), send=wrap(Database.send)),
        ):
            yield self

    def _write(self, original, db, sql, rest):
        if self.fired and self._error is Killed:
            raise Killed
        text = str(sql)
        has_written, db.has_written = getattr(db, "has_written", False), text != "COMMIT"
        if text == "COMMIT" and not has_written:
            return original(db, sql)
        place = _place(text, self._stage)
        self._seen[place] += 1
        self.steps.append(step := (place, self._seen[place]))
        if not self._is_due(step):
            result = original(db, sql, *rest)
            self._note_if_lasting(db, step, result)
            return result
        if self._action:
            self.fired = True
            self._action()
            return original(db, sql, *rest)
        if self.after:
            original(db, sql, *rest)
        self.fired = True
        db.close()
        raise self._error()

    def _note_if_lasting(self, db, step, changed):
        verb = step[0].split()[0]
        if verb in _ROLLED_BACK:
            db.has_changed_rows = bool(changed) or getattr(db, "has_changed_rows", False)
        elif verb not in _CHANGE_NOTHING:
            if verb != "COMMIT" or getattr(db, "has_changed_rows", False):
                self.lasting.add(step)
            db.has_changed_rows = False

    def _is_due(self, step):
        return step == self.step and not self.fired


class FaultIn(Fault):
    """Strikes at the nth write at this point."""

    def __init__(self, point, nth=1, **options):
        assert "." not in point, f"{point} is a module. Name a stage, a statement or both."
        super().__init__(point, **options)
        self._left = nth

    def _is_due(self, step):
        if not is_at(self.step, step[0]):
            return False
        self._left -= 1
        return self._left == 0


class FaultsInTurn(Fault):
    """Strikes at the next write at each of these points. Those not reached stay in `points`."""

    def __init__(self, *points, error=lost_connection, **options):
        super().__init__(error=error, **options)
        self.points = list(points)

    def _is_due(self, step):
        return self.points and is_at(self.points[0], step[0]) and self.points.pop(0)


def steps_seen(command):
    with Fault().armed() as seen:
        command()
    return seen


def steps_of(command):
    return steps_seen(command).chosen_steps()


def killed(fault, command):
    with fault.armed(), suppress(Killed):
        command()
    assert fault.fired, fault.step
