"""Draws tables as panels of bars, in SVG. A bar is a median, and its whisker the range."""

from html import escape

from figures import number

WIDTH = 860
MARGIN = 24
BARS_LEFT = 280
BARS_WIDTH = 460
ROW = 26
BAR = 16
INK, FAINT, OURS, THEIRS, RULE = "#1f2328", "#59636e", "#0969da", "#afb8c1", "#d1d9e0"


def text(x, y, words, fill=INK, size=13, more=""):
    return (
        f'<text x="{x:.1f}" y="{y}" fill="{fill}" font-size="{size}"{more}>{escape(words)}</text>'
    )


def bar(figure, top, scale):
    is_ours = figure.label.startswith("Runfleet")
    weight = ' font-weight="600"' if is_ours else ""
    low, high = (BARS_LEFT + scale * pick(figure.rounds) for pick in (min, max))
    middle = top + BAR // 2
    yield text(BARS_LEFT - 10, top + 13, figure.label, more=f' text-anchor="end"{weight}')
    yield (
        f'<rect x="{BARS_LEFT}" y="{top}" width="{max(scale * figure.median, 1):.1f}" '
        f'height="{BAR}" fill="{OURS if is_ours else THEIRS}"/>'
    )
    if high - low >= 2:
        whisker = f"M{low:.1f} {middle - 4}v8m0 -4H{high:.1f}m0 -4v8"
        yield f'<path d="{whisker}" fill="none" stroke="{INK}"/>'
    yield text(high + 8, top + 13, f"{number(figure.median)} {figure.unit}", more=weight)


def draw(tables, caption):
    shapes, top = [], MARGIN
    for table in tables:
        better = "less" if table.figures[0].unit == "ms" else "more"
        shapes.append(text(MARGIN, top + 14, table.title, size=15, more=' font-weight="600"'))
        hint = f"{better} is better"
        shapes.append(text(WIDTH - MARGIN, top + 14, hint, FAINT, 12, ' text-anchor="end"'))
        shapes.append(f'<path d="M{MARGIN} {top + 22}H{WIDTH - MARGIN}" stroke="{RULE}"/>')
        top += 34
        scale = BARS_WIDTH / max(max(figure.rounds) for figure in table.figures)
        for figure in table.figures:
            shapes += bar(figure, top, scale)
            top += ROW
        top += 16
    for line in caption:
        shapes.append(text(MARGIN, top + 6, line, FAINT, 12))
        top += 18
    height = top + MARGIN // 2
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">'
    )
    title = "<title>Runfleet and its peers</title>"
    paper = f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>'
    return "\n".join([head, title, paper, *shapes, "</svg>\n"])
