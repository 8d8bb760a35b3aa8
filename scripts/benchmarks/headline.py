"""The README's chart: a pair of bars for each headline figure."""

from html import escape

from .results import Results
from .targets import HEADLINE
from .text import figure

WIDTH, LEFT, LONGEST_BAR, TOP, ROW_HEIGHT, FOOTNOTE_HEIGHT = 780, 236, 280, 64, 46, 18
OURS, THEIRS = "#1f7fd1", "#e06c00"
STYLE = (
    "svg{font:12px system-ui,sans-serif;fill:#57606a}.paper{fill:#fff}.rule{stroke:#e4e7eb}"
    ".name,.strong{font-size:14px;fill:#1f2328}.strong{font-size:15px;font-weight:600}"
    "@media(prefers-color-scheme:dark){svg{fill:#a4adb8}.paper{fill:#161b22}.rule{stroke:#30363d}"
    ".name,.strong{fill:#e6edf3}}"
)


def draw(results: Results) -> str | None:
    lines = [(line, ratio) for line in HEADLINE if (ratio := line.ratio(results))]
    if not lines:
        return None
    version = escape(results.rows[lines[0][0].row].get("kafka", ""))
    builds = list(dict.fromkeys(results.build(line.row) for line, _ in lines))
    one_build = f" Skidway {builds[0]}." if len(builds) == 1 else ""
    footnotes = [] if one_build else [f"[{number}] Skidway {build}" for number, build in enumerate(builds, 1)]
    bottom = TOP + ROW_HEIGHT * len(lines)
    height = bottom + FOOTNOTE_HEIGHT * len(footnotes) + (12 if footnotes else 4)
    title = "Skidway and Apache Kafka, each on one core"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{title}" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}"><style>{STYLE}</style>',
        '<rect class="paper" width="100%" height="100%" rx="8"/>',
        f'<text class="strong" x="16" y="28">{title}</text>',
        f'<text x="16" y="48">Medians. Each pair of bars has its own scale.{escape(one_build)}</text>',
    ]
    for y, colour, name in ((28, OURS, "Skidway"), (48, THEIRS, f"Kafka {version}")):
        parts.append(f'<rect x="{WIDTH - 110}" y="{y - 10}" width="11" height="11" rx="2" fill="{colour}"/>')
        parts.append(f'<text x="{WIDTH - 93}" y="{y}">{name}</text>')
    for index, (line, ratio) in enumerate(lines):
        top = TOP + ROW_HEIGHT * index
        parts.append(f'<path class="rule" d="M16 {top}H{WIDTH - 16}"/>')
        parts.append(f'<text class="name" x="16" y="{top + 21}">{line.title}</text>')
        beneath = f"{'more' if line.more_is_better else 'less'} is better"
        beneath += "" if one_build else f" [{builds.index(results.build(line.row)) + 1}]"
        parts.append(f'<text x="16" y="{top + 37}">{escape(beneath)}</text>')
        values = [results.median(line.row, side, line.metric) or 0 for side in (line.ours, line.theirs) if side]
        for y, colour, value in zip((top + 9, top + 25), (OURS, THEIRS), values, strict=True):
            length = max(LONGEST_BAR * value / max(values), 1.5)
            parts.append(f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="13" rx="2" fill="{colour}"/>')
            parts.append(f'<text x="{LEFT + length + 6:.1f}" y="{y + 11}">{figure(value)} {line.unit}</text>')
        factor = max(ratio, 1 / ratio)
        verdict = "better" if (ratio >= 1) == line.more_is_better else "worse"
        words = "even" if factor < 1.05 else f"{factor:.{int(factor < 10)}f}&#215; {verdict}"
        parts.append(f'<text class="strong" x="{WIDTH - 16}" y="{top + 28}" text-anchor="end">{words}</text>')
    for number, footnote in enumerate(footnotes, 1):
        parts.append(f'<text x="16" y="{bottom + FOOTNOTE_HEIGHT * number}">{escape(footnote)}</text>')
    return "\n".join([*parts, "</svg>\n"])
