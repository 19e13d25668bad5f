"""The map of a clustering: where each row lies, and what the page's script needs to draw it."""

import html
import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from miscela.arrays import Floats, Integers
from miscela.clustering.display import map_axes
from miscela.clustering.graph import neighbours
from miscela.data.threads import serial_blas
from miscela.report.describing import described_columns
from miscela.report.drawing import planes
from miscela.report.drawing.scene import Scene
from miscela.report.drawing.style import colour_of
from miscela.report.findings import Findings, Pinned, PlotSample
from miscela.report.record import plain
from miscela.words import NOISE, counted, exact, group_title, percent, short

_MOST_VALUES, _LONGEST_TEXT, _MOST_BYTES = 8, 300, 1_200_000
_UNPINNED_ROWS = 1000
_NEAR, _FEWEST_UNFOLDED = 5, 40
# A flat view keeps distances, so it is used unless it mixes this many more rows with other groups.
_MIXED = 0.02


class Atlas:
    """Without pinned rows it shows some of the findings' sample, and can only be drawn."""

    def __init__(self, findings: Findings, pinned: Pinned | None = None) -> None:
        assert findings.levels
        self._findings, self._levels, model = findings, findings.levels, findings.model
        if pinned is None:
            rows = np.random.default_rng(0).permutation(findings.sample.rows)[:_UNPINNED_ROWS]
            pinned = Pinned(rows, model.predict(model._coded(rows)), (), ())
        self._pinned, sample = pinned, PlotSample(pinned.values, groups=pinned.groups)
        self.scene = Scene(model, sample, findings.total_weight, rings_doubts=False)

    @cached_property
    @serial_blas
    def plane(self) -> planes.Plane:
        """The columns themselves if two suffice, else a flat view, and else t-SNE."""
        scene, (rows, groups, *_), model = self.scene, self._pinned, self._levels.level.model
        if len(scene.numeric) == rows.shape[1] == 2:
            return planes.of_columns(scene, [0, 1])
        spaces = model.root.space, *(each.model.space for each in model.divisions)
        points = np.hstack([space.transform(rows) for space in spaces])
        # The noise parts equal rows, which would otherwise hide each other.
        points = np.random.default_rng(0).normal(points, 0.02 * points.std() + 1e-9)
        flat = points @ map_axes(points, groups)
        if points.shape[1] == 1:
            flat[:, 1] = np.random.default_rng(1).random(len(flat))
        k = len(scene.model.weights)
        may_unfold = len(rows) >= _FEWEST_UNFOLDED and points.shape[1] > 2 and k > 1
        if may_unfold and _mixed(flat, groups) > _mixed(points, groups) + _MIXED:
            return planes.of_points(scene, _unfolded(points, k), is_flat=False)
        return planes.of_points(scene, flat)

    def data(self) -> dict[str, Any]:
        """Users' text is cut as short as it must be for the page to stay small."""
        findings, plane, (values, groups, places, texts) = self._findings, self.plane, self._pinned
        model, limits = findings.model, plane.limits(self.scene)
        shown = described_columns(model, _MOST_VALUES, bool(findings.texts))
        cells = [_cells(values[:, at], model._schema.categories[at]) for at in shown]
        points = np.where(np.isnan(plane.points).any(1), np.nan, plane.points.T)
        digits = np.ceil(4 - np.log10(np.ptp(limits, axis=1))).astype(int)
        x, y = map(plain, map(np.round, points, digits))
        keywords = findings.texts.keywords if findings.texts else ()
        groupings = [
            _grouping("This report", groups, model.weights, findings.group_names, keywords)
        ]
        for at, other in enumerate(self._levels.alternatives):
            own = other.model.predict(values)
            shares = np.bincount(own + 1, None, other.model.n_groups + 1)[1:] / len(own)
            groupings.append(_grouping(f"Alternative {at}", own, shares))
        found: dict[str, Any] = {
            "x": x,
            "y": y,
            # The library reads its labels as HTML.
            "axes": [html.escape(each, quote=False) for each in plane.labels] * plane.has_scale,
            "ranges": limits.tolist(),
            "columns": [short(model.columns[at]) for at in shown],
            "groupings": groupings,
        }
        for length in _LONGEST_TEXT, 150, 80, 40, 20, 8:
            found["rows"] = [
                [short(each or "", length) for each in row]
                for row in zip(places, texts, *cells, strict=True)
            ]
            if len(json.dumps(found)) <= _MOST_BYTES:
                break
        return found


def _grouping(
    title: str,
    groups: Integers,
    shares: Floats,
    names: Sequence[str] = (),
    keywords: Sequence[Sequence[str]] = (),
) -> dict[str, Any]:
    abouts = dict(enumerate(map(percent, shares)))
    abouts |= {group: ", ".join(words[:3]) for group, words in enumerate(keywords) if words}
    if NOISE in groups:
        abouts[NOISE] = "no group"
    keys = [
        {
            "group": x,
            "label": f"{group_title(x, names)}: {short(about, 50)}",
            "colour": colour_of(x),
        }
        for x, about in abouts.items()
    ]
    return {
        "title": f"{title}: {counted(len(shares), 'group')}",
        "of": groups.tolist(),
        "keys": keys,
    }


def _cells(values: Floats, categories: tuple[str, ...] | None) -> list[str]:
    return [exact(categories[int(x)] if categories and x >= 0 else x) for x in values.tolist()]


def _mixed(points: Floats, groups: Integers) -> float:
    """The share of the rows' nearest neighbours that are of another group."""
    return float(np.mean(groups[neighbours(points, _NEAR).positions] != groups[:, None]))


def _unfolded(points: Floats, n_groups: int) -> Floats:
    """It is not told the groups, so it parts only those that are apart."""
    from sklearn.manifold import TSNE

    perplexity = np.clip(len(points) / n_groups / 1.5, 5, min(30, len(points) / 4))
    layout = TSNE(perplexity=perplexity, max_iter=500, angle=0.8, random_state=0)
    return np.asarray(layout.fit_transform(points), float)
