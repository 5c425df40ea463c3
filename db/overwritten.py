"""What the earlier waves of an overwriting request wrote, which its later waves must keep."""

from collections.abc import Sequence

import numpy as np

from ctmap.ids import Ids, id_array
from db.connection import Database
from db.keys import in_chunks
from db.loader import load


def record(db: Database, ids: Sequence[bytes], wave: int) -> None:
    columns = {"cert_id": ids, "wave": [b"%d" % wave] * len(ids)}
    load(db, "ingest_overwritten", columns, replace=True)


def written_in(db: Database, ids: Sequence[bytes], waves: range) -> Ids:
    """Those of the ids that these waves wrote, sorted."""
    select = (
        "SELECT cert_id FROM ingest_overwritten "
        f"WHERE wave >= {waves.start} AND wave < {waves.stop} AND cert_id IN "
    )
    found = (row[0] for chunk in in_chunks(ids if waves else []) for row in db.rows(select + chunk))
    return np.sort(id_array(found))
