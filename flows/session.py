"""A session: how a command, a deployment or a Python program carries out flows on a map."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from health.monitor import Courier, after_run
from runtime.database import explained
from runtime.prefect.served import chosen_server
from runtime.run import Run
from stages.retries import repeat_flow
from tasks.preparing import wind_up

P = ParamSpec("P")
T = TypeVar("T")


class Session(Run):
    """Use it in a `with` block. The first flow takes the map's lock, and the block's end frees it.

    A flow is a function whose first argument is the session. `record` says what happened.
    """

    def run(self, flow: Callable[Concatenate[Self, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call `flow(self, ...)`, and call it again from its top if need be. Gives its result."""

        def attempt() -> T:
            with self.step():
                result = flow(self, *args, **kwargs)
            if self.has_opened:
                wind_up(self)
            return result

        self.record.status = "running"  # an earlier flow of this session has ended the record
        try:
            with explained(settings=self.settings):
                result = repeat_flow(attempt)
        except BaseException as error:
            self.end(error)
            raise
        self.end()
        return result

    def launch(self, title: str, flow: Callable[..., T], **parameters: Any) -> T:
        """`run`, shown as a flow run if there is a Prefect server. Prefect stores `parameters`.

        It starts no server, which would take longer than all the rest of the start-up.
        """
        with self.timed("start-up"):
            server = chosen_server(self.settings.data_folder, self.watcher.warn)
        if not server:
            return self.run(flow, **parameters)
        from runtime.prefect.flow_run import run_flow

        return run_flow(server, self, title, parameters, lambda: self.run(flow, **parameters))

    def tell_sightings(self) -> None:
        """For a run of many waves, after each: it returns at once. The session's end tells too."""
        self._courier.tell_soon(self.record.sightings)

    @cached_property
    def _courier(self) -> Courier:
        return Courier(self.settings, lambda text: self.watcher.warn(text))

    def report_health(self) -> None:
        self._courier.end(self.writes and self.has_opened and self.record.status != "interrupted")
        after_run(self.settings, self.record, self.watcher.warn)
