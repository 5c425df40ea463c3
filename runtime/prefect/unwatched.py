"""Running a flow's steps with no Prefect server, where none is set up or served.

Tasks keep their retries, since Prefect runs those in the client.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any
from unittest.mock import patch

from prefect import settings
from prefect.context import FlowRunContext, SettingsContext, SyncClientContext, get_settings_context
from prefect.filesystems import LocalFileSystem
from prefect.results import ResultStore
from prefect.task_runners import ThreadPoolTaskRunner

from runtime.prefect.client import NOWHERE


@contextmanager
def unwatched() -> Iterator[None]:
    """Inside a flow run it changes nothing."""
    with ExitStack() as stack:
        if not FlowRunContext.get():
            with _settings(for_client=True).model_copy(), patch.dict(os.environ, no_proxy="*"):
                clients = SyncClientContext()
            stack.enter_context(_settings(for_client=False).model_copy())
            for name in ("prefect.task_runs", "prefect.flow_runs"):
                logger = logging.getLogger(name)
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
            context = FlowRunContext(
                client=stack.enter_context(clients).client,
                task_runner=stack.enter_context(ThreadPoolTaskRunner[object]()),
                # No result is stored, but without a place for them Prefect would ask a server.
                result_store=ResultStore(result_storage=LocalFileSystem()),
            )
            stack.enter_context(context)
        yield


@cache
def _settings(for_client: bool) -> SettingsContext:
    changes: dict[Any, object] = {
        settings.PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED: False,
        settings.PREFECT_LOGGING_TO_API_ENABLED: False,
        # With a key and no address, Prefect starts no server of its own for its events.
        settings.PREFECT_API_KEY: "none",
    }
    if for_client:
        changes[settings.PREFECT_API_URL] = NOWHERE
    with settings.temporary_settings(
        changes, None, () if for_client else [settings.PREFECT_API_URL]
    ):
        return get_settings_context()
