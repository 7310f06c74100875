"use strict";
// Elements and numbers. Users' text only ever enters the page as text nodes.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

// A cell as a table shows it. `digits` counts the significant ones.
function shown(value, digits = 4) {
  if (typeof value !== "number") return value === null ? "" : String(value);
  const size = Math.abs(value);
  if (size >= 1e12 || (size < 1e-3 && size > 0)) return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
  if (Number.isInteger(value) || size >= 10 ** (digits - 1)) return WHOLE.format(value);
  return String(Number(value.toPrecision(digits)));
}

// The number that a text is, as `shown` or a person writes it, or else null.
function numberIn(text) {
  const plain = text.trim().replaceAll("−", "-");
  const isNumber = /^[-+]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)(e[-+]?\d+)?$/i.test(plain);
  return isNumber ? Number(plain.replaceAll(",", "")) : null;
}

// A browser would end a line inside each of "tile = 4", "3.7e-5", "2026-03-01" and "1.2 GB".
const UNBROKEN = /(\b[\w.]{1,24} = \S{1,12}(?!\S)|-?\b\d[\d.]{0,20}(?:e?-\d{1,4}){1,2}\b|\b\d[\d.,]{0,8} [kMGT]B\b)/;

// The nodes of a text whose numbers each stay on one line.
function unbroken(text) {
  return text.split(UNBROKEN).map((part, index) => (index % 2 ? element("span", { className: "unbroken" }, part) : part));
}

function keepNumbersWhole(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes) {
    if (UNBROKEN.test(node.data)) node.replaceWith(...unbroken(node.data));
  }
}

const isOnShow = (card) => !card.closest("details:not([open])");
