"""Speed-ups as an SVG of bars on a logarithmic axis."""

from collections.abc import Sequence
from math import log10

_LEFT, _DECADE, _ROW, _TOP = 170, 150, 20, 34
_LOWEST, _TICKS = 0.3, (0.3, 1, 3, 10, 30, 100, 300)


def _x(ratio: float) -> int:
    return round(_LEFT + _DECADE * log10(max(ratio, _LOWEST) / _LOWEST))


def _text(x: int, y: int, text: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{text}</text>'


def chart(bars: Sequence[tuple[str, float, float]]) -> str:
    """Each bar is a name, a speed-up and its target."""
    bottom = _TOP + _ROW * len(bars)
    parts = [_text(_LEFT, 18, "Times as fast as SecretFlow SPU. A black mark is the target.")]
    for tick in _TICKS:
        parts.append(f'<path d="M{_x(tick)} {_TOP}V{bottom}" stroke="{"#888" if tick == 1 else "#ddd"}"/>')
        parts.append(_text(_x(tick), bottom + 16, f"{tick}x", "middle"))
    for row, (name, ratio, target) in enumerate(bars):
        top, colour = _TOP + _ROW * row, "#3b82c4" if ratio >= target else "#d9822b"
        parts.append(f'<path d="M{_x(1)} {top + 10}H{_x(ratio)}" stroke="{colour}" stroke-width="14"/>')
        parts.append(f'<path d="M{_x(target)} {top + 1}v18" stroke="#000" stroke-width="2"/>')
        parts.append(_text(_LEFT - 8, top + 14, name, "end"))
        parts.append(_text(_x(max(ratio, target)) + 6, top + 14, f"{ratio:.1f}x"))
    size = f'width="{_x(_TICKS[-1]) + 70}" height="{bottom + 26}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *parts, "</svg>\n"])
