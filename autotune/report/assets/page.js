"use strict";
// Draws the figures and tables that the page holds as JSON. Users' text only ever enters through textContent.

const blocks = JSON.parse(document.getElementById("blocks").textContent);
const blockOf = (card) => blocks[card.dataset.block];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Charts

const PAPER = { ink: "#000000", muted: "#59636f", rule: "#dde1e6", card: "#ffffff" };

function screenColors() {
  const style = getComputedStyle(document.documentElement);
  return Object.fromEntries(Object.keys(PAPER).map((name) => [name, style.getPropertyValue(`--${name}`).trim()]));
}

function themed(block, colors) {
  const axis = {
    gridcolor: "rule", linecolor: "muted", showline: true, zeroline: false,
    ticks: "outside", ticklen: 4, tickcolor: "muted", automargin: true, title: { standoff: 8 },
  };
  const layout = {
    font: { family: "system-ui, Helvetica, Arial, sans-serif", size: 12, color: "ink" },
    paper_bgcolor: "card",
    plot_bgcolor: "card",
    margin: { l: 10, r: 14, t: 14, b: 10 },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    bargap: 0.35,
    hovermode: "closest",
    hoverlabel: { bgcolor: "card", bordercolor: "muted", font: { color: "ink" }, align: "left" },
    // On a touch screen, a drag has to scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    template: { layout: { xaxis: axis, yaxis: axis } },
    ...block.layout,
  };
  return JSON.parse(JSON.stringify({ data: block.traces, layout }), (key, value) =>
    key.endsWith("color") && typeof value === "string" ? (colors[value] ?? value) : value);
}

let drawing = Promise.resolve();

// One chart at a time, and only those on show, so that a page of many studies opens at once.
function drawCharts() {
  for (const card of document.querySelectorAll(".chart")) {
    drawing = drawing.then(async () => {
      const colors = screenColors();
      if (card.closest("details:not([open])") || card.dataset.drawn === colors.card) return;
      const config = { displayModeBar: false, responsive: true };
      await Plotly.react(card.querySelector(".plot"), { ...themed(blockOf(card), colors), config });
      card.dataset.drawn = colors.card;
      await new Promise((resume) => setTimeout(resume));
    }).catch(console.error);
  }
}

async function svgText(block) {
  const url = await Plotly.toImage(themed(block, PAPER), { format: "svg", width: 640, height: 420 });
  return decodeURIComponent(url.slice(url.indexOf(",") + 1));
}

// Tables

const PAGE_ROWS = 25;
const collator = new Intl.Collator("en", { numeric: true });

function shown(value) {
  if (typeof value !== "number") return value === null ? "" : String(value);
  const size = Math.abs(value);
  if (size >= 1e9 || (size < 1e-3 && size > 0)) return value.toExponential(3).replace(/\.?0*e\+?/, "e");
  if (Number.isInteger(value) || size >= 1e4) return Math.round(value).toLocaleString("en");
  return String(Number(value.toPrecision(size >= 10 ? 6 : 4)));
}

function compare(a, b, direction) {
  if (a === null || b === null) return (a === null) - (b === null);  // blanks go last either way
  return direction * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
}

function buildTable(card) {
  const { columns, rows, links, marked } = blockOf(card);
  const order = rows.map((_, index) => index);
  const numeric = columns.map((_, column) => rows.some((row) => typeof row[column] === "number"));
  const body = element("tbody");
  const filter = element("input", { type: "search", placeholder: "Filter rows", ariaLabel: "Filter rows" });
  const [previous, next] = ["Previous", "Next"].map((textContent) => element("button", { textContent }));
  const position = element("span", { role: "status" });
  let first = 0;

  function cell(index, value, column) {
    const text = shown(value);
    const content = column === 0 && links.length ? element("a", { href: `#${links[index]}` }, text) : text;
    const className = numeric[column] ? "number" : text.length > 44 ? "prose" : "";
    return element("td", { className, title: typeof value === "number" ? value : "" }, content);
  }

  function show(start) {
    const wanted = filter.value.trim().toLowerCase();
    const kept = wanted ? order.filter((index) => rows[index].join("\n").toLowerCase().includes(wanted)) : order;
    const last = Math.min(start + PAGE_ROWS, kept.length);
    first = start;
    body.replaceChildren(...kept.slice(first, last).map((index) =>
      element("tr", { className: index === marked ? "marked" : "" }, ...rows[index].map(cell.bind(null, index)))));
    position.textContent = kept.length ? `${shown(first + 1)}–${shown(last)} of ${shown(kept.length)}` : "No rows";
    previous.disabled = first === 0;
    next.disabled = last === kept.length;
  }

  function sort(column) {
    const direction = heads[column].ariaSort === "ascending" ? -1 : 1;
    for (const head of heads) head.ariaSort = null;
    heads[column].ariaSort = direction > 0 ? "ascending" : "descending";
    order.sort((a, b) => compare(rows[a][column], rows[b][column], direction) || a - b);
    show(0);
  }

  const heads = columns.map((name, column) =>
    element("th", { className: numeric[column] ? "number" : "" }, element("button", { onclick: () => sort(column) }, name)));
  filter.oninput = () => show(0);
  previous.onclick = () => show(first - PAGE_ROWS);
  next.onclick = () => show(first + PAGE_ROWS);
  card.querySelector("table").append(element("thead", {}, element("tr", {}, ...heads)), body);
  if (rows.length > PAGE_ROWS) card.append(element("div", { className: "pager" }, filter, position, previous, next));
  show(0);
}

// Saving

function csvText({ columns, rows }) {
  const field = (value) => {
    if (typeof value !== "string") return value ?? "";
    // A spreadsheet would run such a text as a formula, quoted or not.
    const text = /^\s*[=+\-@]|^[\t\r]/.test(value) ? `'${value}` : value;
    return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  // Without the byte-order mark, Excel misreads every letter outside ASCII.
  return "\ufeff" + [columns, ...rows].map((row) => row.map(field).join(",") + "\r\n").join("");
}

function save(download, text, type) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  element("a", { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function fileStem(card) {
  const study = (card.closest(".study")?.querySelector("summary b") ?? document.querySelector("h1")).textContent;
  return `${study.slice(0, 60)} ${blockOf(card).title}`.toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-").slice(0, 120);
}

const actions = {
  svg: async (card) => save(`${fileStem(card)}.svg`, await svgText(blockOf(card)), "image/svg+xml"),
  csv: (card) => save(`${fileStem(card)}.csv`, csvText(blockOf(card)), "text/csv"),
  save: (card) => save(card.dataset.file, card.querySelector("pre").textContent, "application/toml"),
  // The clipboard API is missing on pages served over plain HTTP, as a cluster's are.
  copy(card) {
    getSelection().selectAllChildren(card.querySelector("pre"));
    document.execCommand("copy");
  },
};

function openStudy(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset?.action) actions[target.dataset.action](target.closest("[data-block], [data-file]"));
  if (target.hash) openStudy(target.hash);
});
document.addEventListener("toggle", drawCharts, true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
document.querySelectorAll(".table").forEach(buildTable);
openStudy(location.hash);
drawCharts();
