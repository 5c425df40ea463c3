"""`ingest fetch` against certspotter with 16 jobs, on logs on loopback. See docs/performance.md.

python -m tests.benchmarks.fetching FOLDER CERTSPOTTER [--entries N]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from isal import igzip

from synthetic.workload_log import workload_entry
from tests.support.live_logs import KINDS, LiveLog, write_log_list

JOBS, PAGE, TURNS = 16, 1000, 3
GZIP = {"Content-Encoding": "gzip"}


def remember_answers(log):
    """So that the server takes little of the cores."""
    answer = log.answer

    def packed(path):
        if not (reply := answer(path)).gzip:
            return reply
        return replace(reply, body=igzip.compress(reply.body, 1), gzip=False, headers=GZIP)

    log.answer = cache(packed)


def ours(home, log_list, _):
    folders = "--source", home / "source", "--data-dir", home / "data"
    command = [sys.executable, "-m", "cli", "fetch", "--all", "--log-list", log_list, *folders]
    subprocess.run(command, check=True, capture_output=True, cwd=home)


def theirs(program, home, log_list, size):
    """It never ends by itself, so its state tells when it is done."""
    (watchlist := home / "watchlist").write_text("nothing.example\n")
    flags = "-logs", log_list, "-state_dir", home / "state", "-watchlist", watchlist, "-stdout"
    with subprocess.Popen([program, *flags], env={"HOME": str(home)}) as process:
        while _verified(home / "state") != size:
            assert process.poll() is None
            time.sleep(0.01)
        process.terminate()


def _verified(state):
    with suppress(StopIteration, FileNotFoundError):
        file = next(state.glob("logs/*/state.json"))
        return json.loads(file.read_text())["verified_position"]["size"]


def timed(side, folder, *arguments):
    """Its seconds, and its seconds of CPU."""
    with TemporaryDirectory(dir=folder) as home:
        began, used = time.monotonic(), sum(os.times()[2:4])
        side(Path(home), *arguments)
        return time.monotonic() - began, sum(os.times()[2:4]) - used


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("certspotter", type=Path)
    parser.add_argument("--entries", type=int, default=204_800)
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    sides = {"ours": ours, "certspotter": lambda *rest: theirs(given.certspotter, *rest)}
    entries = cache(workload_entry)
    for kind in KINDS:
        with LiveLog(kind, given.entries, entries=entries, page=PAGE) as log:
            remember_answers(log)
            log.item["certspotter_download_jobs"] = JOBS
            arguments = given.folder, write_log_list(given.folder / "list.json", log), log.size
            for side in sides.values():
                timed(side, *arguments)  # fills the server's cache
            for log.delay in (0, 0.1):
                turns = [{n: timed(s, *arguments) for n, s in sides.items()} for _ in range(TURNS)]
                figures = {
                    name + unit: round(statistics.median(turn[name][at] for turn in turns), 2)
                    for name in sides
                    for at, unit in enumerate(("", "_cpu"))
                }
                print(json.dumps({"kind": kind, "delay": log.delay} | figures), flush=True)


if __name__ == "__main__":
    main()
