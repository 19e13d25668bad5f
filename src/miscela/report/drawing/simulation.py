"""Real rows beside rows drawn from the model. If the model is right, they look alike."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from miscela.report.drawing import planes, style
from miscela.report.drawing.bins import extended
from miscela.report.drawing.histogram import bars, edges_for, histogram
from miscela.report.drawing.scatter import dots
from miscela.report.drawing.scene import Scene


def simulation(
    axes: Sequence[Axes], real: Scene, positions: Sequence[int], seed: int, title: str = "Real"
) -> None:
    scenes = real, real.simulated(seed)
    if len(positions) == 2:
        for ax, scene in zip(axes, scenes, strict=True):
            dots(ax, scene, planes.of_columns(scene, *positions))
    elif real.domains[positions[0]].is_coded:
        for ax, scene in zip(axes, scenes, strict=True):
            predicted = replace(scene, sample=scene.sample._replace(groups=None))
            histogram(ax, predicted, positions[0], with_legend=False)
    else:
        trait = next(trait for trait in real.numeric if trait.position == positions[0])
        edges = edges_for(real, trait)
        # A model can put rows where no real one is, and that is just what should show.
        reach = real.extent(scenes[1].rows[:, trait.position], trait.values)
        edges = extended(edges, *reach)
        for ax, scene in zip(axes, scenes, strict=True):
            bars(ax, scene, trait.position, edges, style.MUTED)
            style.label_axes(ax, trait.label(), "Rows")
    x, y = (np.ravel(limits) for limits in zip(*map(_limits, axes), strict=True))
    for ax, name in zip(axes, (title, "Simulated"), strict=True):
        ax.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()))
        ax.set_title(name, size=10)
        style.narrow_labels(ax)
    axes[1].set_ylabel("")
    axes[1].tick_params(labelleft=real.domains[positions[0]].is_coded)


def _limits(ax: Axes) -> tuple[tuple[float, float], tuple[float, float]]:
    return ax.get_xlim(), ax.get_ylim()
