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
const sum = (values) => values.reduce((total, value) => total + value, 0);
const coverageText = (confidenceLevel) => `${Number((100 * confidenceLevel).toFixed(4))}%`;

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

