"""The soak benchmark, with a year in fewer waves."""

import pytest

from tests.benchmarks.soak import Soak


@pytest.mark.slow
def test_a_year_with_kills_ends_in_the_map_of_one_run(tmp_path):
    result = Soak(tmp_path, waves=40, kills=3).run()
    assert result["same map as one run"]
    assert result["answers"].keys() - {"refused while MySQL was away"} == {"right"}
    assert result["kills"] == {"follower": 2, "MySQL": 1}
    assert result["heads"] >= 40 and result["turned over"] >= 2 and result["shards"] >= 12
