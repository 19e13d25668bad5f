// Users' text reaches the page only through textContent.
(() => {
  const data = JSON.parse(document.getElementById("map-data").textContent);
  const [figure, plot, tip, groupings, groups] = ["map", "map-plot", "map-tip", "map-grouping", "map-group"]
    .map((id) => document.getElementById(id));
  const MOST_NUMBERED = 80;
  const size = Math.max(3, Math.min(8, 260 / Math.sqrt(data.x.length)));
  const current = () => data.groupings[groupings.selectedIndex];
  const keyOf = (group) => current().keys.at(group);
  const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

  function number(key, rows) {
    // On a row, since the middle of a curved group may lie outside it.
    const [x, y] = [data.x, data.y].map((axis) => median(rows.map((row) => axis[row])));
    const [width, height] = data.ranges.map(([low, high]) => high - low || 1);
    const apart = (row) => Math.hypot((data.x[row] - x) / width, (data.y[row] - y) / height);
    const row = rows.reduce((best, next) => (apart(next) < apart(best) ? next : best));
    const font = { size: current().keys.length > 12 ? 11 : 15, color: "#1f2933" };
    return { x: data.x[row], y: data.y[row], text: `${key.group}`, showarrow: false, font, bgcolor: "rgba(255, 255, 255, 0.8)", borderpad: 0, yshift: 9 };
  }

  function trace(rows, marker) {
    const [x, y] = [data.x, data.y].map((axis) => rows.map((row) => axis[row]));
    return { x, y, customdata: rows, mode: "markers", hoverinfo: "none", marker };
  }

  function draw() {
    const { of, keys } = current();
    const placed = of.map((_, row) => row).filter((row) => data.x[row] !== null);
    const isChosen = (group) => groups.value === "" || group === Number(groups.value);
    const [lit, dim] = [true, false].map((wanted) => placed.filter((row) => isChosen(of[row]) === wanted));
    const numbered = keys.filter((key) => key.group >= 0 && isChosen(key.group));
    const annotations = (numbered.length > MOST_NUMBERED || keys.length === 1 ? [] : numbered)
      .map((key) => [key, lit.filter((row) => of[row] === key.group)])
      .filter(([, rows]) => rows.length)
      .map(([key, rows]) => number(key, rows));
    const [xaxis, yaxis] = data.ranges.map((range, at) => ({
      range: [...range], visible: data.axes.length > 0, title: { text: data.axes[at] }, zeroline: false, automargin: true,
    }));
    const traces = [
      trace(dim, { size, color: "#d5dae0" }),
      trace(lit, { size: dim.length ? size + 2 : size, opacity: 0.8, color: lit.map((row) => keyOf(of[row]).colour) }),
    ];
    const layout = { xaxis, yaxis, annotations, showlegend: false, hovermode: "closest", uirevision: 1, margin: { l: 8, r: 8, t: 8, b: 8 } };
    return Plotly.react(plot, traces, layout, { displayModeBar: false, responsive: true });
  }

  function listGroups() {
    groups.replaceChildren(new Option("All groups", ""), ...current().keys.map((key) => new Option(key.label, key.group)));
  }

  function line(text, tag = "div") {
    return Object.assign(document.createElement(tag), { textContent: text });
  }

  function point({ points: [{ customdata: row }], event }) {
    const [place, text, ...cells] = data.rows[row];
    const values = cells.map((cell, at) => line(`${data.columns[at]}: ${cell}`));
    tip.replaceChildren(line(keyOf(current().of[row]).label, "strong"), line(place), line(text), ...values);
    tip.hidden = false;
    const box = figure.getBoundingClientRect();
    const left = Math.min(event.clientX - box.left + 12, box.width - tip.offsetWidth);
    const y = event.clientY - box.top;
    const top = y + tip.offsetHeight > plot.offsetHeight ? y - tip.offsetHeight - 12 : y + 16;
    Object.assign(tip.style, { left: `${Math.max(left, 0)}px`, top: `${Math.max(top, 0)}px` });
  }

  groupings.append(...data.groupings.map((each) => new Option(each.title)));
  listGroups();
  figure.classList.add("live");
  groupings.addEventListener("change", () => { listGroups(); draw(); });
  groups.addEventListener("change", draw);
  draw().then(() => {
    plot.on("plotly_hover", point);
    plot.on("plotly_unhover", () => { tip.hidden = true; });
    plot.on("plotly_click", ({ points: [{ customdata: row }] }) => {
      const group = `${current().of[row]}`;
      groups.value = groups.value === group ? "" : group;
      draw();
    });
  });
})();
