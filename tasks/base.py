"""The `@task` decorator. It leaves Prefect unimported until a flow run needs it."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from runtime.prefect.client import in_flow_run
from stages import retries

P = ParamSpec("P")
T = TypeVar("T")


def task(
    name: str, label: Callable[..., str] | None = None
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """In a flow run, a call is a Prefect task run. Otherwise it is a plain call.

    Both have the same retries. `label` takes the call's arguments and names the task run.
    """

    def decorate(step: Callable[P, T]) -> Callable[P, T]:
        @wraps(step)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            if not in_flow_run.get():
                return retries.repeat_step(lambda: step(*args, **kwargs))
            from runtime.prefect.task_run import run_task

            return run_task(name, label and label(*args, **kwargs), step, args, kwargs)

        return call

    return decorate
