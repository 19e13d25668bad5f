"""Groups against columns as a shaded table, which suits categories, counts and many columns."""

import numpy as np
from matplotlib.axes import Axes

from miscela.models.model import Grouping
from miscela.report.drawing.style import INK, LITERAL
from miscela.report.traits import Trait, largest, most_telling, traits_within
from miscela.words import group_label, percent, short

_MOST_TRAITS, _MOST_GROUPS, _MOST_WITH_FIGURES = 20, 24, 7
_ALL_NAMES = 44  # characters across the figure
_FULL_SHADE = 2.0  # standard deviations


def shown_traits(model: Grouping) -> list[Trait]:
    return most_telling(traits_within(model, _MOST_TRAITS), _MOST_TRAITS)


def height_of(model: Grouping) -> float:
    """In inches, for a figure that holds only this."""
    return 1.2 + 0.22 * max(len(shown_traits(model)), 3)


def profiles(ax: Axes, model: Grouping) -> None:
    shares, traits = model.weights, shown_traits(model)
    groups = largest(shares, _MOST_GROUPS)
    contrasts = np.array([trait.contrasts[groups] for trait in traits])
    mesh = ax.pcolormesh(contrasts, cmap="RdBu_r", clim=(-_FULL_SHADE, _FULL_SHADE), ec="white")
    labels, size = [*map(str, groups)], 7
    if len(groups) <= _MOST_WITH_FIGURES:
        labels, size = [_heading(model, x, _ALL_NAMES // len(groups)) for x in groups], 9
        for (row, column), contrast in np.ndenumerate(contrasts):
            ink = "white" if abs(contrast) > 0.6 * _FULL_SHADE else INK
            figure = traits[row].shown()[groups[column]]
            ax.text(column + 0.5, row + 0.5, figure, ha="center", va="center", size=9, color=ink)
    bar = ax.figure.colorbar(mesh, ax=ax, ticks=[-_FULL_SHADE, 0, _FULL_SHADE], aspect=30)
    bar.ax.set_yticklabels(["low", "average", "high"], size=9, rotation=90, va="center")
    ax.set_xticks(np.arange(0.5, len(groups)), labels, size=size, **LITERAL)
    ax.set_yticks(
        np.arange(0.5, len(traits)),
        [trait.label(34 if trait.category else 26) for trait in traits],
        size=9,
        **LITERAL,
    )
    ax.set_xlabel("Group" if len(groups) == len(shares) else f"The {len(groups)} largest groups")
    ax.invert_yaxis()
    ax.tick_params(length=0)
    ax.set_frame_on(False)


def _heading(model: Grouping, group: int, width: int) -> str:
    words = (short(word, width) for word in group_label(group, model._group_names).split()[:3])
    return "\n".join([*words, percent(model.weights[group])])
