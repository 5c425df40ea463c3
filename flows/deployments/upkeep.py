"""The deployments that look after the map and the disks."""

from typing import Any

from prefect import State
from prefect.states import Completed, Failed

import flows.prune
import flows.verify
from flows.deployments.serving import (
    deployed,
    form_settings,
    served,
    watching,
)
from flows.settings import load_settings
from report.formats import markdown
from runtime.prefect.flow_run import state_of
from storage.scrub import scrub as scrub_storage


@deployed("prune", "prune")
def prune(as_of: str = "", yes: bool = False) -> State[Any]:
    """Take expired certificates out of the map.

    Args:
        as_of: Delete what expired before this time, such as 2025-01-31 or 2025-01-31T12:00:00Z.
            Empty: as configured, else now.
        yes: Go on even if the time lies in the future, or none is set and most would go.
    """
    with served("prune", form_settings(as_of), wait=True) as run:
        return state_of(run, run.run(flows.prune.prune, yes))


@deployed("verify", "verify")
def verify(sample: bool = False, repair: bool = False, bundles: bool = False) -> State[Any]:
    """Check certificates, links, payloads, the tree and the root. The run fails on damage.

    Args:
        sample: Check a few thousand random rows only.
        repair: Rebuild all that follows from the certificates.
        bundles: Also check that the rows of the bundles in the store or source are in the map.
    """
    with served("verify", load_settings(), writes=repair, wait=True) as run:
        return state_of(run, run.run(flows.verify.verify, sample, repair, bundles))


@deployed("scrub", "scrub")
def scrub(recopy: bool = False, repair: bool = False) -> State[Any]:
    """Check the array's redundancy, and every copied bundle against its checksum.

    Args:
        recopy: Copy damaged bundles again from the source.
        repair: Have md rewrite mirrors or parity that differ.
    """
    settings = load_settings()
    with watching() as watcher:
        result = scrub_storage(
            settings.storage,
            store=settings.store,
            source=settings.source,
            recopy=recopy,
            repair=repair,
            say=watcher.say,
        )
        for line in result.lines:
            watcher.say(line)
        watcher.page.show_markdown(
            "scrub", markdown.paragraphs(result.lines), "What the scrub found"
        )
    return (Completed if result.ok else Failed)(message=" ".join(result.lines[:2]))
