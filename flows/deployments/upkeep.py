"""The deployments that look after the map and the disks."""

from collections.abc import Callable
from typing import Any

from prefect import State
from prefect.states import Completed, Failed

from flows import maintenance
from flows.deployments.serving import (
    deployed,
    form_settings,
    run_in,
    watching,
)
from report import markdown
from runtime.places import check_storage
from runtime.session import Session
from runtime.settings import Settings, load_settings
from storage.scrub import scrub as scrub_storage


@deployed("prune", "prune")
def prune(as_of: str = "") -> State[Any]:
    """Delete expired certificates and their descendants, then coalesce and update the tree.

    Args:
        as_of: Delete what expired before this time. Empty: as configured, else now.
    """
    return _maintain("prune", form_settings(as_of), maintenance.prune, writes=True)


@deployed("verify", "verify")
def verify(sample: bool = False, repair: bool = False) -> State[Any]:
    """Check certificates, links, payloads, the tree and the root. The run fails on damage.

    Args:
        sample: Check a few thousand random rows only.
        repair: Rebuild all that follows from the certificates.
    """

    def work(session: Session) -> maintenance.Verdict:
        return maintenance.verify_map(session, sample, repair)

    return _maintain("verify", load_settings(), work, writes=repair)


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


def _maintain(
    command: str, settings: Settings, work: Callable[[Session], object], writes: bool
) -> State[Any]:
    with watching() as watcher:
        check_storage(settings, watcher)
        with Session(command, settings, watcher, writes=writes, wait=True) as session:
            return run_in(session, watcher, work)
