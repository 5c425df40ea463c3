"""The functions of `flows.run`, `flows.maintenance` and `flows.launch`, which take a session."""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from inspect import unwrap
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import runtime.prefect.launch
import stages.reset
from compat.state import read_state
from compat.watching import RunWithTaskHook
from db.myisam import myisam_tables
from report.progress import Watcher
from report.record import RunRecord
from runtime.request import Request
from runtime.settings import Settings
from stages.verify.problems import Verdict as Verdict

T = TypeVar("T")
launched_work: ContextVar[Callable[[], object]] = ContextVar("launched_work")


class Session:
    """Entering takes the lock and checks the server. `run` then does the command's work."""

    def __init__(
        self,
        command: str,
        settings: Settings,
        watcher: Watcher,
        *,
        creates: bool = False,
        writes: bool = True,
        wait: bool = False,
        folders: Sequence[Path] = (),
    ) -> None:
        self.inner = RunWithTaskHook(
            command, settings, watcher, creates=creates, writes=writes, wait=wait
        )
        self.inner.folders = folders
        self.settings, self.creates = settings, creates

    def __enter__(self) -> "Session":
        self.inner.__enter__()
        try:
            self.inner.open()
        except BaseException as error:
            self.inner.__exit__(type(error), error, None)
            raise
        return self

    def __exit__(self, *error: Any) -> None:
        self.inner.__exit__(*error)

    def run(self, work: Callable[["Session"], T]) -> T:
        from flows.runbook import carry_out
        from runtime.prefect.unwatched import unwatched

        self.record.status = "running"  # a session can run several pieces of work
        with unwatched():
            carry_out(lambda: work(self))
        return cast(T, self.inner.result)

    @property
    def record(self) -> RunRecord:
        return self.inner.record

    @property
    def watcher(self) -> Watcher:
        return self.inner.watcher

    @property
    def context(self) -> SimpleNamespace:
        run = self.inner
        return SimpleNamespace(
            db=run.db,
            target=run.workspace.workers.target,
            state=read_state(run.db),
            scratch=run.workspace.scratch,
            myisam=bool(myisam_tables(run.db)),
            record=run.record,
            watcher=run.watcher,
            note=run.note,
        )


def run_logs(session: Session, request: Request) -> None:
    session.inner.take(request)
    _steps("flows.ingest:ingest")


def coalesce_dirty(session: Session) -> None:
    _steps("flows.upkeep:coalesce_dirty")


def finish_tree(session: Session) -> None:
    _steps("flows.upkeep:smt")


def prune(session: Session) -> None:
    _steps("flows.upkeep:prune")


def verify_map(session: Session, sample: bool = False, repair: bool = False) -> Verdict:
    return cast(Verdict, _steps("flows.verify:verify", sample, repair))


def reset(session: Session, engine: str | None) -> None:
    unit = session.settings.map_server_unit
    stages.reset.reset(session.inner.journal, engine, unit, session.watcher.say)


def launch(session: Session, title: str, work: Callable[[Session], T]) -> T:
    launched_work.set(lambda: work(session))
    with session.inner as run:
        runtime.prefect.launch.launch(run, title, "compat.flow:any_work")
    return cast(T, run.result)


def run_in(session: Session, watcher: Any, work: Callable[[Session], object]) -> Any:
    from runtime.prefect.flow_run import state_of

    watcher.page.record = session.record
    session.run(work)
    return state_of(session.inner)


def _steps(flow: str, *arguments: object) -> object:
    from runtime.prefect.unwatched import unwatched

    with unwatched():
        return unwrap(resolve_name(flow).fn)(*arguments)
