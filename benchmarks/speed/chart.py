"""Renders a grid of bar charts as SVG. Each has its own linear scale that starts at zero."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

_COLUMN_COUNT, _MARGIN = 2, 24
_PANEL_WIDTH, _NAME_WIDTH, _MAX_BAR_WIDTH = 420, 132, 190
_ROW_HEIGHT, _BAR_HEIGHT, _TITLE_HEIGHT, _GAP = 23, 15, 26, 22
_HIGHLIGHT_COLOR, _BASELINE_COLOR, _TEXT_COLOR, _MUTED_TEXT_COLOR = "#1a6fd4", "#aab2bd", "#1f2328", "#59636e"


@dataclass(frozen=True, slots=True)
class Bar:
    """One system's value in a panel, with its formatted label."""

    name: str
    value: float
    label: str
    is_highlighted: bool


@dataclass(frozen=True, slots=True)
class Panel:
    """A bar chart of one metric."""

    title: str
    bars: Sequence[Bar]


def render_chart(panels: Sequence[Panel], caption: Sequence[str]) -> str:
    """Return an SVG of `panels`, with `caption` in the next grid cell. The background is white for dark pages."""
    panel_height = _TITLE_HEIGHT + _ROW_HEIGHT * max(len(panel.bars) for panel in panels) + _GAP
    width = 2 * _MARGIN + _COLUMN_COUNT * _PANEL_WIDTH
    height = 2 * _MARGIN + (len(panels) // _COLUMN_COUNT + 1) * panel_height - _GAP
    caption_elements = (
        _render_text(0, _TITLE_HEIGHT + 12 + _ROW_HEIGHT * row, line, _MUTED_TEXT_COLOR)
        for row, line in enumerate(caption)
    )
    cells = [
        f'<g transform="translate({_MARGIN + index % _COLUMN_COUNT * _PANEL_WIDTH} '
        f'{_MARGIN + index // _COLUMN_COUNT * panel_height})">{"".join(elements)}</g>'
        for index, elements in enumerate([*map(_render_panel, panels), caption_elements])
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            'font-family="Helvetica, Arial, sans-serif" font-size="13" role="img">',
            "<title>Backscroll and the baselines: time, memory, disk and answers found</title>",
            f'<rect width="{width}" height="{height}" rx="8" fill="#fff"/>',
            *cells,
            "</svg>\n",
        ]
    )


def _render_panel(panel: Panel) -> Iterator[str]:
    """Yield the SVG elements of `panel`."""
    yield _render_text(0, 14, panel.title, _TEXT_COLOR, bold=True)
    max_value = max((bar.value for bar in panel.bars), default=0) or 1
    for row, bar in enumerate(panel.bars):
        top, bar_width = _TITLE_HEIGHT + _ROW_HEIGHT * row, max(1, round(_MAX_BAR_WIDTH * bar.value / max_value))
        bar_color, text_color = (
            (_HIGHLIGHT_COLOR, _TEXT_COLOR) if bar.is_highlighted else (_BASELINE_COLOR, _MUTED_TEXT_COLOR)
        )
        yield _render_text(0, top + 12, bar.name, text_color)
        yield f'<rect x="{_NAME_WIDTH}" y="{top}" width="{bar_width}" height="{_BAR_HEIGHT}" fill="{bar_color}"/>'
        yield _render_text(_NAME_WIDTH + bar_width + 6, top + 12, bar.label, text_color, bold=bar.is_highlighted)


def _render_text(x: int, y: int, text: str, color: str, *, bold: bool = False) -> str:
    """Return an SVG text element with `text` escaped."""
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{y}" fill="{color}"{weight}>{escape(text)}</text>'
