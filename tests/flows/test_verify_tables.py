from tests.support.logs import cert, write_log


def test_table_that_fails_mysqls_check_is_reported_and_not_repaired(map_, tmp_path):
    map_.run(write_log(tmp_path, [(cert("a.example"),)]))
    root, ((shard,),) = map_.sql("SELECT key32 FROM root"), map_.sql("SELECT shard FROM domains")
    # The row moves to a partition in which no query looks for it.
    map_.sql("CREATE TABLE moved LIKE domains")
    map_.sql("ALTER TABLE moved REMOVE PARTITIONING")
    exchange = "ALTER TABLE domains EXCHANGE PARTITION p{} WITH TABLE moved WITHOUT VALIDATION"
    try:
        for partition in (shard, shard ^ 1):
            map_.sql(exchange.format(partition))
        assert map_.problems(repair=True) == {"damaged_table": 1}
        assert map_.sql("SELECT key32 FROM root") == root
    finally:
        map_.sql("TRUNCATE domains")
        map_.sql("DROP TABLE moved")
