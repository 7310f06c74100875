"use strict";
// What a reader types to filter a table. A condition is { holds, words }: a test, and how the text was read.
// A column is { name, index, values, hasNumbers, texts, show }, where `texts` are its other cells in lower case.

class BadFilter extends Error {}

const OPERATOR = "<=|>=|!=|==|[<>=≤≥≠]";
const SPELLINGS = { "<=": "≤", ">=": "≥", "!=": "≠", "==": "=" };
const ORDERS = { "<": [-1], "≤": [-1, 0], ">": [1], "≥": [0, 1] };
const EXAMPLES = "Write, for example, 16 or >= 256 or 64..256.";

const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&");
const isNumber = (value) => typeof value === "number";
const isText = (value) => value !== null && !isNumber(value);

// -1, 0 or 1. A step of 0.1 gives 0.30000000000000004, which is no more than 0.3.
function order(value, limit) {
  return !Number.isInteger(value) && Math.abs(value - limit) <= 1e-14 * Math.abs(limit) ? 0 : Math.sign(value - limit);
}

// A number also equals what the table shows of it.
function equals(column, value, number) {
  if (value === number) return true;
  return isNumber(value) && Math.abs(value - number) <= 1e-3 * Math.abs(number) && numberIn(column.show(value)) === number;
}

// Finds a text, but no number inside a longer one: 16 is not in 160 or in 0.16.
function finder(text) {
  const before = /^\d/.test(text) ? "(?<!\\d[.,]?)" : "";
  const after = /\d$/.test(text) ? "(?![.,]?\\d)" : "";
  return new RegExp(before + escaped(text) + after, "i");
}

function contains(column, text) {
  const pattern = finder(text);
  return [...column.texts].some((cell) => pattern.test(cell));
}

// The ends of "64..256", "64.." or "..256", or else null.
function rangeIn(text) {
  const ends = text.split(/\.{2,}|…/);
  if (ends.length !== 2 || !ends.join("").trim()) return null;
  const range = ends.map((end, side) => (end.trim() ? numberIn(end) : side ? Infinity : -Infinity));
  return range.includes(null) ? null : range;
}

function needNumbers(column) {
  if (!column.hasNumbers) throw new BadFilter(`${column.name} holds text, which has no ranges. Write a part of the text.`);
}

// Conditions on one cell

function comparison(column, operator, text) {
  needNumbers(column);
  const limit = numberIn(text);
  if (limit === null) throw new BadFilter(`${operator} needs one number after it. ${EXAMPLES}`);
  return { holds: (value) => isNumber(value) && ORDERS[operator].includes(order(value, limit)), words: `${operator} ${text}` };
}

function oneValue(column, text) {
  const [range, number] = [rangeIn(text), numberIn(text)];
  if (range) {
    const [low, high] = range;
    needNumbers(column);
    if (low > high) throw new BadFilter(`${text} is empty. Write the smaller end first.`);
    const holds = (value) => isNumber(value) && !(value < low && order(value, low)) && !(value > high && order(value, high));
    const ends = [["from", low], ["up to", high]].filter(([, end]) => Number.isFinite(end));
    return { holds, words: ends.flat().join(" ") };
  }
  const quoted = /^"(.*)"$/s.exec(text)?.[1];
  const wanted = (quoted ?? text).toLowerCase();
  if (number !== null && column.hasNumbers) {
    return { holds: (value) => equals(column, value, number) || value === text, words: String(number) };
  }
  if (wanted === "" || column.texts.has(wanted)) {
    return { holds: (value) => String(value ?? "").toLowerCase() === wanted, words: quoted ?? text ? `“${quoted ?? text}”` : "empty" };
  }
  if (column.hasNumbers && !contains(column, wanted)) {
    throw new BadFilter(`${column.name} holds numbers, and “${text}” is not one. ${EXAMPLES}`);
  }
  const pattern = finder(wanted);
  return { holds: (value) => isText(value) && pattern.test(value), words: `text with “${quoted ?? text}”` };
}

// "16,32" is two values. "1,024" is one, as the table writes it, and "128,256" is whichever the column has.
function listed(column, text) {
  if (/^".*"$/s.test(text) || contains(column, text)) return [text];
  const has = (part) => column.values.includes(numberIn(part));
  return text.split(/,\s+|\||\s+or\s+/).flatMap((item) => {
    const parts = item.split(",");
    const isList = !has(item) && !/,0\d/.test(item) && parts.some(has);
    return rangeIn(item) || (numberIn(item) !== null && !isList) ? [item] : parts;
  }).map((item) => item.trim()).filter(Boolean);
}

// Conditions on a row

function onColumn(column, written, text) {
  const operator = SPELLINGS[written] ?? written;
  text = text.trim().replace(/(,|\sand)$/, "").trim();
  if (operator in ORDERS) {
    const { holds, words } = comparison(column, operator, text);
    return { holds: (row) => holds(row[column.index]), words: `${column.name} ${words}` };
  }
  const values = text ? listed(column, text).map((item) => oneValue(column, item)) : [];
  if (!values.length) throw new BadFilter(`${operator} needs a value after it.`);
  const isNegated = operator === "≠";
  return {
    holds: (row) => values.some(({ holds }) => holds(row[column.index])) !== isNegated,
    words: `${column.name} is ${isNegated ? "not " : ""}${values.map(({ words }) => words).join(" or ")}`,
  };
}

function anywhere(columns, text) {
  const [number, pattern] = [numberIn(text), finder(text)];
  const matches = (column, value) => (isText(value) ? pattern.test(value) : number !== null && equals(column, value, number));
  const found = columns.filter((column) => column.values.some((value) => matches(column, value)));
  return {
    holds: (row) => found.some((column) => matches(column, row[column.index])),
    words: `“${text}” in ${found.map(({ name }) => name).join(" or ") || "any column"}`,
  };
}

// The box under a column's heading: "16", "16, 32", "64..256", ">= 64 < 256", "!= failed".
function columnFilter(column, typed) {
  const text = typed.trim().replace(new RegExp(`^${escaped(column.name)}\\s*(?=${OPERATOR})`, "i"), "");
  if (!text) return [];
  if (contains(column, text)) return [onColumn(column, "=", text)];
  return text.split(/(?=[<>≤≥≠]|!=)/).map((clause) => {
    const [, operator = "=", rest] = new RegExp(`^(${OPERATOR})?(.*)`, "s").exec(clause);
    return onColumn(column, operator, rest);
  });
}

// The box over a table: any number of "block_size_x=128", "time_ms < 2", "tile=1..4", words and "quoted texts".
function tableFilter(columns, typed) {
  const key = (name) => name.toLowerCase().replaceAll("_", " ");
  const known = columns.map(({ name }) => escaped(key(name)).replaceAll(" ", "[ _]")).sort((a, b) => b.length - a.length);
  const name = `(?:${[...known.filter(Boolean), '[^\\s<>=!≤≥≠,"]{1,80}'].join("|")})`;
  const next = `${name}\\s*(?:${OPERATOR})`;
  const item = `(?:"[^"]*"|(?:(?!,${next})\\S)+)`;
  const items = `${item}(?:(?:(?<=[,|])\\s+|\\s+(?:or|\\|)\\s+)(?!${next})${item})*`;
  const terms = new RegExp(`"([^"]+)"|(${name})\\s*(${OPERATOR})\\s*(${items})?|([^\\s,]\\S*)`, "gi");
  const example = (columns.findLast((column, index) => column.hasNumbers && index < 4) ?? columns[0]).name;
  const isSomewhere = (text) => columns.some((column) => contains(column, text));
  const text = typed.replace(/(?<=\d)\s+\.\.\s+(?=[-+.\d])/g, "..");
  return [...text.matchAll(terms)].flatMap(([term, quoted, heading, operator, values = "", word]) => {
    if (heading) {
      const column = columns.find(({ name }) => name === heading) ?? columns.find(({ name }) => key(name) === key(heading));
      if (column) return onColumn(column, operator, values);
      // A cell may hold settings, as "tile = 4".
      const inCells = [`${heading} ${operator} ${values}`, term].map((each) => each.replace(/,$/, "")).find(isSomewhere);
      if (inCells) return anywhere(columns, inCells);
      if (operator === "=" && isSomewhere(`${heading} = `)) return anywhere(columns, `${heading} = ${values}`);
      throw new BadFilter(`There is no column “${heading}”. The columns are ${columns.map(({ name }) => name).join(", ")}.`);
    }
    const plain = quoted ?? word.replace(/,$/, "");
    if (word === "and") return [];
    if (word === "or") throw new BadFilter(`“or” joins values of one column, as in ${example} = 1 or 2.`);
    if (word && (rangeIn(plain) || new RegExp(`^(${OPERATOR})`).test(plain)) && !isSomewhere(plain)) {
      const cure = `Write it in the box under a heading, or name one, as in ${example} >= 2 or ${example} = 1..4.`;
      throw new BadFilter(`“${plain}” needs a column. ${cure}`);
    }
    return anywhere(columns, plain);
  });
}
