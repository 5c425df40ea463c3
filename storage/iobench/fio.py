"""The same tests through fio. Files are named as /proc/PID/fd/N, so no name needs escaping."""

import json
from pathlib import Path
from typing import Any

from common.errors import IngestError
from storage import commands
from storage.iobench.result import SyncLatency
from storage.iobench.workload import PAGE, Workload


def is_installed() -> bool:
    return commands.installed("fio")


def speed(workload: Workload) -> float:
    mode = ("rand" if workload.pattern == "random" else "") + workload.operation
    options = [f"--rw={mode}", f"--bs={workload.block}", f"--direct={int(workload.direct)}"]
    options += ["--readonly"] if workload.operation == "read" else ["--end_fsync=1"]
    options += ["--time_based"] if workload.repeat else []
    if workload.pattern == "sequential":
        options.append("--file_service_type=sequential")
    for number, lane in enumerate(workload.lanes):
        options += [f"--name=stream{number}", f"--filename={':'.join(map(str, lane.files))}"]
        options += [f"--offset={lane.offset}", f"--size={lane.length * len(lane.files)}"]
    return float(_report(workload.seconds, options)[workload.operation]["bw_bytes"])


def sync_latency(file: Path, seconds: float) -> SyncLatency:
    options = ["--rw=write", f"--bs={PAGE}", "--fsync=1", "--time_based"]
    report = _report(seconds, [*options, "--name=fsync", f"--filename={file}"])
    percentiles = report["sync"]["lat_ns"].get("percentile")
    if not percentiles:
        raise IngestError("fio timed no fsync. Give it more --seconds.")
    return SyncLatency(median=percentiles["50.000000"] / 1e9, p99=percentiles["99.000000"] / 1e9)


def _report(seconds: float, options: list[str]) -> Any:
    common = ["--output-format=json", "--thread", "--group_reporting", "--ioengine=psync"]
    common += ["--allow_file_create=0", "--fallocate=none", "--norandommap", "--randrepeat=0"]
    runtime = f"--runtime={max(1, round(seconds * 1000))}ms"
    printed = commands.run(["fio", *common, runtime, *options]).stdout
    try:
        return json.loads(printed[printed.index("{") :])["jobs"][0]  # notes can precede it
    except (ValueError, LookupError):
        raise IngestError("fio printed no report. Use --method builtin.") from None
