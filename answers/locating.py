"""The log, bundle and index of a certificate. The map keeps none, so the bundles are searched."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from common.errors import Refused
from common.text import count_text, size_text
from ctmap.bundle_file import UnreadableBundle
from ctmap.bundles import Bundle
from ctmap.logs import short_name
from ctmap.search import Place, first_place
from db import ledger
from db.connection import Database
from report.progress import BYTES, Watcher
from runtime.settings import Settings
from stages.verify.reading import logs_in


def locate(
    db: Database,
    id_: bytes,
    der: bytes | None,
    settings: Settings,
    folders: Sequence[Path],
    watcher: Watcher,
) -> dict[str, Any]:
    """Its first place in each log, and the bundles that could not be searched."""
    files: dict[str, dict[str, tuple[Bundle, Path]]] = {}
    for log in logs_in(folders, (settings.store, settings.source), watcher.warn):
        for bundle in log.bundles:
            place = bundle, Path(log.location, bundle.name)
            files.setdefault(log.key, {}).setdefault(bundle.name, place)
    if not files:
        raise Refused(
            "--locate found no bundles on this machine. Name their place with --source or "
            "--store, or the server folders after the certificate."
        )
    ingested = {key: ledger.entries(db, key).keys() for key in ledger.logs_in_ledger(db)}
    db.commit()  # no transaction stays open during the search
    unsearched = sum(len(names - files.get(key, {}).keys()) for key, names in ingested.items())
    sizes = [bundle.size for each in files.values() for bundle, _ in each.values()]
    watcher.say(f"--locate scans {count_text(len(sizes), 'bundle')}, {size_text(sum(sizes))}.")

    def search(file: tuple[Bundle, Path]) -> Place | UnreadableBundle | None:
        try:
            return first_place(file[1], id_, der)
        except UnreadableBundle as error:
            return error

    places, done, total = [], 0, sum(sizes)
    pool = ThreadPoolExecutor(settings.parse_processes)
    with watcher.progress("scan") as show:
        try:
            for key, named in files.items():
                ordered = sorted(named.values())
                end = done + sum(bundle.size for bundle, _ in ordered)
                searches = [pool.submit(search, file) for file in ordered]
                for (bundle, path), future in zip(ordered, searches, strict=True):
                    if isinstance(found := future.result(), Place):
                        facts = {"server": short_name(key), "bundle": bundle.name}
                        facts_of_map = {"ingested": bundle.name in ingested.get(key, ())}
                        places.append(facts | found._asdict() | facts_of_map)
                        break
                    if found:
                        unsearched += 1
                        watcher.warn(f"{path} is unreadable ({found}).")
                    show(done := done + bundle.size, total, BYTES)
                for future in searches:
                    future.cancel()
                show(done := end, total, BYTES)
        finally:
            pool.shutdown(cancel_futures=True)
    return {"places": places, "unsearched_bundles": unsearched}
