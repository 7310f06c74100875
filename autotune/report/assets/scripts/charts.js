"use strict";
// A chart in the reader's colours and width, and what of it is in view.

const PAPER = { ink: "#000000", muted: "#59636f", rule: "#dde1e6", card: "#ffffff" };
const PLOT_HEIGHT = 330;  // with its axes. The legend comes on top of that, however long it is.
const PRINTED = { colors: PAPER, width: 660, height: 270 };
const SAVED = { colors: PAPER, width: 640, height: 390 };
const AXES = ["xaxis", "yaxis"];

function screenColors() {
  const style = getComputedStyle(document.documentElement);
  return Object.fromEntries(Object.keys(PAPER).map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
}

// Breaks Plotly's escaped text into lines, at spaces where it has any, and never inside an entity such as &lt;.
function wrapped(text, length) {
  const character = "(?:&\\w+;|[^&])";
  const line = new RegExp(`${character}{1,${length}}(?: |$)|${character}{1,${length}}`, "gu");
  return text.split("<br>").flatMap((part) => part.match(line) ?? []).join("<br>");
}

function themed(block, { colors, width, height }) {
  const axis = {
    gridcolor: "rule", linecolor: "muted", showline: true, zeroline: false,
    ticks: "outside", ticklen: 4, tickcolor: "muted", automargin: true, title: { standoff: 8 },
  };
  const layout = {
    width,
    height,
    font: { family: "system-ui, Helvetica, Arial, sans-serif", size: 12, color: "ink" },
    paper_bgcolor: "card",
    plot_bgcolor: "card",
    margin: { l: 10, r: 14, t: 14, b: 10 },
    bargap: 0.35,
    hovermode: "closest",
    hoverlabel: { bgcolor: "card", bordercolor: "muted", font: { color: "ink" }, align: "left" },
    // On a touch screen, a drag has to scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    uirevision: 1,  // a chart that is drawn again keeps its zoom and its hidden series
    template: { layout: { xaxis: axis, yaxis: axis } },
    ...block.layout,
    legend: {
      orientation: "h", xref: "container", x: 0, yref: "container", y: 0, yanchor: "bottom",
      traceorder: "normal", maxheight: 10_000, ...block.layout.legend,
    },
  };
  const data = block.traces.map((trace) => ({ ...trace, name: wrapped(trace.name, Math.floor((width - 50) / 7.5)) }));
  return JSON.parse(JSON.stringify({ data, layout }), (key, value) =>
    key.endsWith("color") && typeof value === "string" ? (colors[value] ?? value) : value);
}

async function drawWithLegend(plot, figure) {
  const { height } = figure.layout;
  const needed = () => Math.round(height + (plot._fullLayout?.showlegend ? plot._fullLayout.legend._height : 0));
  const config = { displayModeBar: false };
  await Plotly.react(plot, { data: figure.data, layout: { ...figure.layout, height: needed() }, config });
  if (plot.layout.height !== needed()) await Plotly.relayout(plot, { height: needed() });
}

class Chart {
  constructor(card, block) {
    Object.assign(this, { card, block, plot: card.querySelector(".plot") });
  }

  async draw(style = { colors: screenColors(), width: Math.max(this.plot.clientWidth, 200), height: PLOT_HEIGHT }) {
    if (this.drawn === JSON.stringify(style)) return;
    this.drawn = JSON.stringify(style);
    await drawWithLegend(this.plot, themed(this.block, style));
  }

  get hidden() {
    return this.plot.data.map((trace) => trace.visible === "legendonly");
  }

  // The axes whose range is set, by the reader or by the figure.
  get bounded() {
    return AXES.filter((name) => this.plot._fullLayout[name].autorange === false);
  }

  get remark() {
    const isZoomed = this.bounded.some((name) => String(this.plot._fullLayout[name].range) !== String(this.block.layout[name].range));
    return isZoomed ? "zoomed" : this.hidden.includes(true) ? "filtered" : "";
  }

  async svg() {
    await this.draw();
    const { data, layout } = themed(this.block, SAVED);
    this.hidden.forEach((isHidden, index) => { data[index].visible = !isHidden; });
    for (const name of this.bounded) Object.assign(layout[name], { autorange: false, range: [...this.plot._fullLayout[name].range] });
    layout.showlegend = this.plot._fullLayout.showlegend;
    const copy = document.body.appendChild(element("div", { className: "offscreen" }));
    try {
      await drawWithLegend(copy, { data, layout });
      const url = await Plotly.toImage(copy, { format: "svg", width: null, height: null });
      return decodeURIComponent(url.slice(url.indexOf(",") + 1));
    } finally {
      Plotly.purge(copy);
      copy.remove();
    }
  }

  // The rows that are in view. A row with a place in each of several series loses the cells of those that are not.
  async data() {
    await this.draw();
    const { columns, rows, places, traces } = this.block;
    const { hidden, remark } = this;
    if (!remark) return { columns, rows, remark };
    const shownSeries = new Set(traces.filter((_, index) => !hidden[index]).map(({ series }) => series));
    const hiddenSeries = new Set(traces.map(({ series }) => series).filter((series) => !shownSeries.has(series)));
    const [hasX, hasY] = AXES.map((name) => {
      const axis = this.plot._fullLayout[name];
      const [low, high] = axis.range.map((end) => axis.r2l(end)).sort((a, b) => a - b);
      return (value) => value === null || axis.autorange || (low <= axis.d2l(value) && axis.d2l(value) <= high);
    });
    const isInView = ([series, x, y]) => !hiddenSeries.has(series) && hasX(x) && hasY(y);
    const cellsOf = (some) => new Set(some.map(([, , , column]) => column));
    const [everyPlace, kept] = [places.flat(), []];
    rows.forEach((row, index) => {
      const inView = places[index].filter(isInView);
      if (places[index].length && !inView.length) return;
      const [drawn, seen] = [cellsOf(places[index]), cellsOf(inView)];
      kept.push(row.map((cell, column) => (drawn.has(columns[column]) && !seen.has(columns[column]) ? null : cell)));
    });
    const [drawn, seen] = [cellsOf(everyPlace), cellsOf(everyPlace.filter(([series]) => !hiddenSeries.has(series)))];
    const stays = (_, column) => !drawn.has(columns[column]) || seen.has(columns[column]);
    return { columns: columns.filter(stays), rows: kept.map((row) => row.filter(stays)), remark };
  }
}
