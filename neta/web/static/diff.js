// Loads the rest of a diff, nearest to the reader first. A live update never replaces a diff that is on the screen.

import { fetchDocument, followers } from "./live.js";
import { write } from "./toast.js";

const ROW_PIXELS = 20;
const ROWS_UNASKED = 20_000; // enough for the browser's search to find most diffs whole
const TALLEST = 20_000; // rows of a placeholder
const AT_ONCE = 2;

const loading = new Set();
let loaded = 0;

function reserveRoom(root) {
  for (const piece of root.querySelectorAll("[data-rows]")) {
    piece.style.setProperty("--height", `${Math.min(piece.dataset.rows, TALLEST) * ROW_PIXELS}px`);
  }
}

async function load(gap) {
  if (loading.has(gap)) return;
  loading.add(gap);
  try {
    const { body } = await fetchDocument(gap.dataset.source);
    reserveRoom(body);
    for (const piece of body.querySelectorAll(".piece")) loaded += Number(piece.dataset.rows);
    if (gap === document.activeElement) gap.closest(".lines").focus({ preventScroll: true });
    gap.replaceWith(...body.children);
    document.dispatchEvent(new Event("neta:lines"));
  } catch (failure) {
    gap.classList.replace("due", "failed");
    write(gap, `${failure.message} Press to load these lines.`);
  }
  loading.delete(gap);
  loadNearest();
}

function loadNearest() {
  const distance = (gap) => {
    const { top, bottom } = gap.getBoundingClientRect();
    return Math.max(top - innerHeight, -bottom, 0);
  };
  if (loading.size >= AT_ONCE) return;
  const due = [...document.querySelectorAll(".file[open] .due")].filter((gap) => !loading.has(gap));
  const nearest = due.map((gap) => [distance(gap), gap]).sort(([a], [b]) => a - b);
  for (const [far, gap] of nearest.slice(0, AT_ONCE - loading.size)) {
    if (loaded < ROWS_UNASKED || far < 2 * innerHeight) load(gap);
  }
}

export function followDiff() {
  let shown;
  function notice() {
    const diff = document.getElementById("diff");
    for (const gap of document.querySelectorAll(".gap.failed[data-rows]")) gap.classList.replace("failed", "due");
    if (diff && diff !== shown) {
      reserveRoom((shown = diff));
      document.dispatchEvent(new Event("neta:lines"));
    }
    loadNearest();
  }
  followers.push({ query: (parameters) => shown && parameters.set("shown", shown.dataset.version), after: notice });
  document.addEventListener("click", ({ target }) => target.closest(".gap") && load(target.closest(".gap")));
  document.addEventListener("toggle", loadNearest, true);
  addEventListener("scroll", loadNearest, { passive: true });
  notice();
}
