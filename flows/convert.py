"""`ingest db convert`: give a map the other rule for links."""

from common.errors import Refused
from db.journal import Repair
from flows.change import change_map
from flows.recovery import finish_open_work, finish_tree, take_over
from runtime.run import Run
from stages.intent import has_open_work
from stages.verify.problems import IN_CERTIFICATES
from tasks import upkeep
from tasks.preparing import open_map, prepare_storage


def convert(run: Run, link_looked_up: bool) -> None:
    prepare_storage(run)
    open_map(run)
    if has_open_work(run.journal):
        finish_open_work(run)
    if run.journal.state.link_looked_up != link_looked_up:
        finish_tree(run)
        _refuse_losses(run)
        take_over(run)
        change_map(run, Repair(link_looked_up=link_looked_up))
    run.record.outcome = f"The map has link_looked_up = {str(link_looked_up).lower()}."


def _refuse_losses(run: Run) -> None:
    """The new root follows from the stored certificates, so it would hide that some are lost."""
    certificates = upkeep.check_certificates(run, repair=False)
    found = upkeep.check_tree(run, upkeep.check_domains(run, certificates, repair=False))
    if lost := [each for each in found.problems.listed() if each["kind"] in IN_CERTIFICATES]:
        raise Refused(
            f"The map is not converted, since it has {lost[0]['description']}. {lost[0]['advice']}"
        )
