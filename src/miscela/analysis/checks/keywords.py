"""The words and phrases that set each group's texts apart.

A term scores p log(p / q) √s, where p is the share of the group's texts that have it, q that of the
other groups', and s the share of its own texts that are in the group. So it must be both common
there and rare elsewhere, and no list of stop words, nor any language, is assumed.
"""

from typing import Self

import polars as pl

from miscela.analysis.predictions import Predictions
from miscela.report.findings import Texts
from miscela.tables.roles import WORD

_KEYWORDS, _CANDIDATES = 8, 40
_MOST_TEXTS, _FEWEST_IN_GROUP, _LONGEST = 30_000, 50, 1000
_LONGEST_WORD = 40
_LEAST_LIFT, _LEAST_SCORE = 1.5, 0.04  # the second, of the group's best
# A phrase takes the place of a word if it is in this share of the word's texts.
_BOUND = 0.7


class Keywords:
    """Keeps a bounded sample of each group's texts, whatever their order."""

    def __init__(self, column: str, n_groups: int) -> None:
        self._column, self._n_groups = column, n_groups
        self._texts = pl.DataFrame(schema={"group": pl.Int64, "text": pl.String})

    def add(self, predictions: Predictions) -> None:
        assert predictions.texts is not None
        texts = predictions.texts.str.slice(0, _LONGEST)
        new = pl.DataFrame([predictions.groups, texts], self._texts.schema, orient="col")
        is_kept = pl.Series((predictions.groups >= 0) & (predictions.unit_weights > 0))
        self._include(new.filter(is_kept).drop_nulls())

    def __add__(self, other: Self) -> Self:
        self._include(other._texts)
        return self

    def _include(self, texts: pl.DataFrame) -> None:
        most = max(_MOST_TEXTS // self._n_groups, _FEWEST_IN_GROUP)
        both = pl.concat([self._texts, texts]).unique()
        self._texts = both.filter(pl.col("text").hash().rank("ordinal").over("group") <= most)

    def result(self) -> Texts:
        found: list[list[str]] = [[] for _ in range(self._n_groups)]
        for (group,), own in self._scores().group_by("group"):
            found[group] = _chosen(dict(own.head(_CANDIDATES).select("term", "texts").iter_rows()))
        return Texts(self._column, found)

    def _scores(self) -> pl.DataFrame:
        term, inside, size = pl.col("term"), pl.col("texts"), pl.col("size")
        texts = self._texts.with_row_index("row").with_columns(size=pl.len().over("group"))
        words = texts.with_columns(term=pl.col("text").str.to_lowercase().str.extract_all(WORD))
        words = words.drop("text").explode("term", empty_as_null=False)
        follows = pl.col("row") == pl.col("row").shift(-1)
        pairs = words.with_columns(pl.when(follows).then(term + " " + term.shift(-1)))
        is_term = term.str.contains(r"\p{L}") & (term.str.len_chars() <= _LONGEST_WORD)
        terms = pl.concat([words, pairs]).filter(is_term).unique(["row", "term"])
        counts = terms.group_by("group", "term", "size").agg(texts=pl.len())
        n, everywhere = texts.height, inside.sum().over("term")
        # Half a text is taken from the group and given to the others, so chance does not win.
        p, q = (inside - 0.5) / size, (everywhere - inside + 0.5) / (n - size + 1)
        lift = p / (q if self._n_groups > 1 else 0.5 / max(n, 1))
        scored = counts.with_columns(score=p * lift.log() * (inside / everywhere).sqrt())
        kept = scored.filter(inside > 1, lift > _LEAST_LIFT)
        kept = kept.filter(pl.col("score") > _LEAST_SCORE * pl.col("score").max().over("group"))
        return kept.sort("score", "term", descending=[True, False])


def _chosen(counts: dict[str, int]) -> list[str]:
    """From the best terms and their counts, those that do not repeat each other."""
    chosen: list[str] = []
    used: set[str] = set()
    for term, count in counts.items():
        words = term.split()
        if len(words) > 1 and any(count < _BOUND * counts.get(x, 0) for x in words):
            continue
        phrases = (
            x for x in counts if term in x.split() and x != term and counts[x] >= _BOUND * count
        )
        words = next((x.split() for x in phrases if used.isdisjoint(x.split())), words)
        if used.isdisjoint(words):
            chosen.append(
                ("" if all(len(x) == 1 and not x.isascii() for x in words) else " ").join(words)
            )
            used.update(words)
    return chosen[:_KEYWORDS]
