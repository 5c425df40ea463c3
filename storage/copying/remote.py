"""One stream of copies from host:path: an rsync process, whose files we take as they arrive."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ctmap.bundle_file import checksum_of
from ctmap.errors import Refused
from ctmap.logs import BUNDLE_FOLDER, Bundle
from ctmap.text import printable
from storage.copying import rsync
from storage.copying.folder import Arrival, is_as_listed
from storage.copying.job import CHANGED, Job


def copy_group(job: Job, bundles: Sequence[Bundle]) -> None:
    work = Path(tempfile.mkdtemp(dir=job.staging))
    arrivals, names = work / "arrivals", work / "names"
    (arrivals / BUNDLE_FOLDER).mkdir(parents=True)
    names.write_text("".join(f"{bundle.name}\n" for bundle in bundles))
    awaited = {bundle.name: bundle for bundle in bundles}

    def take_arrivals() -> None:
        # rsync gives a file its name only when it is whole and has passed rsync's own checksum.
        whole = []
        for file in (*arrivals.iterdir(), *(arrivals / BUNDLE_FOLDER).iterdir()):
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
    if not file.is_file():
        job.fail(bundle, "it is not a plain file")
    elif is_as_listed(status, bundle) or (bundle.loose and status.st_size >= bundle.size):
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
    for bundle in absent:
        said = [line for line in stderr.splitlines() if f'/{bundle.name}"' in line]
        job.fail(bundle, printable(said[0]) if said else "rsync did not send it")
