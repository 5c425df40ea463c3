"""One stream of copies from host:path: an rsync process, whose files we take as they arrive."""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

from common.errors import Refused
from common.text import printable
from ctmap.bundle_file import checksum_of
from ctmap.bundles import Bundle
from storage import rsync
from storage.copying.folder import Arrival, folders_of, has_odd_time, is_as_listed
from storage.copying.job import CHANGED, Job


def copy_group(job: Job, bundles: Iterable[Bundle]) -> None:
    # rsync sends in the order of the names, which is the numbers' only while they are as long.
    for _, run in groupby(bundles, lambda bundle: len(str(bundle.first))):
        _copy_run(job, list(run))


def _copy_run(job: Job, bundles: Sequence[Bundle]) -> None:
    work = Path(tempfile.mkdtemp(dir=job.staging))
    arrivals, names = work / "arrivals", work / "names"
    folders = [arrivals, *(arrivals / name for name in folders_of(bundles))]
    for folder in folders:
        folder.mkdir(exist_ok=True)
    names.write_text("".join(f"{bundle.name}\n" for bundle in bundles))
    awaited = {bundle.name: bundle for bundle in bundles}

    def take_arrivals() -> None:
        # rsync gives a file its name only when it is whole and has passed rsync's own checksum.
        whole = []
        for file in [file for folder in folders for file in folder.iterdir()]:
            bundle = awaited.pop(str(file.relative_to(arrivals)), None)
            if bundle and (arrival := _checked(job, bundle, file)):
                whole.append(arrival)
        job.finish(whole)

    # --no-implied-dirs: a read-only bundled/ in the source must not make ours read-only.
    options = ["--times", "--whole-file", "--no-implied-dirs", "--chmod=u+rw"]
    places = [rsync.folder_argument(job.log.location), f"{arrivals.absolute()}/"]
    arguments = [*options, f"--files-from={names.absolute()}", "--", *places]
    answer = rsync.run(arguments, job.stopped, take_arrivals, job.spend)
    take_arrivals()
    if awaited:
        _explain(job, list(awaited.values()), answer.returncode, answer.stderr)


def _checked(job: Job, bundle: Bundle, file: Path) -> Arrival | None:
    status = file.stat()
    grown = bundle.loose and status.st_size >= bundle.size
    if not file.is_file():
        job.fail(bundle, "it is not a plain file")
    elif grown or is_as_listed(status, bundle, any_time=has_odd_time(bundle)):
        os.truncate(file, bundle.size)  # a loose file may have grown since it was listed
        job.raise_if_stopped()
        digest = checksum_of(file)
        job.advance(bundle.size)
        return Arrival(bundle, file, digest)
    else:
        file.unlink()
        job.fail(bundle, CHANGED)
    return None


def _explain(job: Job, absent: Sequence[Bundle], status: int, stderr: str) -> None:
    """Tell a failing store and a lost source from single files that cannot be read."""
    if error := rsync.receiving_error(stderr):
        raise error
    if status and status not in rsync.SOME_FILES_FAILED:
        raise job.source_gone(rsync.complaint(stderr))
    try:
        present = rsync.list_files(job.log.location, ["+ /*", "- *"], job.stopped)
    except Refused:
        present = []
    if not present:
        raise job.source_gone(rsync.complaint(stderr))
    said: dict[str, str] = {}
    for line in reversed(stderr.splitlines()):
        if path := re.search(r'"(.*)"', line):
            parts = path[1].split("/")
            said[parts[-1]] = said["/".join(parts[-2:])] = printable(line)
    for bundle in absent:
        job.fail(bundle, said.get(bundle.name, "rsync did not send it"))
