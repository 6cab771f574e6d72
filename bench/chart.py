"""The bar chart of docs/performance.md. The benchmark writes build/speed.svg: copy it to docs/."""

from collections.abc import Mapping
from pathlib import Path

_WIDTH, _LEFT, _LONGEST, _ROW = 700, 210, 400, 24


def write(path: Path, panels: Mapping[str, Mapping[str, float]]) -> None:
    """Each panel is a title and its milliseconds by contender, on a scale of its own."""
    parts, y = [], 6
    for title, times in panels.items():
        y += _ROW
        parts.append(f'<text x="12" y="{y}" font-weight="bold">{title}: median time per job</text>')
        for name, taken in sorted(times.items(), key=lambda entry: entry[1]):
            y += _ROW
            length = taken / max(times.values()) * _LONGEST
            colour = "#0b6fb8" if name.startswith("jsvd") else "#9aa3ab"
            parts += [
                f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{name}</text>',
                f'<rect x="{_LEFT}" y="{y - 13}" width="{length:.1f}" height="17" fill="{colour}"/>',
                f'<text x="{_LEFT + length + 6:.1f}" y="{y}">{taken:.3g} ms</text>',
            ]
        y += _ROW // 2
    size = f'width="{_WIDTH}" height="{y + 6}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join([head, f'<rect {size} fill="white"/>', *parts, "</svg>\n"]))
