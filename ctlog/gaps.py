"""Which of a log's entries a folder still lacks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ctlog.store import State
from ctmap import _native
from ctmap.bundle_file import UnreadableBundle, is_packed
from ctmap.bundles import Bundle
from ctmap.limits import limits_for
from ctmap.not_after import LAST_SECOND
from ctmap.parse import BLOCK_BYTES, CERTIFICATE, LINK
from ctmap.ranges import Range, without


@dataclass(frozen=True)
class Wish:
    """With none of these, a fetch goes on after the folder's last entry."""

    first: int | None = None
    last: int | None = None
    gaps: bool = False
    in_map: tuple[Range, ...] = ()  # these count as held, though the folder lacks them
    reached: int | None = None  # where the caller's last fetch ended, so the folder is not read


def indexes_in(path: Path) -> list[Range]:
    """What a bundle really holds, whatever its name says. Raises UnreadableBundle."""
    # As of the end of time every row has expired, so none is kept.
    reading = _native.Reading(path, is_packed(path), LAST_SECOND + 1, limits_for(path))
    batches = [_native.Batch(kind.itemsize) for kind in (CERTIFICATE, CERTIFICATE, LINK)]
    chains = _native.Chains()
    while reading.step(batches[0], batches[1], batches[2], chains, BLOCK_BYTES):
        pass
    return reading.covered()


def lacking(
    folder: Path,
    bundles: Sequence[Bundle],
    state: State,
    wish: Wish,
    warn: Callable[[str], None],
    show: Callable[[int, int], None] = lambda done, total: None,
) -> list[Range]:
    """Without `gaps`, a bundle of ours that was moved away still counts."""
    size = state.head.size
    if beyond := [each.name for each in bundles if each.first >= size]:
        warn(f"{beyond[0]} lies past the log's end, at {size:,} entries. Is it of another log?")
    bundles = [each for each in bundles if each.entries and each.first < size]
    first, last = wish.first or 0, size - 1 if wish.last is None else min(wish.last, size - 1)
    if wish.gaps:
        near = [each for each in bundles if each.first <= last and first <= each.last]
        return without([(first, last)], list(_really_held(folder, near, state, warn, show)))
    held = [*wish.in_map, *state.fetched, *((each.first, each.last) for each in bundles)]
    # The old downloader names a file by what it asked for, which can be more than the log had.
    if (end := max(bundles, key=lambda each: each.last, default=None)) and not _is_ours(end, state):
        with suppress(UnreadableBundle, IndexError):
            real_last = min(end.last, indexes_in(folder / end.name)[-1][1])
            held.remove((end.first, end.last))
            held.append((end.first, real_last))
    if wish.first is None:
        first = max((each + 1 for start, each in held if start <= last), default=0)
    return without([(first, last)], held)


def _is_ours(bundle: Bundle, state: State) -> bool:
    return bundle.name in state.bundles and state.bundles[bundle.name][0] == bundle.size


def _really_held(
    folder: Path,
    bundles: Sequence[Bundle],
    state: State,
    warn: Callable[[str], None],
    show: Callable[[int, int], None],
) -> Iterator[Range]:
    yield from ((each.first, each.last) for each in bundles if _is_ours(each, state))
    others = [each for each in bundles if not _is_ours(each, state)]
    for done, bundle in enumerate(others, 1):
        try:
            yield from indexes_in(folder / bundle.name)
        except UnreadableBundle as error:
            warn(f"{bundle.name} is unreadable ({error}), so it counts as a gap. Delete it.")
        show(done, len(others))
