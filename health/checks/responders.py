"""What clients get: each responder is asked for a proof, and that is checked."""

import time
from collections.abc import Iterator
from typing import Any

from answers.checking.errors import NoAnswer, ServerError
from answers.responder.addresses import reachable, url_of
from answers.responder.announcing import FOLDER, Announced, announced
from ctmap.query import is_answered
from db.connection import Database
from db.journal import read_journal
from db.responding import random_names
from db.tree import read_root
from health.facts import Facts, Result, failed, ok
from runtime.settings import Settings

_SECONDS_BEHIND = 1  # a responder may serve the old root for so long
_SECONDS_TO_ANSWER, _IDS_FETCHED = 10, 10


def ask_responders(db: Database, settings: Settings) -> list[dict[str, Any]]:
    """Those of this data folder. With none, the one that the setting `listen` promises."""
    if responders := announced(settings.data_folder):
        return [_ask(db, settings, each) for each in responders]
    if not settings.listen:
        return []
    from answers.responder.keys import OWN_KEY, pinned_form, read_key

    key = settings.signing_key or settings.data_folder / OWN_KEY
    url = url_of(settings)
    if not key.exists():
        return [_found(url, error="has never been started. Run `ingest respond`, or unset listen.")]
    return [_ask(db, settings, Announced(url, pinned_form(read_key(key))))]


def _ask(db: Database, settings: Settings, responder: Announced) -> dict[str, Any]:
    name = next(filter(is_answered, random_names(db)), b"example.com")
    for pause in (0, _SECONDS_BEHIND):
        time.sleep(pause)
        roots = _roots(db)
        try:
            root = _proved_root(responder, name)
        except NoAnswer as error:
            advice = f"If none is wanted, unset listen and empty {settings.data_folder / FOLDER}."
            return _found(responder.url, error=f"{error}. `ingest respond` starts one. {advice}")
        except ServerError as error:
            return _found(responder.url, error=f"{error}. See `ingest verify`.")
        if root in roots | _roots(db):
            return _found(responder.url, name.decode(), root)
    return _found(responder.url, name.decode(), root, "serves another map's root. Check its --db.")


def _proved_root(responder: Announced, name: bytes) -> str:
    from answers.checking.client import MapClient  # late: it imports httpx

    # The signature shows who answers. A TLS certificate names the public host, not this address.
    url = reachable(responder.url)
    with MapClient(url, responder.public_key, _SECONDS_TO_ANSWER, is_own=True) as client:
        domains = client.prove(name)
        client.documents([id_ for each in domains for id_ in each.ids][-_IDS_FETCHED:])
    return (domains[-1].root or b"").hex()


def _roots(db: Database) -> set[str]:
    state = read_journal(db)
    roots = {(read_root(db) or b"").hex(), *([state.next_root or ""] if state.is_switching else [])}
    db.commit()  # an open transaction would hold up a run's switch
    return roots


def _found(url: str, name: str = "", root: str = "", error: str = "") -> dict[str, Any]:
    return {"url": url, "name": name or None, "root": root or None, "error": error or None}


def answers_rightly(facts: Facts) -> Iterator[Result]:
    for each in facts.status.get("responders", ()):
        if each["error"]:
            yield failed(f"The responder at {each['url']} {each['error']}")
        else:
            yield ok(f"{each['url']} gives a valid proof for {each['name']}.")
