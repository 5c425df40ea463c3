from tests.support.commands import ingest
from tests.support.logs import cert, write_log


def test_table_that_fails_mysqls_check_is_not_repaired_but_made_again(new_map, tmp_path):
    map_, log = new_map(None), write_log(tmp_path, [(cert("a.example"),)])
    map_.run(log)
    right, root = map_.fingerprint(), map_.sql("SELECT key32 FROM root")
    ((shard,),) = map_.sql("SELECT shard FROM domains")
    # The row moves to a partition in which no query looks for it.
    map_.sql("CREATE TABLE moved LIKE domains")
    map_.sql("ALTER TABLE moved REMOVE PARTITIONING")
    exchange = "ALTER TABLE domains EXCHANGE PARTITION p{} WITH TABLE moved WITHOUT VALIDATION"
    for partition in (shard, shard ^ 1):
        map_.sql(exchange.format(partition))
    assert map_.problems(repair=True) == {"damaged_table": 1}
    assert map_.sql("SELECT key32 FROM root") == root
    ingest(map_, "db", "reset", "--yes")
    map_.run(log)
    assert (map_.fingerprint(), map_.problems()) == (right, {})


def test_db_init_brings_back_a_lost_procedure(map_):
    map_.sql("DROP PROCEDURE prune_expired")
    assert map_.problems() == {"missing_procedure": 1}
    ingest(map_, "db", "init")
    assert map_.problems() == {}
