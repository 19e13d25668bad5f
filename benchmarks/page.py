"""Tables for docs/performance.md, where each has its place between a pair of comments."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "performance.md"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in lines)


def write(name, text):
    """Replace what stands between `<!-- name -->` and `<!-- /name -->`, less the aims.

    A table that has no place on the page is only printed.
    """
    text = re.sub(r" \(aim [^)]*\)", "", re.sub(r"\*\*([^*]*) \(short\)\*\*", r"\1", text))
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    place = re.compile(f"{re.escape(opening)}.*?{re.escape(closing)}", re.DOTALL)
    page = place.sub(lambda _: f"{opening}\n\n{text}\n\n{closing}", PAGE.read_text("utf-8"))
    PAGE.write_text(page, "utf-8")


def figure(value):
    """Three significant digits at least, and no exponent."""
    return f"{value:,.0f}" if value >= 99.5 else f"{value:.1f}" if value >= 9.95 else f"{value:.3g}"


def duration(seconds):
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{figure(seconds / size)} {unit}"


def judged(text, is_met):
    return text if is_met else f"**{text} (short)**"
