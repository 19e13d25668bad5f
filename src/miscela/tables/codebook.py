"""What an SPSS or Stata file says of a column, beside its values."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import polars as pl

_NO_ANSWER = re.compile(
    r"refus|declin|(don.?t|do not|not) know|\bno (answer|response|reply)|missing|unknown"
    r"|not (applicable|asked|answered|stated|ascertained)|inapplicable|^(dk|n/?a)$",
    re.IGNORECASE,
)


class CodebookEntry(NamedTuple):
    label: str
    """What the column is, such as the wording of a question. May be empty."""
    values: Mapping[Any, str]
    """The label of each code that has one. No two are the same."""

    @staticmethod
    def of(label: str | None, values: Mapping[Any, str]) -> "CodebookEntry":
        named = {code: text.strip() for code, text in values.items() if text.strip()}
        uses = Counter(named.values())
        distinct = {c: x if uses[x] == 1 else f"{x} ({_spelt(c)})" for c, x in named.items()}
        return CodebookEntry((label or "").strip(), distinct)

    def is_nominal(self, codes: pl.Series) -> bool:
        """Whether words stand for all the codes, unlike on a scale with only its ends labelled."""
        used = codes.drop_nulls().unique().to_list() if self.values else ()
        is_labelled = all(code in self.values for code in used)
        return is_labelled and 2 * sum(self.values[x] != _spelt(x) for x in used) > len(used)

    def as_text(self, codes: pl.Series) -> pl.Series:
        """An enum in the order of the codes, where one that has no label stands for itself."""
        used = codes.drop_nulls().unique().sort()
        texts = [self.values.get(code, _spelt(code)) for code in used]
        if len({*texts}) < len(texts):  # A label spells another code.
            texts = [f"{text} ({_spelt(code)})" for text, code in zip(texts, used, strict=True)]
        labels = codes.replace_strict(used, texts, default=None, return_dtype=pl.String)
        return labels.cast(pl.Enum(texts))

    def non_answers(self, codes: pl.Series) -> set[float]:
        """The codes among these whose labels say that there was no answer."""
        suspects = {code for code, text in self.values.items() if _NO_ANSWER.search(text)}
        return suspects & {*codes.unique()} if suspects else set()


def _spelt(code: Any) -> str:
    return f"{code:.15g}" if isinstance(code, float) else str(code)
