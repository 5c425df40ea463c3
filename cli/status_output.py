"""What `ingest status` prints."""

from typing import Any

from cli.output import out, print_table
from common.text import count_text, duration_text, printable, size_text
from ctmap.logs import ranges_text

GONE = "not in the source"
_RANGES_SHOWN = 5
_LOG_COLUMNS = {
    "Log": "name",
    "Bundles>": "bundles",
    "Rows>": "rows",
    "Expired>": "expired",
    "Rejected>": "rejected",
    "Unreadable>": "unreadable_bundles",
    "Unbroken from 0>": "covered",
}


def print_status(found: dict[str, Any]) -> None:
    if "tables" in found:
        _print_map(found)
        _print_logs([*found["servers"], *found["new_servers"]])
        out.print()
    if (following := found.get("following")) and following["logs"]:
        lags = (
            (log["name"], log["lag_entries"], duration_text(log["lag_seconds"]), log["error"])
            for log in following["logs"]
        )
        print_table(("Following", "Entries behind>", "Time behind>", "Trouble"), lags)
        out.print()
    for line in _lines(found):
        out.print(printable(line))
    for problem in found["problems"]:
        out.print(f"Problem: {printable(problem['text'])}", style="bold red")
    if found["healthy"]:
        out.print("No problems.", style="bold green")


def run_text(run: dict[str, Any]) -> str:
    text = f"`ingest {run['command']}` at {run['ended']} (run {run['id']})"
    if run["error"]:
        return f"{text}: {run['error']}"
    return f"{text}: {count_text(run['rows'], 'row')} in {duration_text(run['seconds'])}"


def _print_map(found: dict[str, Any]) -> None:
    size = size_text(found["bytes"])
    out.print(printable(f"Map: {found['database']} ({found['engine']}, {size})"))
    out.print(f"Root: {found['root'] or 'none'}\n")
    print_table(
        ("Table", "Rows>"),
        (
            (name, f"{'' if table['exact'] else 'about '}{table['rows']:,}")
            for name, table in found["tables"].items()
        ),
    )


def _print_logs(logs: list[dict[str, Any]]) -> None:
    if not logs:
        return
    out.print()
    print_table(
        (*_LOG_COLUMNS, "Missing"),
        (
            (*(log[key] for key in _LOG_COLUMNS.values()), ranges_text(log["gaps"], _RANGES_SHOWN))
            for log in logs
        ),
    )
    if any(len(log["gaps"]) > _RANGES_SHOWN for log in logs):
        out.print("--json lists every missing range.")
    if any(log["in_source"] is not None for log in logs):
        out.print()
        print_table(
            ("Log", "Behind the source", "Not fetched>", "Proved>", "Against the head"),
            ((log["name"], _lag(log), *_proofs(log["proofs"])) for log in logs),
        )


def _proofs(proofs: dict[str, Any] | None) -> tuple[object, ...]:
    if not proofs:
        return "-", "-", "-"
    head = proofs["head"]
    named = f"{head['size']:,} entries, root {head['root'][:16]}, signed {head['time']}"
    return proofs["behind"], proofs["proved"], named


def _lag(log: dict[str, Any]) -> str:
    if not (lag := log["lag"]):
        return GONE
    if not lag["bundles"]:
        return "up to date"
    since = f", since {lag['since']}" if lag["since"] else ""
    return f"{count_text(lag['bundles'], 'bundle')} with {count_text(lag['entries'], 'row')}{since}"


def _lines(found: dict[str, Any]) -> list[str]:
    success, change, failure = (found[f"last_{name}"] for name in ("success", "change", "failure"))
    server, running = found["map_server"], found.get("running")
    lines = [f"Last success: {run_text(success) if success else 'none'}"]
    if following := found.get("following"):
        waves, rate = count_text(following["waves"], "wave"), following["rows_per_second"]
        every = f"Every {duration_text(following['period'])} it looks for more."
        lines = [f"Following: {waves} so far, and lately {rate:,.1f} rows a second. {every}"]
    elif change and change != success:
        lines.append(f"Last new bundles: {run_text(change)}")
    lines.append(f"Last failure: {run_text(failure) if failure else 'none'}")
    state = f"{server['unit']} is {server['state']}" if server else "no map_server_unit is set"
    lines.append(f"Map server: {state}")
    lines += (
        f"Responder: {each['url']} gives a valid proof for {each['name']}"
        for each in found.get("responders", ())
        if not each["error"]
    )
    if running:
        lines.append(f"Running: {running}")
    lines += (
        f"Running: `ingest {run['command']}` (run {run['id']}, since {run['started']})"
        for run in found["active_runs"]
        if run["id"] not in (running or "")
    )
    if "tables" not in found:
        return lines
    lines += (disk["text"] for disk in found["disks"])
    if found["update_under_way"]:
        lines.append("An update of the map server's own is under way, or was cut short.")
    elif not (running or found["unfinished"]) and found["tables"]["dirty"]["rows"]:
        lines.append("Unfinished: the domains in `dirty` wait for `ingest smt`.")
    if found["stopped_unit"]:
        lines.append(f"{found['stopped_unit']} was stopped by ct-ingest and not started again.")
    if found["source_error"]:
        lines.append(f"The lag is unknown. {found['source_error']}")
    return lines
