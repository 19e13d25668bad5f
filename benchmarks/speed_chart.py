"""The time for an iteration in each library, as dots on a logarithmic axis."""

_STYLES = {  # Okabe and Ito's colours, and shapes that tell them apart in grey
    "miscela": ("#0072b2", "o"),
    "oneDAL": ("#009e73", "D"),
    "scikit-learn": ("#e69f00", "s"),
    "mclust": ("#cc79a7", "^"),
}


def draw_chart(races, path):
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, (colour, marker) in _STYLES.items():
        points = []
        for place, race in enumerate(races):
            seconds = race.ours if name == "miscela" else race.peers.get(name)
            if seconds is None:
                continue
            points.append((seconds, place))
            if name != "miscela":
                ratio, rise = seconds / race.ours, -13 if name == "oneDAL" else 7
                label = f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.1f}×"
                placing = {"textcoords": "offset points", "ha": "center", "size": 8.5}
                axes.annotate(label, points[-1], (0, rise), **placing)
        if points:
            axes.scatter(*zip(*points, strict=True), color=colour, marker=marker, label=name)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(lambda s, _: f"{s:g} s" if s >= 1 else f"{s * 1000:g} ms")
    axes.set_xlabel("Time for one iteration; labels give the multiple of miscela's")
    axes.set_yticks(range(len(races)), [str(race.case) for race in races])
    axes.set_ylim(len(races) - 0.4, -0.7)
    axes.tick_params(axis="y", length=0)
    axes.grid(color="0.9")
    axes.set_axisbelow(True)
    axes.spines[["left", "right", "top"]].set_visible(False)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=len(_STYLES), frameon=False)
    with rc_context({"svg.hashsalt": "miscela"}):  # The same figures give the same file.
        figure.savefig(path, metadata={"Date": None})
