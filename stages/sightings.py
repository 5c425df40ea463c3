"""Storing a wave's sightings, before its switch. A repeat adds nothing, so a kill loses none."""

import os
from datetime import UTC, datetime, timedelta

import numpy as np

from ctmap.columns import id_column
from ctmap.ids import first_of_each
from ctmap.parse import SIGHTING
from ctmap.sorted_runs import count_records, merge, shards_in
from db import sightings
from stages.parse import ParsedWave
from stages.stage import Stage

KEPT_FOR = timedelta(days=90)  # after a certificate was seen, and after it has expired


def store_sightings(stage: Stage, parsed: ParsedWave, is_first_load: bool) -> None:
    """Of a precertificate, its certificate and their copies in other logs, the first row counts."""
    db, runs, now = stage.db, parsed.sightings, int(datetime.now(UTC).timestamp())
    logs = [os.fsencode(log.key) for log in parsed.wave.logs]
    stage.meter.expect(count_records(runs), "certificates")
    for piece in (each for shard in shards_in(runs) for each in merge(runs, SIGHTING, shard)):
        firsts = np.flatnonzero(first_of_each(piece.records["key"]))
        records = piece.records.take(firsts)
        times = {"seen": np.full(len(firsts), now), "kept_from": records["expiry"].clip(now)}
        columns = {
            "issuance": id_column(records["key"]),
            **{name: id_column(t.view("datetime64[s]").astype("S19")) for name, t in times.items()},
            "domain": [parsed.watch[number].encode() for number in records["domain"].tolist()],
            "log": [logs[number] for number in records["log"].tolist()],
            "log_index": [b"%d" % index for index in records["log_index"].tolist()],
            "of_first_load": [b"%d" % is_first_load] * len(firsts),
            "der": piece.column(firsts),
        }
        stage.meter.record.rows += sightings.store(db, columns)
        db.commit()
        stage.meter.advance(len(piece.records))
    # By the wave's clock too: under an earlier one, what has expired by now could come again.
    sightings.forget_older(db, min(parsed.wave.as_of, datetime.now(UTC)) - KEPT_FOR)
