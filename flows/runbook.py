"""What every flow on the map does around its own steps."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from itertools import chain, repeat
from typing import Any, ParamSpec

from prefect import State

from runtime.database import explained
from runtime.prefect.flow_run import reported
from runtime.retries import PAUSES, TryAgain
from runtime.run import Run, current_run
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
            _until_done(run, steps)
    except BaseException as error:
        run.end(error)
        raise
    run.end()


def _until_done(run: Run, steps: Callable[[], object]) -> None:
    """A flow's own retries need a server, and a task around the steps hides them in the graph."""
    for pause in chain(PAUSES, repeat(PAUSES[-1])):
        with suppress(TryAgain):  # the run gives up by itself once it makes no progress
            with run.step():
                run.result = steps()
            wind_up(run)
            return
        time.sleep(pause)
