"""`ingest verify`: derive the map again from its certificates, compare, and repair on request."""

from prefect import flow

from db.journal import Repair
from db.keys import count_rows
from db.myisam import myisam_tables
from flows.change import change_map
from flows.recovery import finish_open_work, take_over
from flows.runbook import runbook
from runtime.run import Run, current_run
from stages.intent import has_open_work
from stages.verify.problems import Problems, Verdict
from tasks.preparing import open_map, prepare_storage
from tasks.upkeep import check_certificates, check_domains, check_sample, check_tree


@flow(name="ingest-verify", persist_result=False)
@runbook
def verify(sample: bool = False, repair: bool = False) -> Verdict:
    run, repaired = current_run(), Problems()
    prepare_storage(run)
    open_map(run)
    if repair and (myisam_tables(run.db) or has_open_work(run.journal)):
        finish_open_work(run)
    problems = _check(run, sample)
    if problems and repair:
        take_over(run)
        if "dangling_link" in change_map(run, Repair()).counts:
            run.note(
                "Links to certificates that are not stored were deleted. Unless a prune took "
                "those, they are lost from the map: `ingest run --force` brings them back."
            )
        before, problems = problems, _check(run, sample)
        for kind in before.counts.keys() - problems.counts.keys():
            repaired.add(kind, before.examples[kind], before.counts[kind])
    if problems:
        found = (f"{each['description']}: {each['count']:,}" for each in problems.listed())
        run.record.error = f"The map is not sound. Found {'; '.join(found)}."
    else:
        run.record.outcome = f"The {'sample' if sample else 'map'} is sound."
    return Verdict(problems, repaired)


def _check(run: Run, sample: bool) -> Problems:
    if sample:
        problems = check_sample(run)
    else:
        certificates = check_certificates(run, repair=False)
        problems = check_tree(run, check_domains(run, certificates, repair=False))
    unfinished = run.journal.state.unfinished
    problems.add("unfinished", [unfinished] if unfinished else [])
    problems.add("dirty", [], count_rows(run.db, "dirty"))
    return problems
