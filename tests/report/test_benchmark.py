import pytest

from report.benchmark import Benchmark, Trial, benchmark_tables

OWN = {"engine": "innodb", "on_duplicate": "keep", "db_workers": 3}
REST = dict.fromkeys(("rows", "start_up_seconds", "peak_memory", "scratch_peak"), 1)


def benchmark(own, again, other, setting="auto", own_way="sql", **changes):
    def trial(case, seconds, **changes):
        facts = OWN | REST | {"load": own_way, "root": "00", "database_growth": 1} | changes
        return Trial(case=case, seconds=seconds, stages=[], **facts)

    trials = [trial("empty", own), trial("empty", other, **changes)]
    trials += [trial("repeat", again)] if again else []
    return Benchmark(cores=2, mysql="8.4", buffer_pool=1, trials=trials, load=setting)


@pytest.mark.parametrize(
    "result",
    [
        benchmark(4.1, 4.1, 3.9, db_workers=2),
        benchmark(100, 100, 91, db_workers=2),
        benchmark(100, 120, 70, db_workers=2),
        benchmark(100, None, 10, db_workers=2),
        benchmark(100, 100, 10, on_duplicate="overwrite", db_workers=2),
        benchmark(100, 100, 10, engine="myisam", db_workers=2),
    ],
)
def test_no_advice_within_the_noise_or_that_changes_the_map(result):
    assert result.recommended == OWN | {"load": "auto"}
    assert "Recommended" not in benchmark_tables(result)[0].note


@pytest.mark.parametrize(
    ("result", "flags"),
    [
        (benchmark(100, 102, 80, db_workers=32), "--db-workers 32"),
        (benchmark(100, 102, 50, "sql", load="import"), "--load auto"),
        (benchmark(100, 102, 50, "auto", "import", load="sql"), "--load sql"),
    ],
)
def test_a_clear_gain_is_recommended(result, flags):
    assert benchmark_tables(result)[0].note.endswith(f"Recommended: {flags}")
