import runpy

from synthetic import workload


def test_rows_are_those_of_the_reference_workload(shared):
    reference = runpy.run_path(str(shared / "tools" / "workload.py"))["row"]
    for index in (*range(1500), 999_999, 4_999_999):
        assert workload.row(1, index) == reference(1, index)
