"use strict";
const unpacked = (text) => new Float32Array(Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer);

// A table that is cut off must not look complete.
for (const box of document.querySelectorAll(".scroll")) {
  new ResizeObserver(() => (box.nextElementSibling.hidden = box.scrollWidth <= box.clientWidth + 1)).observe(box);
}

// Not every browser unfolds a section for a link into it, or for the printer.
const unfold = (section) => section && (section.open = true);
document.addEventListener("click", ({ target }) => target.hash && unfold(document.querySelector(target.hash).closest("details")));
window.addEventListener("beforeprint", () => document.querySelectorAll("details").forEach(unfold));

