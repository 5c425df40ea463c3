"""What all tasks share: their retries and their names."""

from typing import Any

from prefect import State
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext

from ctmap.text import printable
from runtime.prefect_watcher import note_task
from runtime.recorder import step_label
from runtime.retries import TryAgain


def _may_try_again(_task: object, _run: object, state: State[Any]) -> bool:
    return type(state.data) is TryAgain


def _may_start_over(_task: object, _run: object, state: State[Any]) -> bool:
    return isinstance(state.data, TryAgain)


def _label() -> str:
    context = TaskRunContext.get()
    assert context
    return printable(step_label(context.task.name, context.parameters.get("wave")))


ONCE: dict[str, Any] = {
    "cache_policy": NO_CACHE,
    "persist_result": False,
    "task_run_name": _label,
    "on_running": [note_task],
}
# The count is high, because a run gives up by itself once it makes no progress.
RETRIED: dict[str, Any] = ONCE | {
    "retries": 1000,
    "retry_delay_seconds": [0, 1, 2, 4, 8, 15],
    "retry_condition_fn": _may_try_again,
}
STARTED_OVER: dict[str, Any] = RETRIED | {"retry_condition_fn": _may_start_over}
