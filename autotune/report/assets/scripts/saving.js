"use strict";
// Files for the reader to keep.

// The rules are those of `csv_table` in exports.py.
function csvText({ columns, rows }) {
  const field = (value) => {
    if (typeof value !== "string") return value ?? "";
    // A spreadsheet would run such a text as a formula, quoted or not.
    const isFormula = /^\s*[=+\-@]|^[\t\r]/.test(value) && !/^-(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(value);
    const text = isFormula ? `'${value}` : value;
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

const timesSaved = new Map();

// The whole of a chart or table has the name that `autotune report` gives it. Each part that is saved has another.
function fileName(stem, remark, extension) {
  if (!remark) return `${stem}.${extension}`;
  const key = `${stem}.${remark}.${extension}`;
  timesSaved.set(key, (timesSaved.get(key) ?? 0) + 1);
  return timesSaved.get(key) > 1 ? `${stem}.${remark}-${timesSaved.get(key)}.${extension}` : key;
}
