"""What all tasks share: their retries and their names."""

from typing import Any, TypeVar, cast

from prefect import State
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext
from prefect.utilities.annotations import quote

from common.text import printable
from runtime.prefect.watcher import note_task
from runtime.recorder import step_label
from runtime.retries import PAUSES, TryAgain

T = TypeVar("T")


def _may_try_again(_task: object, _run: object, state: State[Any]) -> bool:
    return type(state.data) is TryAgain


def whole(value: T) -> T:
    """Keeps Prefect from walking through all of a wave's bundles at each task."""
    return cast(T, quote(value))


def _label(parameters: dict[str, Any]) -> str:
    context = TaskRunContext.get()
    assert context
    return printable(step_label(context.task.name, parameters.get("wave")))


ONCE: dict[str, Any] = {
    "cache_policy": NO_CACHE,
    "persist_result": False,
    "task_run_name": _label,
    "on_running": [note_task],
}
# The count is high, because a run gives up by itself once it makes no progress.
RETRIED: dict[str, Any] = ONCE | {
    "retries": 1000,
    "retry_delay_seconds": PAUSES,
    "retry_condition_fn": _may_try_again,
}
