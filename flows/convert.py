"""Converting a map to the other rule for names: by `ingest db convert`, or before a change."""

from common.errors import IngestError, Refused
from db.intents import Repair
from flows.change import change_map
from flows.compact import compact_if_due
from flows.recovery import finish_open_work, finish_tree, take_over
from runtime.run import Run
from stages.intent import has_open_work
from stages.map_settings import CONVERSION, conversion_is_due
from stages.verify.full_check import has_other_writer
from stages.verify.problems import GONE, LOSSES
from tasks import upkeep
from tasks.preparing import open_map


def convert(run: Run, link_looked_up: bool) -> None:
    open_map(run)
    if has_open_work(run.journal):
        finish_open_work(run)
    state = run.journal.state
    differs = state.link_looked_up != link_looked_up
    is_due = differs or conversion_is_due(run.db, state, link_looked_up)
    if is_due and (loss := _link_again(run, link_looked_up)):
        raise Refused(loss)
    run.journal.set_linking(link_looked_up, is_settled=True)
    compact_if_due(run)
    run.record.outcome = f"The map has link_looked_up = {str(link_looked_up).lower()}."


def convert_if_due(run: Run, may_wait: bool = False) -> None:
    """For a map that an earlier release or F-PKI made. Open work must be finished.

    With `may_wait`, a map that has lost certificates is left as it is: the run may bring them back.
    """
    if conversion_is_due(run.db, run.journal.state, run.settings.link_looked_up):
        run.note(f"The map is converted first: {CONVERSION}")
        if (loss := _link_again(run, True)) and not may_wait:
            raise IngestError(loss)


def _link_again(run: Run, link_looked_up: bool) -> str | None:
    """Gives the reason, if it does not."""
    finish_tree(run)
    if loss := _find_loss(run):
        return f"The map is not converted, since it has {loss['description']}. {loss['advice']}"
    take_over(run)
    change_map(run, Repair(link_looked_up=link_looked_up))
    return None


def _find_loss(run: Run) -> dict[str, object] | None:
    """The new root follows from the stored certificates, so it would hide that some are lost."""
    certificates = upkeep.check_certificates(run, repair=False)
    found = upkeep.check_tree(run, upkeep.check_domains(run, certificates, repair=False))
    # F-PKI's ingest leaves chains that differ from their payloads, with nothing lost.
    kinds = GONE if has_other_writer(run.db, run.journal.state) else LOSSES
    return next((each for each in found.problems.listed() if each["kind"] in kinds), None)
