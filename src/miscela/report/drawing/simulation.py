"""Real rows beside rows drawn from the model. If the model is right, they look alike."""

from collections.abc import Sequence
from dataclasses import replace

from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from miscela.report.drawing import planes, style
from miscela.report.drawing.bins import extended
from miscela.report.drawing.histogram import bars, edges_for, panel
from miscela.report.drawing.scatter import dots
from miscela.report.drawing.scene import Scene


def simulation(
    axes: Sequence[Axes], real: Scene, positions: Sequence[int], seed: int, title: str = "Real"
) -> None:
    drawn, first = real.simulated(seed), positions[0]
    trait = real.numeric.get(first)
    for ax, scene in zip(axes, (real, drawn), strict=True):
        if len(positions) == 2:
            dots(ax, scene, planes.of_columns(scene, positions))
        elif trait:
            # A model can put rows where no real one is, and that is just what should show.
            reach = real.extent(drawn.rows[:, first], trait.values)
            bars(ax, scene, first, extended(edges_for(real, trait), *reach), style.MUTED)
            style.label_axes(ax, trait.label(), "Rows")
        else:
            panel(ax, replace(scene, sample=scene.sample._replace(groups=None)), first)
    view = Bbox.union([ax.viewLim for ax in axes])
    for ax, name in zip(axes, (title, "Simulated"), strict=True):
        ax.set(xlim=view.intervalx, ylim=view.intervaly)
        ax.set_title(name, size=10)
        style.narrow_labels(ax)
    axes[1].set_ylabel("")
    axes[1].tick_params(labelleft=not trait)
