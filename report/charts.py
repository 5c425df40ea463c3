"""Stand-alone SVG charts. Each has a background of its own, so it is readable on any page."""

import html
import math
from collections.abc import Iterator, Sequence

from common.text import duration_text, printable
from report import analysis
from report.record import RunRecord, StageRecord

_WIDTH, _MARGIN, _TOP, _ROW, _BAR = 880, 16, 44, 28, 18
_LONGEST_NAME = 15
_LETTER = 7.5  # a generous guess: a font cannot be measured here
_STAGE_COLOURS = {
    "copy": "#8b6fd6",
    "parse": "#3b82d6",
    "load": "#e08a1e",
    "coalesce": "#22a07a",
    "tree": "#d0609a",
    "commit": "#a39420",
}
_OTHER_COLOUR = "#8590a0"
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 21600)
_DARK = (
    "@media (prefers-color-scheme:dark){.ci-back{fill:#171b22}.ci-band{fill:#2a313c}"
    ".ci-text{fill:#e3e7ed}.ci-grid{stroke:#2a313c}}"
)


def timeline_svg(record: RunRecord, full_width: int = _WIDTH) -> str:
    """A lane for each stage, under one that shows which log was being ingested."""
    title, totals = "Timeline", analysis.by_stage(record)
    if not totals:
        return _svg(title, _TOP + _ROW, [_text(_MARGIN, _TOP, "No stage ran.")])
    span = max(record.seconds, *(stage.start + stage.seconds for stage in record.stages), 0.1)
    left = _MARGIN + 8 + _LETTER * min(_LONGEST_NAME, max(len(total.name) for total in totals))
    right = full_width - 72
    scale, bottom = (right - left) / span, _TOP + _ROW * (len(totals) + 1)
    parts = []
    for moment in _ticks(span, max(3, min(8, int(right - left) // 50))):
        x = left + moment * scale
        parts.append(f'<path class="ci-grid" stroke="#e4e8ee" d="M{x:.1f} {_TOP}V{bottom}"/>')
        parts.append(_text(x, bottom, _tick_text(moment), "middle"))
    for index, (log, start, end) in enumerate(_log_spans(record)):
        x, width = left + start * scale, (end - start) * scale
        parts += [] if index else [_text(_MARGIN, _TOP, "log")]
        parts.append(_bar(x, _TOP, width - 1, 'class="ci-band" fill="#e4e8ee"', log))
        if (room := int(width / _LETTER)) >= 4:
            parts.append(_text(x + width / 2, _TOP, _shorten(log, room), "middle"))
    for lane, total in enumerate(totals, 1):
        y, paint = _TOP + lane * _ROW, f'fill="{_STAGE_COLOURS.get(total.name, _OTHER_COLOUR)}"'
        parts.append(_text(_MARGIN, y, _shorten(total.name, _LONGEST_NAME)))
        parts.append(_text(full_width - _MARGIN, y, duration_text(total.seconds), "end"))
        for stage in (stage for stage in record.stages if stage.name == total.name):
            x, width = left + stage.start * scale, stage.seconds * scale
            parts.append(_bar(x, y, width - 1, paint, _stage_text(stage)))
    return _svg(title, bottom + _ROW + 4, parts, full_width)


def bar_chart_svg(title: str, bars: Sequence[tuple[str, float]], unit: str) -> str:
    labels = [_shorten(label, 44) for label, _ in bars]
    figures = [f"{_figure(value)} {unit}".strip() for _, value in bars]
    left = 2 * _MARGIN + _LETTER * max(map(len, labels), default=0)
    room = max(0, _WIDTH - left - 2 * _MARGIN - _LETTER * max(map(len, figures), default=0))
    lengths = [value if 0 < value < math.inf else 0 for _, value in bars]
    scale, parts = room / (max(lengths, default=0) or 1), []
    for index, (label, _) in enumerate(bars):
        y, width = _TOP + index * _ROW, lengths[index] * scale
        parts.append(_text(left - 10, y, labels[index], "end"))
        parts.append(_bar(left, y, width, 'fill="#3b82d6"', f"{label}: {figures[index]}"))
        parts.append(_text(left + width + 8, y, figures[index]))
    return _svg(title, _TOP + _ROW * len(bars) + 8, parts)


def _log_spans(record: RunRecord) -> Iterator[tuple[str, float, float]]:
    # Copies run ahead, under the log before their own.
    stages = [stage for stage in record.stages if stage.name != "copy"] or record.stages
    for log in dict.fromkeys(stage.server for stage in stages if stage.server):
        own = [stage for stage in stages if stage.server == log]
        yield log, min(s.start for s in own), max(s.start + s.seconds for s in own)


def _stage_text(stage: StageRecord) -> str:
    words = (stage.name, stage.server, None if stage.wave is None else f"wave {stage.wave}")
    return f"{' '.join(filter(None, words))}: {duration_text(stage.seconds)}"


def _ticks(span: float, most: int) -> list[float]:
    steps = (*_TICKS, 43200, 86400 * math.ceil(span / 86400 / most))
    step = next(step for step in steps if span / step <= most)
    return [index * step for index in range(int(span / step) + 1)]


def _tick_text(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:g}s"
    text = duration_text(seconds)
    return text[:-3] if text[-3:-1] == "00" else text


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _shorten(text: str, most: int) -> str:
    text = printable(text)
    return text if len(text) <= most else text[: most - 1] + "…"


def _bar(x: float, y: float, width: float, paint: str, tip: str) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y + (_ROW - _BAR) / 2:.1f}" width="{max(1.5, width):.1f}" '
        f'height="{_BAR}" rx="2" {paint}><title>{_escape(tip)}</title></rect>'
    )


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    """Text in the middle of the row that begins at y."""
    return (
        f'<text class="ci-text" fill="#1f2630" x="{x:.1f}" y="{y + _ROW / 2 + 4.5:.1f}" '
        f'text-anchor="{anchor}">{_escape(text)}</text>'
    )


def _svg(title: str, height: int, parts: Sequence[str], width: int = _WIDTH) -> str:
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" aria-label="{_escape(title)}" '
        'font-family="system-ui, sans-serif" font-size="13">',
        f"<style>{_DARK}</style>",
        '<rect class="ci-back" fill="#fff" width="100%" height="100%" rx="8"/>',
        f'<g font-size="16" font-weight="600">{_text(_MARGIN, 10, title)}</g>',
    ]
    return "\n".join([*head, *parts, "</svg>"])


def _escape(text: str) -> str:
    return html.escape(printable(text))
