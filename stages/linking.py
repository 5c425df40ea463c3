"""A map keeps its rule for links: with two rules in one map, no check could tell what is right."""

from common.errors import Refused
from db.journal import Journal
from db.keys import has_rows


def settle_linking(journal: Journal, link_looked_up: bool | None) -> None:
    """An empty map takes the setting, and any other must have it."""
    state = journal.state
    if link_looked_up in (None, state.link_looked_up):
        return
    if state.unfinished or has_rows(journal.db, "certs"):
        flag = "--link-looked-up" if link_looked_up else "--no-link-looked-up"
        raise Refused(
            f"The map has link_looked_up = {str(state.link_looked_up).lower()}, and the settings "
            f"say otherwise. Leave it out, or change the map with `ingest db convert {flag}`."
        )
    journal.note(link_looked_up=link_looked_up)
