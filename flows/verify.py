"""`ingest verify`: derive the map again from its certificates, compare, and repair on request."""

from collections.abc import Sequence
from pathlib import Path

from common.errors import Refused
from common.text import count_text
from db.intents import Repair
from db.myisam import myisam_tables
from flows.change import change_map
from flows.compact import compact_if_due
from flows.recovery import finish_open_work, take_over
from runtime.run import Run
from stages.intent import has_open_work
from stages.verify.full_check import Checked
from stages.verify.problems import IN_CERTIFICATES, LOSSES, NEED_BUNDLES, Problems, Verdict
from stages.verify.reading import Reread
from tasks import upkeep
from tasks.preparing import open_map


def verify(
    run: Run,
    sample: bool = False,
    repair: bool = False,
    bundles: bool = False,
    folders: Sequence[Path] = (),
    accept_loss: bool = False,
) -> Verdict:
    if sample and (bundles or folders):
        raise Refused("--sample reads no bundles. Give --sample or --bundles, not both.")
    if accept_loss and not repair:
        raise Refused("--accept-loss is a way to repair. Give --repair with it.")
    open_map(run)
    if repair and (myisam_tables(run.db) or has_open_work(run.journal)):
        finish_open_work(run)
    read = upkeep.reread_bundles(run, folders) if bundles or folders else None
    problems = upkeep.check_sample(run) if sample else upkeep.check_tables(run)
    verdict = Verdict(problems, Problems())
    # Nothing that is read from a damaged table can be trusted, least of all for a repair.
    if (problems and repair) if sample else not problems:
        found = _check(run, read)
        problems = _repair(run, found, read, accept_loss) if repair else found.problems
        verdict = Verdict(problems, found.problems.without(problems.counts))
    has_all_rows = read and read.is_whole and not problems
    if repair and has_all_rows and run.journal.state.wave_of_loss is not None:
        upkeep.set_wave_of_loss(run, None)
    if damaged := upkeep.check_heads(run, sample and not repair):
        if accept_loss:
            take_over(run)
            upkeep.begin_new_history(run)
        (verdict.repaired if accept_loss else problems).add_all([damaged])
    if problems:
        listed = (f"{each['description']}: {each['count']:,}" for each in problems.listed())
        run.record.error = f"The map is not sound. Found {'; '.join(listed)}."
    else:
        rows = f", and has every live row of {count_text(read.count, 'bundle')}" if read else ""
        run.record.outcome = f"The {'sample' if sample else 'map'} is sound{rows}."
        if run.is_writing:
            compact_if_due(run)
    return verdict


def _check(run: Run, read: Reread | None) -> Checked:
    certificates = upkeep.check_certificates(run, repair=False)
    found = upkeep.check_tree(run, upkeep.check_domains(run, certificates, repair=False))
    if read:
        found.problems.add_all([read.problems, upkeep.check_rows(run, read, found)])
    return found


def _repair(run: Run, found: Checked, read: Reread | None, accept_loss: bool) -> Problems:
    """Certificates come back first, which leaves the root alone. All else follows from them."""
    if found.problems.counts.keys() & IN_CERTIFICATES:
        take_over(run)
        upkeep.restore_certificates(run, found, read)
        found = _check(run, read)
    losses = set() if accept_loss else found.problems.counts.keys() & LOSSES
    if read and read.is_whole:  # all rows are in the map, so these signs have another cause
        losses -= {"gained_parent", "fewer_certificates" if read.is_everything else ""}
    if losses:
        run.note("The root stays as it is: the stored certificates are not all that the map had.")
        return found.problems
    # It comes first, since the steps below wipe out the signs of the loss.
    if found.problems.counts.keys() & (LOSSES - {"gained_parent"}) and not (read and read.is_whole):
        upkeep.set_wave_of_loss(run, run.journal.state.last_wave)
        run.note(
            "Which bundles have lost certificates is unknown, so the heads claim none of the "
            "present ones until `ingest run --force` or `ingest verify --bundles --repair`."
        )
    upkeep.correct_census(run, found)
    left = found.problems.without({"fewer_certificates"})
    if not left.without(NEED_BUNDLES):
        return left
    take_over(run)
    if "dangling_link" in change_map(run, Repair()).counts:
        run.note(
            "Links to certificates that are not stored were deleted. Unless a prune took "
            "those, they are lost from the map: `ingest run --force` brings them back."
        )
    return _check(run, read).problems
