"""A disk benchmark's result as plain text, for a terminal's table or an artifact."""

from common.text import rate_text, size_text
from storage.iobench.result import IoResult

COLUMNS = "Test", "Block", "Streams", "Rate", "IOPS"


def result_rows(result: IoResult) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = [
        (
            f"{figure.pattern} {figure.operation}",
            f"{figure.block / 1024:,.0f} KiB",
            str(figure.streams),
            rate_text(figure.bytes_per_second),
            f"{figure.bytes_per_second / figure.block:,.0f}",
        )
        for figure in result.figures
    ]
    return rows + [
        (other.command, "-", "-", rate_text(other.bytes_per_second), "-")
        for other in result.comparisons
        if other.bytes_per_second is not None
    ]


def result_caption(result: IoResult) -> list[str]:
    """The sentences that belong under the rows: fsync, the method, and what fell short."""
    lines = []
    if result.fsync:
        median, p99 = result.fsync.median * 1000, result.fsync.p99 * 1000
        lines.append(f"fsync after 4 KiB: median {median:.2f} ms, 99th percentile {p99:.2f} ms.")
    method = "fio" if result.method == "fio" else "the built-in method"
    cache = "direct I/O" if result.direct else "buffered I/O"
    data = "existing bundles" if result.read_only else "a temporary file"
    lines.append(f"Measured with {method} and {cache}, on {size_text(result.size)} of {data}.")
    lines += [f"No figure from {c.command}: {c.problem}" for c in result.comparisons if c.problem]
    return lines + result.notes
