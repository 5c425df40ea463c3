"""The log that `ingest demo` fetches."""

from isal import igzip

from ctlog.store import proof_status
from report.progress import Watcher
from synthetic import workload
from synthetic.workload_log import fetch_workload


def test_it_gives_the_workloads_rows_also_when_the_demo_is_repeated(tmp_path):
    fetches = [fetch_workload(tmp_path, rows, Watcher()) for rows in (100, 300, 50)]
    assert [(each.entries, each.rejected) for each in fetches] == [(100, 0), (200, 0), (0, 0)]
    (folder,) = tmp_path.iterdir()
    text = b"".join(
        igzip.decompress(file.read_bytes()) for file in sorted(folder.glob("bundled/*"))
    )
    expected = [workload.row(1, index).split(b",")[:5] for index in range(300)]
    assert [row.split(b",")[:5] for row in text.splitlines()] == expected
    assert proof_status(folder)["proved"] == 300
