// Comments on a diff's lines. Each is stored as it is typed, and names the blob whose lines it means.

import { attachments } from "./actions.js";
import { fit, unsent } from "./drafts.js";
import { followers } from "./live.js";
import { keep, namesUnder, onOtherTabs, randomName, recall } from "./storage.js";

const LINES_QUOTED = 60;

const cards = new Map(); // by the name that it is stored under: { comment, element, field }
let blank = null; // the card that was just opened; a press on another line makes it a range
let cursor = null; // the line that the keyboard is on, and where its range began
let rangeStart = null;

const byId = (id) => document.getElementById(id);
const prefix = () => `comment:${byId("comments").dataset.change}:`;
const written = () => [...cards.values()].filter(({ comment }) => comment.text.trim());
const pathOf = (file, side) => (side === "old" ? file.dataset.oldPath : file.dataset.path);

function fileOf({ path, side, blob }) {
  return [...document.querySelectorAll(".file")].find((file) => pathOf(file, side) === path && file.dataset[side] === blob);
}

function linesOf(file, side, start, end) {
  const all = [...file.querySelectorAll(`.line[data-side=${side}]`)];
  return all.filter(({ dataset }) => start <= Number(dataset.line) && Number(dataset.line) <= end);
}

function quote(lines) {
  const quoted = lines.slice(0, LINES_QUOTED).flatMap((line, at) => {
    const skipped = at && line.dataset.line - lines[at - 1].dataset.line > 1;
    return [...(skipped ? ["…"] : []), line.querySelector("code").textContent];
  });
  return [...quoted, ...(lines.length > LINES_QUOTED ? ["…"] : [])].join("\n");
}

function addCard(name, comment) {
  const element = byId("comment-card").content.firstElementChild.cloneNode(true);
  const card = { name, comment, element, field: element.querySelector("textarea"), stored: false };
  card.field.value = comment.text;
  card.field.oninput = () => save(card, card.field.value);
  card.field.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("review").requestSubmit(byId("review-send"));
    if (event.key === "Escape") leave(card, !comment.text.trim());
  };
  element.querySelector("button").onclick = () => leave(card, true);
  cards.set(name, card);
  return card;
}

function save(card, text) {
  card.comment.text = text;
  card.stored = keep(card.name, text && JSON.stringify(card.comment)) && Boolean(text);
  fit(card.field);
  count();
}

function leave(card, deleted) {
  (card.element.closest(".lines") ?? byId("review-note")).focus({ preventScroll: true });
  if (deleted) drop(card);
  arrange();
}

function drop(card) {
  keep(card.name, "");
  cards.delete(card.name);
  card.element.remove();
}

function count() {
  const number = written().length;
  byId("tray-count").textContent = number ? `${number} comment${number > 1 ? "s" : ""}, not yet sent` : "";
}

/** Under its lines or, where those are not on the screen, at the end with its code. */
function arrange() {
  if (!byId("comments")) return;
  for (const line of document.querySelectorAll(".line.commented")) line.classList.remove("commented");
  for (const { comment, element, field } of cards.values()) {
    const { path, side, start, end, code } = comment;
    const file = fileOf(comment);
    const lines = file ? linesOf(file, side, start, end) : [];
    const last = Number(lines.at(-1)?.dataset.line) === end ? lines.at(-1) : null;
    if (!element.contains(document.activeElement) || element === blank?.element) {
      if (last && !element.closest(".lines")) (last.closest(".pair") ?? last).after(element);
      else if (!last && !element.isConnected) byId("elsewhere").append(element);
    }
    const inPlace = Boolean(element.closest(".lines"));
    const range = `${side === "old" ? "old " : ""}${start === end ? `line ${start}` : `lines ${start}–${end}`}`;
    const place = inPlace ? `On ${range}` : `${path}, ${range}${file ? "" : ", which this diff does not show"}`;
    element.querySelector(".place").textContent = place;
    field.setAttribute("aria-label", `Comment on ${path}, ${range}`);
    Object.assign(element.querySelector("pre"), { textContent: code, hidden: inPlace });
    for (const line of lines) line.classList.add("commented");
    fit(field);
  }
  count();
}

function open(line, otherEnd = line) {
  const [file, { side }] = [line.closest(".file"), line.dataset];
  let ends = [line, otherEnd].map((each) => Number(each.dataset.line));
  if (blank && cards.has(blank.name) && !blank.comment.text) {
    if (fileOf(blank.comment) === file && blank.comment.side === side && line === otherEnd) ends = [blank.anchor, ends[0]];
    drop(blank);
  }
  const [start, end] = [Math.min(...ends), Math.max(...ends)];
  const code = quote(linesOf(file, side, start, end));
  const { commit } = byId("diff").dataset;
  const comment = { path: pathOf(file, side), side, blob: file.dataset[side], commit, start, end, code, text: "" };
  blank = Object.assign(addCard(prefix() + randomName(), comment), { anchor: ends[0] });
  arrange();
  blank.field.focus();
}

function moveCursor(lines, event) {
  const all = [...lines.querySelectorAll(".line")];
  if (!lines.contains(cursor)) cursor = rangeStart = null;
  const way = event.key === "ArrowDown" ? all : all.reverse();
  const ahead = cursor ? way.slice(way.indexOf(cursor) + 1) : way;
  const next = ahead.find((line) => !(event.shiftKey && cursor) || line.dataset.side === cursor.dataset.side);
  if (!next) return;
  event.preventDefault();
  rangeStart = event.shiftKey && rangeStart ? rangeStart : next;
  cursor = next;
  const ends = [rangeStart, cursor].map((line) => Number(line.dataset.line));
  for (const line of document.querySelectorAll(".line.chosen")) line.classList.remove("chosen");
  for (const line of linesOf(lines, cursor.dataset.side, Math.min(...ends), Math.max(...ends))) line.classList.add("chosen");
  cursor.querySelector("button").focus({ preventScroll: true });
  cursor.scrollIntoView({ block: "nearest" });
}

function onKey(event) {
  const lines = event.target.matches(".lines, .line button") && event.target.closest(".lines");
  if (!lines || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "ArrowDown" || event.key === "ArrowUp") moveCursor(lines, event);
  if (event.key === "Enter" && lines.contains(cursor)) {
    event.preventDefault();
    open(cursor, rangeStart);
  }
}

function restore() {
  if (!byId("comments")) return;
  for (const card of cards.values()) if (card.stored && !recall(card.name)) drop(card);
  for (const name of namesUnder(prefix())) {
    const comment = JSON.parse(recall(name));
    if (!comment) continue;
    const card = cards.get(name) ?? addCard(name, comment);
    if (card.field.value !== comment.text) card.field.value = card.comment.text = comment.text;
    card.stored = true;
  }
  arrange();
}

/** In an order that no reload changes, since the hub knows a repeat by its words. */
function gather() {
  const place = ({ name, comment }) => `${comment.path}\0${String(comment.start).padStart(9)}${name}`;
  const going = written().sort((a, b) => (place(a) < place(b) ? -1 : 1));
  const texts = going.map(({ comment }) => comment.text);
  const comments = going.map(({ comment: { blob, ...sent } }) => sent);
  const sent = () => {
    going.forEach((card, at) => {
      save(card, (card.field.value = unsent(card.field.value, texts[at])));
      if (!card.field.value) drop(card);
    });
    arrange();
  };
  return { fields: { comments, commit: byId("diff")?.dataset.commit }, sent };
}

export function takeComments() {
  attachments.set("review", gather);
  document.addEventListener("click", ({ target }) => target.closest(".line button") && open(target.closest(".line")));
  document.addEventListener("keydown", onKey);
  document.addEventListener("neta:lines", arrange);
  followers.push({ after: () => !cards.size && restore() });
  onOtherTabs(restore);
  restore();
}
