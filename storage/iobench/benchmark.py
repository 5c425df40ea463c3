"""`ingest bench io`: tell a source from a disk that may be written, measure it, keep the result."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from common.errors import Refused
from common.text import printable
from ctmap.bundles import BUNDLE_FOLDER, bundle_named
from storage.iobench.limits import store_result
from storage.iobench.result import IoResult
from storage.iobench.suite import DEFAULT_SECONDS, DEFAULT_SIZE, Method, measure, measure_source
from storage.source import is_remote

_SEARCH_DEPTH = 5  # from a mount point down to bundled/
_SOURCE_DEPTH = 2  # from a folder of server folders


def benchmark(
    folder: Path,
    results_folder: Path,
    *,
    source: str | None = None,
    store: Path | None = None,
    read_only: bool = False,
    size: int = DEFAULT_SIZE,
    seconds: float = DEFAULT_SECONDS,
    method: Method = "auto",
    dd: bool = False,
    hdparm: bool = False,
    say: Callable[[str], None] = lambda step: None,
) -> IoResult:
    """Measure the disk under `folder`. `source` and `store` are the settings of those names."""
    folder = folder.expanduser()
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises where it may not look)
        raise Refused(
            f"{printable(str(folder))} is not a folder. Name a local folder on the disk to measure."
        )
    real = folder.resolve()
    origin = Path(source).expanduser().resolve() if source and not is_remote(source) else None
    if read_only or _is_source(real, origin, store.resolve() if store else None):
        bundles = _bundles(real, _SEARCH_DEPTH)
        if not bundles:
            raise Refused(
                f"{printable(str(folder))} is only read, and holds no bundles to read. Name a "
                "server folder, or a folder outside the source without --read-only."
            )
        result = measure_source(
            bundles, seconds=seconds, method=method, dd=dd, hdparm=hdparm, say=say
        )
        result.folder = printable(str(folder.absolute()))
        if not read_only:
            result.notes.append(
                "This looks like a source, so it was only read. To measure writing, "
                "name an empty folder outside the source, or say with --store that it is the store."
            )
    else:
        result = measure(
            folder, size=size, seconds=seconds, method=method, dd=dd, hdparm=hdparm, say=say
        )
    try:
        store_result(results_folder, result)
    except OSError as error:
        result.notes.append(
            f"Runs will not use this result: cannot store it in {printable(str(results_folder))}: "
            f"{error.strerror}. Check --data-dir."
        )
    return result


def _is_source(folder: Path, source: Path | None, store: Path | None) -> bool:
    if source and folder.is_relative_to(source):
        return True
    if store and (folder.is_relative_to(store) or _is_above(folder, store)):
        return False
    depth = _SEARCH_DEPTH if folder.is_mount() else _SOURCE_DEPTH
    return bool((source and _is_above(folder, source)) or _bundles(folder, depth))


def _is_above(folder: Path, inner: Path) -> bool:
    with suppress(OSError):
        return inner.is_relative_to(folder) and inner.stat().st_dev == folder.stat().st_dev
    return False


def _bundles(folder: Path, depth: int) -> list[Path]:
    """The bundles on the folder's own filesystem, in a bundled/ at most `depth` levels down."""
    found = []
    with suppress(OSError):
        device = folder.stat().st_dev
        for path in sorted(folder.iterdir()):
            with suppress(OSError):
                if path.stat().st_dev != device:
                    continue
                if folder.name.lower() == BUNDLE_FOLDER:
                    found += [path] if bundle_named(f"{BUNDLE_FOLDER}/{path.name}", 0, 0) else []
                elif depth and path.is_dir():
                    found += _bundles(path, depth - 1)
    return found
