"""Which spellings in a column of words are one answer, and which are no answer."""

import re
from collections import defaultdict
from collections.abc import Iterable

MISSING_TEXT = (
    *("", ".", "?", "NA", "na", "N/A", "n/a", "N/a", "N.A.", "n.a.", "#N/A", "<NA>"),
    *("NaN", "nan", "NULL", "null", "Null"),
)

_TRUTHS = dict.fromkeys(["y", "yes", "t", "true", "1"], "yes")
_TRUTHS |= dict.fromkeys(["n", "no", "f", "false", "0"], "no")
_ALLELES = re.compile(r"(?:([^\W\d])\1+)+")  # as in Aa and AaBb, or the rating Aaa


def synonyms(names: Iterable[str]) -> list[list[str]]:
    """The sets of these that differ only in letter case or spaces, or as a word and its initial."""
    alike = defaultdict(list)
    for name in names:
        folded = " ".join(name.casefold().split())
        alike[name if _ALLELES.fullmatch(folded) else folded].append(name)
    # Keys such as aBc and AbC show that case carries meaning. So may A and a, with nothing else.
    is_meant = any(sum(map(_is_oddly_cased, own)) > 1 for own in alike.values())
    if is_meant or [*alike] == ["a"]:
        return []
    letters = [key for key in alike if len(key) == 1 and key.isalpha()]
    words = [key for key, own in alike.items() if _is_word(own[0])]
    begun = {letter: [word for word in words if word[0] == letter] for letter in letters}
    meanings = {letter: own[0] for letter, own in begun.items() if len(own) == 1}
    if alike.keys() <= _TRUTHS.keys():
        meanings = {key: _TRUTHS[key] for key in alike if _TRUTHS[key] != key}
    if 2 * len(meanings) >= len(letters):
        for key, word in meanings.items():
            alike[word] += alike.pop(key)
    return [own for own in alike.values() if len(own) > 1]


def _is_oddly_cased(name: str) -> bool:
    return name not in (name.lower(), name.upper(), name.title(), name.capitalize())


def _is_word(name: str) -> bool:
    """As against a code such as AB, NE or A+, of which a letter is no short form."""
    is_long = len(name) > 2 or (len(name) == 2 and (name[1].islower() or name == "NO"))
    return name.isalpha() and is_long and not _ALLELES.fullmatch(name.casefold())
