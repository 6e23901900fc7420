// What every page needs. The scripts of the page's tools follow this one in the same element.
"use strict";

// Return the numbers that Python saved as little-endian float32 in base64.
function decodeFloats(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return new Float32Array(bytes.buffer);
}

// Add a line to a tool's output, and return it. `values` are its numbers unrounded, which the tests read.
function addLine(output, text, values) {
  const line = output.appendChild(document.createElement("span"));
  line.textContent = text;
  if (values) line.dataset.values = values.join(" ");
  return line;
}

// Return the number in a field, or NaN if it is empty.
const numberIn = (field) => (field.value === "" ? NaN : Number(field.value));
const clamp = (value, [low, high]) => Math.min(Math.max(value, low), high);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const coverageText = (confidenceLevel) => `${Number((100 * confidenceLevel).toFixed(4))}%`;

// Take over a number field's arrow keys, which would step by 1 whatever its scale. `step` is called with 1 or −1.
function onArrowKeys(field, step) {
  field.addEventListener("keydown", (event) => {
    const sign = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!sign) return;
    event.preventDefault();
    step(sign);
  });
}

// Return a cell's text as a spreadsheet should get it. A number takes the minus sign that spreadsheets read. Any other
// text that they would run as a formula, or read as the start of a quoted cell, is marked as text by an apostrophe.
function forSpreadsheet(text) {
  const line = text.replace(/\s+/g, " ").trim();
  const typed = line.replaceAll("−", "-");
  if (/^[-+]?(\d[\d,]*\.?\d*|\.\d+)(e[-+]?\d+)?%?$/i.test(typed)) return typed;
  return /^[-=+@"＝＋－＠]/.test(line) ? `'${line}` : line;
}

// Return the selected cells of a table, row by row. A row that is selected in part has empty cells before the selection.
function selectedCells(table, range) {
  const rows = [...table.rows].map((row) => [...row.cells].map((cell) => (range.intersectsNode(cell) ? cell : null)));
  const selected = rows.filter((cells) => cells.some(Boolean));
  if (selected.length === 1) return [selected[0].filter(Boolean)];
  return selected.map((cells) => cells.slice(0, cells.findLastIndex(Boolean) + 1));
}

// Return a selection as rows of texts, if it holds some cell and nothing beyond their table and its notes.
function selectedRows(range) {
  const hasText = (element) => range.intersectsNode(element) && selectedText(element, range).trim() !== "";
  const [box, ...others] = [...document.querySelectorAll(".table")].filter(hasText);
  if (!box || others.length || selectedText(box, range).trim() !== range.toString().trim()) return null;
  const rows = selectedCells(box.querySelector("table"), range);
  const cells = rows.flat().filter((cell) => cell && hasText(cell));
  if (!cells.length) return null;
  const isWithinOneCell = selectedText(cells[0], range).trim() === range.toString().trim();
  if (isWithinOneCell) return [[forSpreadsheet(range.toString())]];
  const lines = (selector) => [...box.querySelectorAll(selector)].filter(hasText).map((element) => [element]);
  const all = [...lines("caption"), ...rows, ...lines(".small")];
  return all.map((row) => row.map((cell) => forSpreadsheet(cell?.textContent ?? "")));
}

function selectedText(element, range) {
  const within = range.cloneRange();
  if (!element.contains(range.startContainer)) within.setStart(element, 0);
  if (!element.contains(range.endContainer)) within.setEnd(element, element.childNodes.length);
  return within.toString();
}

// A browser copies a table as it is laid out, so an interval that a narrow window puts beneath its number would break
// the row. Spreadsheets prefer the HTML, so that is replaced too.
document.addEventListener("copy", (event) => {
  const selection = getSelection();
  if (!selection.rangeCount || selection.isCollapsed) return;
  const range = selection.getRangeAt(0).cloneRange();
  range.setEnd(...endOf(selection));
  const rows = selectedRows(range);
  if (rows) {
    const table = document.createElement("table");
    for (const texts of rows) {
      const row = table.insertRow();
      for (const text of texts) row.insertCell().textContent = text;
    }
    if (rows.flat().length > 1) event.clipboardData.setData("text/html", `<meta charset="utf-8">${table.outerHTML}`);
    event.clipboardData.setData("text/plain", rows.map((texts) => texts.join("\t")).join("\n"));
    event.preventDefault();
  }
});

// Firefox selects each cell as a range of its own.
function endOf(selection) {
  const { endContainer, endOffset } = selection.getRangeAt(selection.rangeCount - 1);
  return [endContainer, endOffset];
}

// A table that is cut off must not look complete.
for (const box of document.querySelectorAll(".scroll")) {
  const hint = box.nextElementSibling;
  new ResizeObserver(() => {
    hint.hidden = box.scrollWidth <= box.clientWidth + 1;
  }).observe(box);
}

// Not every browser unfolds a section for a link into it, or for the printer.
function unfold(section) {
  if (section) section.open = true;
}
document.addEventListener("click", ({ target }) => {
  if (target.hash) unfold(document.querySelector(target.hash).closest("details"));
});
window.addEventListener("beforeprint", () => document.querySelectorAll("details").forEach(unfold));

