"""A Prefect task for each step of the runbook. The work itself is in `stages`."""
