"""Converting a map to the other rule for names: by `ingest db convert`, or before a change."""

from common.errors import Refused
from db.journal import Repair
from flows.change import change_map
from flows.recovery import finish_open_work, finish_tree, take_over
from runtime.run import Run
from stages.intent import has_open_work
from stages.map_settings import CONVERSION, conversion_is_due
from stages.verify.problems import GONE, LOSSES
from stages.verify.whole import has_other_writer
from tasks import upkeep
from tasks.preparing import open_map, prepare_storage


def convert(run: Run, link_looked_up: bool) -> None:
    prepare_storage(run)
    open_map(run)
    if has_open_work(run.journal):
        finish_open_work(run)
    state = run.journal.state
    if state.link_looked_up != link_looked_up or conversion_is_due(run.db, state, link_looked_up):
        _link_again(run, link_looked_up)
    run.journal.set_linking(link_looked_up, is_settled=True)
    run.record.outcome = f"The map has link_looked_up = {str(link_looked_up).lower()}."


def convert_if_due(run: Run) -> None:
    """For a map that an earlier release or F-PKI made. Open work must be finished."""
    if conversion_is_due(run.db, run.journal.state, run.settings.link_looked_up):
        run.note(f"The map is converted first: {CONVERSION}")
        _link_again(run, True)


def _link_again(run: Run, link_looked_up: bool) -> None:
    finish_tree(run)
    _refuse_losses(run)
    take_over(run)
    change_map(run, Repair(link_looked_up=link_looked_up))


def _refuse_losses(run: Run) -> None:
    """The new root follows from the stored certificates, so it would hide that some are lost."""
    certificates = upkeep.check_certificates(run, repair=False)
    found = upkeep.check_tree(run, upkeep.check_domains(run, certificates, repair=False))
    # F-PKI's ingest leaves chains that differ from their payloads, with nothing lost.
    kinds = GONE if has_other_writer(run.db, run.journal.state) else LOSSES
    if lost := [each for each in found.problems.listed() if each["kind"] in kinds]:
        raise Refused(
            f"The map is not converted, since it has {lost[0]['description']}. {lost[0]['advice']}"
        )
