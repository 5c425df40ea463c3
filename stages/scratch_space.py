"""Scratch space for work on the whole map, checked before that work starts."""

import shutil

from common.errors import IngestError
from common.text import size_text
from db.connection import Database
from db.setup import table_sizes
from stages.stage import Stage

# Bytes in sorted runs. A domain has a leaf, and its share of the tree's rows.
_LINK, _LEAF, _TREE_ROWS = 160, 70, 190


def scratch_for_tree(db: Database) -> int:
    return table_sizes(db)["domain_payloads"][0] * (_LEAF + _TREE_ROWS)


def scratch_for_check(db: Database) -> int:
    rows = {table: count for table, (count, _) in table_sizes(db).items()}
    return max(rows["domain_certs"] * _LINK + rows["domains"] * _LEAF, scratch_for_tree(db))


def need_scratch(
    stage: Stage, work: str, size: int, error: type[IngestError] = IngestError, hint: str = ""
) -> None:
    free = shutil.disk_usage(stage.scratch).free
    if size + stage.keep_free > free:
        raise error(
            f"{work} needs about {size_text(size)} of scratch space, and leaves "
            f"{size_text(stage.keep_free)} free (keep_free). {stage.scratch.parents[1]} has "
            f"{size_text(free)} free. Make room, lower keep_free, or name another disk with "
            f"--scratch.{hint}"
        )
