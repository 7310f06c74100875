"use strict";
// Builds the figures and tables that the page holds as JSON, and answers the reader's clicks, resizing and printing.

keepNumbersWhole(document.querySelector("main"));
const blocks = JSON.parse(document.getElementById("blocks").textContent);
const build = (selector, Part) => [...document.querySelectorAll(selector)].map((card) => new Part(card, blocks[card.dataset.block]));
const [charts, tables] = [build(".chart", Chart), build(".table", Table)];
const partOf = new Map([...charts, ...tables].map((part) => [part.card, part]));
const onShow = (parts) => parts.filter(({ card }) => isOnShow(card));

let drawing = Promise.resolve();
let isPrinting = false;

// One chart at a time, and only those on show, so that a page of many studies opens at once.
function refresh() {
  for (const table of tables) table.fit();
  for (const chart of onShow(charts)) {
    drawing = drawing.then(async () => {
      const before = chart.drawn;
      if (!isPrinting && isOnShow(chart.card)) await chart.draw();
      if (chart.drawn !== before) await new Promise((resume) => setTimeout(resume));
    }).catch(console.error);
  }
}

const actions = {
  async svg(card) {
    const chart = partOf.get(card);
    const text = await chart.svg();
    save(fileName(card.dataset.block, chart.remark, "svg"), text, "image/svg+xml");
  },
  async csv(card) {
    const data = await partOf.get(card).data();
    save(fileName(card.dataset.block, data.remark, "csv"), csvText(data), "text/csv");
  },
  filter: (card) => partOf.get(card).offerFilters(),
  save: (card) => save(card.dataset.file, card.querySelector("pre").textContent, "application/toml"),
  // The clipboard API is missing on pages served over plain HTTP, as a cluster's are.
  copy(card) {
    getSelection().selectAllChildren(card.querySelector("pre"));
    document.execCommand("copy");
  },
};

function openStudy(hash) {
  document.getElementById(hash.slice(1))?.closest("details")?.setAttribute("open", "");
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset?.action) actions[target.dataset.action](target.closest("[data-block], [data-file]"));
  openStudy(target.closest("a")?.hash ?? "");
});
// The browser lays the sheets out before any timer runs, so the charts cannot wait their turn.
addEventListener("beforeprint", () => {
  if (isPrinting) return;
  isPrinting = true;
  for (const chart of onShow(charts)) chart.draw(PRINTED);
  for (const table of onShow(tables)) table.frame.before(table.forPaper());
});
addEventListener("afterprint", () => {
  isPrinting = false;
  for (const printed of document.querySelectorAll(".printed")) printed.remove();
  refresh();
});
addEventListener("hashchange", () => openStudy(location.hash));
addEventListener("resize", refresh);
document.addEventListener("toggle", refresh, true);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
openStudy(location.hash);
refresh();
