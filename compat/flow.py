"""The flow behind the released `launch`, which takes any work."""

from prefect import flow

from compat.session import launched_work
from flows.runbook import runbook


@flow(name="ingest-work", persist_result=False)
@runbook
def any_work() -> object:
    return launched_work.get()()
