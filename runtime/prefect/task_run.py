"""A step as a Prefect task run."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.states import Cancelled, Failed
from prefect.utilities.annotations import quote
from pydantic import BaseModel

from common.text import printable
from db.intents import Wave
from runtime.recorder import step_label
from stages import retries

T = TypeVar("T")

_ENDLESS = 1_000_000  # `retries.Failures` decides when a run gives up


def run_task(
    name: str,
    label: str | None,
    step: Callable[..., T],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> T:
    """Without a `label`, the task run is named after the task and its wave."""
    errors: list[BaseException] = []

    @wraps(step)
    def body(*args: object, **kwargs: object) -> object:
        try:
            return step(*args, **kwargs)
        except KeyboardInterrupt as interrupt:  # Prefect would show the task as crashed
            errors.append(interrupt)
            return Cancelled(message="Stopped.")
        except Exception as error:
            if retries.repeats_step(error) or not (words := retries.in_words(error)):
                raise
            errors.append(error)  # Prefect would show its class and its traceback
            return Failed(message=words)

    wave = next((each for each in args if isinstance(each, Wave)), None)
    task: Any = Task(
        body,
        name=name,
        task_run_name=lambda: printable(label or step_label(name, wave)),
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=_ENDLESS,
        retry_condition_fn=lambda _task, _run, state: retries.repeats_step(state.data),
    )
    # Prefect searches each argument for results of other tasks, and a wave lists all its bundles.
    quoted = [quote(each) if isinstance(each, BaseModel) else each for each in args]
    state = task(*quoted, **kwargs, return_state=True)
    if errors:
        raise errors[0]
    return cast(T, state.result())
