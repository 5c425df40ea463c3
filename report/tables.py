"""A report's words and tables, written once for the terminal, Markdown and HTML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

from common.text import count_text, duration_text, rate_text, size_text, time_text
from report import analysis
from report.analysis import StageTotal
from report.record import OVERHEAD, RunRecord

NOTHING = "-"
_ITEMS = {
    "parse": "the bundles' rows",
    "sightings": "new certificates of watched domains",
    "load": "certificates and links",
    "coalesce": "domains",
    "tree": "new nodes",
    "prune": "certificates",
    "tidy": "old nodes",
}


@dataclass(frozen=True)
class Table:
    """Cells are plain text, which each format escapes in its own way."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: Sequence[int] = (0,)  # the columns that hold words; the others hold figures
    note: str = ""


def share_text(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def status_text(record: RunRecord) -> str:
    if record.idle:
        return "nothing new"
    return "killed" if record.killed else record.status


def counts_text(record: RunRecord) -> str | None:
    """None for a run that has read no bundle."""
    if not (record.rows or record.unreadable_bundles or any(log.bundles for log in record.servers)):
        return None
    parts = [f"{record.ingested:,} ingested", f"{record.expired:,} expired"]
    parts.append(f"{record.rejected:,} rejected")
    others = ((record.warnings, "warning"), (record.unreadable_bundles, "unreadable bundle"))
    rest = "".join(f"; {count_text(count, noun)}" for count, noun in others if count)
    return f"{count_text(record.rows, 'row')}: {', '.join(parts)}{rest}"


def copied_text(record: RunRecord) -> str | None:
    """For a run that was told to stop after the copy."""
    if not any(log.status == "copied" for log in record.servers):
        return None
    size = sum(stage.bytes for stage in record.stages if stage.name == "copy")
    copied = f"Copied {size_text(size)} of bundles" if size else "The store had all the bundles"
    return f"{copied}. `ingest run` takes them into the map"


def pruned_text(record: RunRecord) -> str | None:
    counts = [stage.rows for stage in record.stages if stage.name == "prune"]
    if not counts:
        return None
    before = (
        f" before {time_text(record.as_of)}" if record.command == "prune" and record.as_of else ""
    )
    return f"{count_text(sum(counts), 'certificate')} that had expired{before}"


def result_sentences(record: RunRecord) -> list[str]:
    """What came of a run, for the terminal's last lines and for its state in Prefect."""
    has_read = record.rows or any(
        log.status not in ("unchanged", "skipped") for log in record.servers
    )
    pruned = pruned_text(record)
    sentences = (
        counts_text(record),
        copied_text(record),
        f"No client can find the certificate of {count_text(record.unfindable, 'row')} by its "
        "names. `ingest cert` says why"
        if record.unfindable
        else None,
        f"Watched domains have {count_text(record.sightings, 'new certificate')}"
        if record.sightings
        else None,
        record.outcome
        or (pruned and f"Deleted {pruned}")
        or ("No new bundles" if record.servers and not has_read else None),
        str(record.outage) if record.outage else None,
    )
    return [f"{sentence.removesuffix('.')}." for sentence in sentences if sentence]


def facts(record: RunRecord) -> list[tuple[str, str]]:
    limits = {
        "source read": record.limits.source_read,
        "array read": record.limits.array_read,
        "array write": record.limits.array_write,
    }
    measured = ", ".join(f"{name} {rate_text(speed)}" for name, speed in limits.items() if speed)
    growth = record.database_growth
    every = {
        "Command": record.command,
        "Status": status_text(record),
        "Result": record.outcome or copied_text(record),
        "Error": record.error,
        "Started": time_text(record.started),
        "Time": f"{duration_text(record.seconds)} on {count_text(record.cores, 'core')}",
        "As of": time_text(record.as_of) if record.as_of else None,
        "Read": counts_text(record),
        "Sightings": f"{record.sightings:,}" if record.sightings else None,
        "Loaded by": {"sql": "SQL", "import": "import", None: None}[record.load],
        "Deleted": None if record.outcome else pruned_text(record),
        "Outage": str(record.outage) if record.outage else None,
        "Disk limits": measured or "not measured",
        "Map growth": None if growth is None else size_text(growth),
        "Scratch peak": size_text(record.scratch_peak) if record.scratch_peak else None,
        "Root": record.root,
    }
    return [(name, text) for name, text in every.items() if text]


def run_tables(record: RunRecord) -> list[Table]:
    """The full report. Empty tables are left out."""
    totals = analysis.by_log_and_stage(record)
    tables = (_logs(record), _speeds(record, totals), _costs(totals), _remaining(record))
    return [table for table in (*_following(record), *tables) if table.rows]


def _following(record: RunRecord) -> list[Table]:
    if not (following := record.following):
        return []
    lags = [
        (
            log.name,
            _number(log.lag_entries) if log.lag_entries else "0",
            duration_text(log.lag_seconds(record.ended, record.started)),
            log.error or "",
        )
        for log in following.logs
    ]
    times = [(name, f"{each * 1000:,.0f} ms") for name, each in following.stage_seconds.items()]
    pace = f"{count_text(following.waves, 'wave')} so far. The latest ones took in "
    pace += f"{following.rows_per_second:,.1f} rows a second, and took "
    pace += f"{following.wave_seconds * 1000:,.0f} ms each."
    return [
        Table("Behind the logs", ("Log", "Entries", "Time", "Trouble"), lags, words=(0, 3)),
        Table("A wave's stages", ("Stage", "Mean time"), times, note=pace),
    ]


def stage_table(record: RunRecord) -> Table:
    """Each stage over all logs."""
    totals, columns = analysis.by_stage(record), ("Stage", "Time", "Items", *_SPEED_COLUMNS)
    rows = [
        (stage_text(t), duration_text(t.seconds), _number(t.rows), *_speed_cells(t)) for t in totals
    ]
    rows += [(*rest, NOTHING, *_NO_SPEED) for rest in _rest_of_the_time(record)]
    return Table("", columns, rows, (0, len(columns) - 1), _items_note(totals))


def list_table(records: Sequence[RunRecord]) -> Table:
    """Idle runs in a row share a line, which has the newest one's id."""
    rows = []
    for _, group in groupby(records, key=lambda run: run.idle or run.id):
        *earlier, run = group
        status = status_text(run) + (f" ({len(earlier) + 1:,} runs)" if earlier else "")
        rows.append((run.id, run.command, status, duration_text(run.seconds), _number(run.rows)))
    return Table("Runs", ("Run", "Command", "Status", "Time", "Rows"), rows, words=(0, 1, 2))


def comparison_tables(before: RunRecord, after: RunRecord) -> list[Table]:
    old, new = dict(facts(before)), dict(facts(after))
    both = [(name, old.get(name, NOTHING), new.get(name, NOTHING)) for name in old | new]
    roots = ""
    if before.root and after.root:
        roots = "The roots are the same." if before.root == after.root else "The roots differ."
    rows = []
    for change in analysis.compare(before, after):
        pair = (change.before, change.after)
        times = [duration_text(total.seconds) if total else NOTHING for total in pair]
        bounds = [_bound_text(total) if total else NOTHING for total in pair]
        rows.append((change.name, *times, _or_nothing(change.speedup, "{:.2f}x".format), *bounds))
    return [
        Table("Runs", ("", "A", "B"), [("Run", before.id, after.id), *both], (0, 1, 2), roots),
        Table(
            "Stages",
            ("Stage", "Time A", "Time B", "Speed B/A", "A bound by", "B bound by"),
            rows,
            words=(0, 4, 5),
            note="Speed is in items a second, else in bytes, so runs of different sizes compare.",
        ),
    ]


_SPEED_COLUMNS = ("Items/s", "Rate", "Disk", "Bound by")
_NO_SPEED = (NOTHING,) * len(_SPEED_COLUMNS)


def stage_text(total: StageTotal) -> str:
    return f"{total.name} (so far)" if total.running else total.name


def unbound_sentences(totals: Sequence[StageTotal]) -> list[str]:
    """What it means that nothing bound some of these stages."""
    meanings = {
        "too short": f"A stage under {analysis.SHORTEST} s is too short to judge.",
        "nothing": "Where nothing bound a stage, no resource was even half busy: the stage waited, "
        "as for MySQL's replies, a disk's seeks or a core that another program had.",
    }
    return [text for word, text in meanings.items() if word in map(_bound_text, totals)]


def _bound_text(total: StageTotal) -> str:
    if total.running or total.name in OVERHEAD:
        return NOTHING
    return total.bound or ("too short" if total.seconds < analysis.SHORTEST else "nothing")


def _items_note(totals: Sequence[StageTotal]) -> str:
    names = dict.fromkeys(total.name for total in totals if total.rows and total.name in _ITEMS)
    listed = "; ".join(f"{_ITEMS[name]} in {name}" for name in names)
    return listed and f"Items are {listed}."


def _rest_of_the_time(record: RunRecord) -> list[tuple[str, str]]:
    seconds = analysis.seconds_between_stages(record)
    return [("other", duration_text(seconds))] if seconds >= 0.1 else []


def _speed_cells(total: StageTotal) -> tuple[str, ...]:
    return (
        _number(total.rows_per_second),
        _or_nothing(total.bytes_per_second, rate_text),
        _or_nothing(total.disk_share, share_text),
        _bound_text(total),
    )


def _logs(record: RunRecord) -> Table:
    rows = [
        (
            log.name,
            log.status,
            _number(log.bundles),
            _size(log.bytes),
            *map(_number, (log.ingested, log.expired, log.rejected)),
        )
        for log in record.servers
    ]
    columns = ("Log", "Status", "Bundles", "Size", "Ingested", "Expired", "Rejected")
    return Table("Logs", columns, rows, words=(0, 1))


def _speeds(record: RunRecord, totals: Sequence[StageTotal]) -> Table:
    rows = [
        (log, stage_text(total), duration_text(total.seconds), *_speed_cells(total))
        for log, total in zip(log_cells(totals), totals, strict=True)
    ]
    rows += [("(run)", *rest, *_NO_SPEED) for rest in _rest_of_the_time(record)]
    disk = "Disk is the stage's traffic as a share of the busier disk's measured limit."
    if all(total.disk_share is None for total in totals):
        disk = "Disk is empty, since this run has no measured limit of a disk."
    note = " ".join([disk, *unbound_sentences(totals), "A dash stands for no figure."])
    columns = "Log", "Stage", "Time", *_SPEED_COLUMNS
    return Table("Speed", columns, rows, (0, 1, len(columns) - 1), note)


def _costs(totals: Sequence[StageTotal]) -> Table:
    totals = [total for total in totals if total.name not in OVERHEAD]
    rows = [
        (
            log,
            total.name,
            _number(total.rows),
            _size(total.bytes),
            duration_text(total.cpu_seconds),
            _or_nothing(total.mysql_cpu_seconds, duration_text),
            _size(total.peak_memory),
        )
        for log, total in zip(log_cells(totals), totals, strict=True)
    ]
    note = f"{_items_note(totals)} Memory is the peak of our largest process.".lstrip()
    columns = ("Log", "Stage", "Items", "Data", "Our CPU", "MySQL CPU", "Memory")
    return Table("Work", columns, rows, (0, 1), note)


def _remaining(record: RunRecord) -> Table:
    logs = analysis.project(record)
    if len(logs) > 1:
        times = [log.seconds for log in logs if log.seconds is not None]
        growths = [log.database_bytes for log in logs if log.database_bytes is not None]
        logs.append(
            analysis.Projection(
                "Total",
                sum(log.bundles for log in logs),
                sum(log.bytes for log in logs),
                sum(times) if times else None,
                sum(growths) if growths else None,
            )
        )
    rows = [
        (
            log.name,
            _number(log.bundles),
            _size(log.bytes),
            _or_nothing(log.database_bytes, size_text),
            _or_nothing(log.seconds, duration_text),
        )
        for log in logs
    ]
    note = "This run committed no bundles, so there is no pace to project from."
    if all(log.seconds is not None for log in record.remaining):
        note = "As a dry run would forecast it at the end of this run."
    elif any(log.seconds is not None for log in logs):
        expired = share_text(record.expired / max(1, record.rows))
        note = f"Projected at this run's pace ({expired} of rows expired). A larger map is slower."
    return Table("Remaining", ("Log", "Bundles", "Copies", "Map growth", "Time"), rows, note=note)


def log_cells(totals: Sequence[StageTotal]) -> list[str]:
    """A log is named in the first of its rows."""
    names = [total.server or "(run)" for total in totals]
    return ["" if at and name == names[at - 1] else name for at, name in enumerate(names)]


def _number(value: float | None) -> str:
    return f"{value:,.0f}" if value else NOTHING


def _size(size: int) -> str:
    return size_text(size) if size else NOTHING


def _or_nothing(value: float | None, text: Callable[[float], str]) -> str:
    return NOTHING if value is None else text(value)
