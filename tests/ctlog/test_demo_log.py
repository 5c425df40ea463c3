"""The log that `ingest demo` fetches."""

from isal import igzip

from ctlog.store import proof_status
from report.progress import Watcher
from synthetic import workload
from synthetic.workload_log import WorkloadLog


def test_it_gives_the_workloads_rows_also_when_the_demo_is_repeated(tmp_path):
    (source := tmp_path / "source").mkdir()
    first, second = (WorkloadLog(tmp_path / name, source) for name in ("first", "second"))
    steps = (first, 100), (first, 300), (second, 50)
    fetches = [log.grow_and_fetch(rows, Watcher()) for log, rows in steps]
    assert [(each.entries, each.rejected) for each in fetches] == [(100, 0), (200, 0), (0, 0)]
    (folder,) = source.iterdir()
    text = b"".join(
        igzip.decompress(file.read_bytes()) for file in sorted(folder.glob("bundled/*"))
    )
    expected = [workload.row(1, index).split(b",")[:5] for index in range(300)]
    assert [row.split(b",")[:5] for row in text.splitlines()] == expected
    assert proof_status(folder)["proved"] == 300
