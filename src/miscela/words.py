"""Numbers, lists and users' text, as a reader should see them."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence

NOISE = -1

_UNSEEN = {"Cc", "Cs", "Cn", "Zl", "Zp"}
_DIRECTION_CHANGES = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
_MOST_DECIMALS, _MOST_DIGITS = 6, 12


def visible(text: str) -> str:
    """Spell out the characters that would act on a terminal or a page instead of showing."""
    return text if text.isprintable() else "".join(map(_spelt, text))


def _spelt(character: str) -> str:
    acts = (
        unicodedata.category(character) in _UNSEEN
        or unicodedata.bidirectional(character) in _DIRECTION_CHANGES
    )
    return ascii(character)[1:-1] if acts else character


def short(text: str, length: int = 40) -> str:
    """Visible, and cut in the middle, since long names tend to differ at their ends."""
    text = visible(text)
    if len(text) <= length:
        return text
    tail = (length - 3) // 3
    return f"{text[: length - 3 - tail]}...{text[-tail:]}"


def listed(items: Iterable[str], most: int = 8) -> str:
    """As in "a, b and c", or "a, b and 5 more"."""
    shown = list(items)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def percent(share: float, decimals: int = 0) -> str:
    """Never rounds some to none, or most to all."""
    least = 10.0**-decimals
    shown = round(100 * float(share), decimals)
    if share > 0 and shown == 0:
        return f"<{least:g}%"
    if share < 1 and shown == 100:
        return f">{100 - least:g}%"
    return f"{share:.{decimals}%}"


def p_value(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def exact(value: float | str | None, spread: float = 0.0) -> str:
    """A cell as it was typed, or if nobody types so many digits, those that show the spread."""
    if isinstance(value, str):
        return short(value)
    if value is None or math.isnan(value):
        return "missing"
    typed = f"{value:.{_MOST_DIGITS}g}"
    if float(typed) == value:
        return typed
    return rounding_for([spread])(value) if abs(value) > 1e3 * spread > 0 else f"{value:.6g}"


def total(value: float) -> str:
    return f"{value:,.0f}" if 1e5 <= value < 10**_MOST_DIGITS else f"{value:,.6g}"


def rounding_for(spreads: Iterable[float]) -> Callable[[float], str]:
    """A format that keeps two digits of the least spread, in whatever units."""
    least = min((spread for spread in spreads if 0 < spread < math.inf), default=None)
    if least is None:
        return "{:.6g}".format
    decimals = 1 - math.floor(math.log10(least))

    def rounded(value: float) -> str:
        if not math.isfinite(value):
            return f"{value:g}"
        digits = math.floor(math.log10(abs(value) or least)) + 1 + decimals
        if abs(decimals) <= _MOST_DECIMALS and digits <= _MOST_DIGITS:
            return f"{value:z.{max(decimals, 0)}f}"
        return f"{value:.{min(max(digits, 1), _MOST_DIGITS) - 1}e}"

    return rounded


def group_label(group: int, names: Sequence[str | None] = ()) -> str:
    """A group's number, as in the `group` column, with its name if it has one."""
    if group == NOISE:
        return "noise"
    name = names[group] if group < len(names) else None
    return str(group) if name is None else f"{group} ({short(name, 24)})"


def group_title(group: int, names: Sequence[str | None] = ()) -> str:
    return "Noise" if group == NOISE else f"Group {group_label(group, names)}"


def counted(number: int, noun: str, plural: str = "s") -> str:
    return f"{number:,} {noun}{'' if number == 1 else plural}"
