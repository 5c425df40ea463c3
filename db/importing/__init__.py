"""Building a table's file ourselves, and handing it to MySQL. See docs/importing.md.

`Staging` builds a file, `attach` validates and imports it, and `exchange` puts it in place.
"""

from db.importing.building import Staged, Staging
from db.importing.eligibility import Obstacle, why_not
from db.importing.exchanging import attach, exchange, is_exchanged, set_aside
from db.importing.sections import Built, Section, Shared, begin_shared, stitch
from db.importing.staging_tables import ImportFailed, drop, drop_strays
from db.importing.stored import stored_rows

__all__ = [
    "Built",
    "ImportFailed",
    "Obstacle",
    "Section",
    "Shared",
    "Staged",
    "Staging",
    "attach",
    "begin_shared",
    "drop",
    "drop_strays",
    "exchange",
    "is_exchanged",
    "set_aside",
    "stitch",
    "stored_rows",
    "why_not",
]
