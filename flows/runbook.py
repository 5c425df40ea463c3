"""What every flow on the map does around its own steps."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

from prefect import State, task

from runtime.database import explained
from runtime.flow_run import reported
from runtime.run import current_run
from tasks.policy import STARTED_OVER
from tasks.preparing import wind_up

P = ParamSpec("P")


def runbook(steps: Callable[P, object]) -> Callable[P, State[Any]]:
    """Stands under `@flow`. The steps start over when need be, and the run ends in a state."""

    @wraps(steps)
    def flow_body(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
        return reported(current_run(), lambda: carry_out(lambda: steps(*args, **kwargs)))

    return flow_body


def carry_out(steps: Callable[[], object]) -> None:
    run = current_run()
    try:
        with explained(settings=run.settings):
            _attempt(steps)
    except BaseException as error:
        run.end(error)
        raise
    run.end()


# A task and not the flow's own retries, which need a Prefect server that answers.
@task(name="runbook", **STARTED_OVER)
def _attempt(steps: Callable[[], object]) -> None:
    run = current_run()
    with run.step():
        run.result = steps()
    wind_up(run)
