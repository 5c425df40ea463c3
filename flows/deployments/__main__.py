"""The process of a run that `ingest serve` starts: `python -P -m flows.deployments RUN_ID`.

Prefect's own entry would look for the flow in the current folder, and run whatever code the
deployment on the server names. This one runs only our flows.
"""

import sys
from uuid import UUID

from prefect import get_client
from prefect.engine import handle_engine_signals
from prefect.flow_engine import run_flow

from flows.deployments.serving import DEPLOYED

if __name__ == "__main__":
    client = get_client(sync_client=True)
    flow_run = client.read_flow_run(UUID(sys.argv[1]))
    flows = {flow.name: flow for flow in DEPLOYED.values()}
    with handle_engine_signals(flow_run.id):
        run_flow(flows[client.read_flow(flow_run.flow_id).name], flow_run, return_type="state")
