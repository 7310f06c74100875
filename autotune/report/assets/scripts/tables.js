"use strict";
// A table that sorts, filters, turns pages, fits its card, and prints whole.

const PAGE_ROWS = 25;
const FILTERED_FROM_ROWS = 11;  // a shorter table keeps its boxes behind the Filter button
const PRINTED_CHARACTERS = 108;  // across a sheet of A4
const WRAPPED_FROM_PIXELS = 500;  // in a narrower card, wrapped cells would hold a word a line
const collator = new Intl.Collator("en", { numeric: true });

function columnOf(name, index, rows) {
  const values = rows.map((row) => row[index]);
  const numbers = values.filter(isNumber).sort((a, b) => a - b);
  // Values that agree in their first digits, as energies do, get six after those.
  const spread = numbers.at(-1) - numbers[0];
  const shared = spread > 0 ? Math.floor(Math.log10(Math.abs(numbers[0]) / spread)) : 0;
  const telling = shared >= 2 && shared < 10 ? 6 + shared : spread > 0 ? 4 : 6;
  // Even a lone energy needs its microhartrees.
  const isEnergy = /(^|_)energy$/.test(name) && numbers[0] <= -1 && numbers[0] > -1e6;
  const digits = isEnergy ? Math.max(telling, 7 + Math.floor(Math.log10(-numbers[0]))) : telling;
  const texts = new Set(values.filter(isText).map((value) => String(value).toLowerCase()));
  return { name, index, values, texts, hasNumbers: numbers.length > 0, show: (value) => shown(value, digits) };
}

// "0.55 ms" sorts by the number that it begins with, and "5 in 256 shots (2.0e-2)" by its rate.
function sortingNumber(value) {
  if (isNumber(value)) return value;
  const text = String(value);
  return numberIn(/\((\d\.\de[-+]?\d+)\)$/.exec(text)?.[1] ?? text.split(/[ ×]/, 1)[0]);
}

function compare(a, b, direction) {
  if (a === null || b === null) return (a === null) - (b === null);  // blanks go last either way
  const [first, second] = [a, b].map(sortingNumber);
  if (first === null || second === null) return direction * ((first === null) - (second === null) || collator.compare(a, b));
  return direction * (first - second || (isNumber(a) ? 0 : collator.compare(a, b)));
}

// The parts of a long heading, which may each get a line.
const headingParts = (name) => name.match(/.{1,13}(?:$|[_ ])|.+?(?:$|[_ ])/gs) ?? [];
const headingWords = (name) => name.split(/(?<=[_ ])/);  // on paper, which has less room

class Table {
  constructor(card, block) {
    Object.assign(this, { card, block, frame: card.querySelector(".scroll"), body: element("tbody") });
    this.columns = block.columns.map((name, index) => columnOf(name, index, block.rows));
    this.order = block.rows.map((_, index) => index);
    this.heads = this.columns.map((column) => this.head(column, element("button", { onclick: () => this.sort(column) })));

    const box = (properties) => element("input", { type: "search", spellcheck: false, autocapitalize: "off", ...properties });
    this.boxes = this.columns.map(({ name }) => box({ size: 1, placeholder: "filter", ariaLabel: `Filter ${name}` }));
    this.search = box({ className: "filters", placeholder: "word, column=16, column>=256, column=64..256", ariaLabel: "Filter rows" });
    this.reading = element("p", { className: "note reading", ariaLive: "polite" });
    const boxes = element("tr", { className: "filters" }, ...this.boxes.map((each) => element("td", {}, each)));
    card.querySelector("table").append(element("thead", {}, element("tr", {}, ...this.heads), boxes), this.body);
    this.frame.before(this.search, this.reading);
    card.oninput = () => this.filter();

    this.position = element("span", { role: "status" });
    this.previous = element("button", { onclick: () => this.turnTo(this.first - PAGE_ROWS) }, "Previous");
    this.next = element("button", { onclick: () => this.turnTo(this.first + PAGE_ROWS) }, "Next");
    if (block.rows.length > PAGE_ROWS) card.append(element("div", { className: "pager" }, this.position, this.previous, this.next));
    this.offerFilters(block.rows.length >= FILTERED_FROM_ROWS);
  }

  head(column, holder, partsOf = headingParts) {
    holder.append(...partsOf(column.name).flatMap((part, index) => (index ? [element("wbr"), part] : [part])));
    return element("th", { className: column.hasNumbers ? "number" : "", scope: "col" }, holder);
  }

  line(index, columns) {
    const { rows, links, marked } = this.block;
    return element("tr", { className: index === marked ? "marked" : "" }, ...columns.map((column) => {
      const value = rows[index][column.index];
      const text = column.show(value);
      const nodes = isNumber(value) ? [text] : unbroken(text);
      const className = column.hasNumbers ? "number" : text.length > 44 ? "prose" : "";
      const cell = element("td", { className, title: isNumber(value) ? value : "" });
      cell.append(...(column.index === 0 && links.length ? [element("a", { href: `#${links[index]}` }, ...nodes)] : nodes));
      cell.dataset.column = column.name;
      return cell;
    }));
  }

  // Putting the boxes away empties them, so that no filter works unseen.
  offerFilters(isOffered = !this.card.classList.contains("filtering")) {
    this.card.classList.toggle("filtering", isOffered);
    this.card.querySelector("[data-action=filter]")?.setAttribute("aria-pressed", isOffered);
    for (const box of [this.search, ...this.boxes]) box.value = "";
    this.filter();
  }

  filter() {
    const [conditions, complaints] = [[], []];
    [...this.boxes, this.search].forEach((box, index) => {
      box.ariaInvalid = null;
      try {
        conditions.push(...(box === this.search ? tableFilter(this.columns, box.value) : columnFilter(this.columns[index], box.value)));
      } catch (error) {
        if (!(error instanceof BadFilter)) throw error;
        box.ariaInvalid = "true";
        complaints.push(element("strong", {}, `The filter “${box.value.trim()}” is not applied: ${error.message}`));
      }
    });
    const { rows } = this.block;
    this.kept = this.order.filter((index) => conditions.every(({ holds }) => holds(rows[index])));
    const read = `${shown(this.kept.length)} of ${shown(rows.length)} rows: ${conditions.map(({ words }) => words).join(", and ")}.`;
    this.reading.replaceChildren(...(conditions.length ? [read] : []), ...complaints);
    this.turnTo(0);
  }

  sort({ index, values }) {
    const direction = this.heads[index].ariaSort === "ascending" ? -1 : 1;
    for (const head of this.heads) head.ariaSort = null;
    this.heads[index].ariaSort = direction > 0 ? "ascending" : "descending";
    this.order.sort((a, b) => compare(values[a], values[b], direction) || a - b);
    this.filter();
  }

  turnTo(first) {
    const { kept } = this;
    const last = Math.min(first + PAGE_ROWS, kept.length);
    this.first = first;
    if (this.body.hasChildNodes() && !this.isReadWhole) this.holdWidths();
    this.body.replaceChildren(...kept.slice(first, last).map((index) => this.line(index, this.columns)));
    this.position.textContent = kept.length ? `${shown(first + 1)}–${shown(last)} of ${shown(kept.length)}` : "No rows";
    this.previous.disabled = first === 0;
    this.next.disabled = last === kept.length;
    if (!this.boxes.includes(document.activeElement)) this.fit();  // which could hide the box that is being typed in
  }

  // Other rows would shift the columns, and a second click on a heading would land on its neighbour.
  holdWidths() {
    const widths = this.heads.map((head) => head.getBoundingClientRect().width);
    this.heads.forEach((head, index) => { head.style.width = head.style.minWidth = `${widths[index]}px`; });
  }

  // A list of studies, or of a few rows, is read whole. A long table is scanned by column, and may scroll sideways.
  get isReadWhole() {
    return this.block.links.length > 0 || this.block.rows.length <= 3;
  }

  // Where a table that is read whole is too wide, its text wraps. Failing that, each row becomes a block.
  fit() {
    if (this.card.clientWidth !== this.fittedTo) for (const head of this.heads) head.removeAttribute("style");
    this.fittedTo = this.card.clientWidth;
    if (!this.isReadWhole || !isOnShow(this.card)) return;
    for (const layout of this.card.clientWidth < WRAPPED_FROM_PIXELS ? ["", "stacked"] : ["", "tight", "stacked"]) {
      this.frame.className = `scroll ${layout}`;
      if (this.frame.scrollWidth <= this.frame.clientWidth) return;
    }
  }

  // The rows that pass the filter, on every page and in their present order.
  data() {
    const { columns, rows } = this.block;
    const isSorted = this.heads.some((head) => head.ariaSort);
    const remark = this.kept.length < rows.length ? "filtered" : isSorted ? "sorted" : "";
    return { columns, rows: this.kept.map((index) => rows[index]), remark };
  }

  // Paper neither turns pages nor scrolls. Columns that do not fit follow in further tables, each under the first again.
  forPaper() {
    const characters = (column) => {
      const longest = this.kept.reduce((most, index) => Math.max(most, column.show(column.values[index]).length), 0);
      const cells = column.hasNumbers ? longest : Math.min(longest, longest > 44 ? 32 : 16);
      return 2 + Math.max(cells, ...headingWords(column.name).map((part) => part.length));
    };
    const widths = this.columns.map(characters);
    let groups = [[]];
    let used = 0;
    for (const column of this.columns) {
      if (used + widths[column.index] > PRINTED_CHARACTERS && groups.at(-1).length > 1) {
        groups.push([this.columns[0]]);
        used = widths[0];
      }
      groups.at(-1).push(column);
      used += widths[column.index];
    }
    const isStacked = groups.length > 1 && this.isReadWhole;
    if (isStacked) groups = [this.columns];
    const tables = groups.map((columns) => {
      const heads = element("tr", {}, ...columns.map((column) => this.head(column, element("span"), headingWords)));
      const body = element("tbody");
      for (const index of this.kept) body.append(this.line(index, columns));
      return element("table", {}, element("thead", {}, heads), body);
    });
    return element("div", { className: `printed ${isStacked ? "stacked" : ""}` }, ...tables);
  }
}
