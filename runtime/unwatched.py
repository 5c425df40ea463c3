"""Running a flow's steps with no Prefect server, for benchmarks and for callers in Python.

Tasks keep their retries, since Prefect runs those in the client.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from prefect import settings
from prefect.context import FlowRunContext, SyncClientContext
from prefect.results import ResultStore
from prefect.task_runners import ThreadPoolTaskRunner


@contextmanager
def unwatched() -> Iterator[None]:
    """Inside a flow run it changes nothing."""
    with ExitStack() as stack:
        if not FlowRunContext.get():
            # Prefect's client wants an address. It never sends anything there.
            nowhere: dict[Any, object] = {
                settings.PREFECT_API_URL: "http://127.0.0.1:0/api",
                settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
            }
            with settings.temporary_settings(nowhere), patch.dict(os.environ, no_proxy="*"):
                client = stack.enter_context(SyncClientContext()).client
            quiet: dict[Any, object] = {
                settings.PREFECT_SERVER_EPHEMERAL_ENABLED: False,
                settings.PREFECT_LOGGING_TO_API_ENABLED: False,
                # With a key and no address, Prefect starts no server of its own for its events.
                settings.PREFECT_API_KEY: "none",
            }
            stack.enter_context(
                settings.temporary_settings(quiet, None, [settings.PREFECT_API_URL])
            )
            for name in ("prefect.task_runs", "prefect.flow_runs"):
                logger = logging.getLogger(name)
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
            runner = stack.enter_context(ThreadPoolTaskRunner[object]())
            context = FlowRunContext(client=client, task_runner=runner, result_store=ResultStore())
            stack.enter_context(context)
        yield
