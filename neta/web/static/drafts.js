// Every field with `data-draft` is stored as it is typed, and stays until its text has been acknowledged.

import { followers } from "./live.js";
import { keep, onOtherTabs, recall } from "./storage.js";

const stored = new WeakMap(); // field: the text that it last had in common with the storage

export function fit(field) {
  if (CSS.supports("field-sizing", "content")) return;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight + 2}px`;
}

function save(field) {
  if (keep(`draft:${field.dataset.draft}`, field.value)) stored.set(field, field.value);
  fit(field);
}

function restore() {
  for (const field of document.querySelectorAll("[data-draft]")) {
    const text = recall(`draft:${field.dataset.draft}`) ?? "";
    const typedEarly = !stored.has(field) && field.value && text && field.value !== text; // before this script had run
    if (typedEarly) field.value = `${text}\n${field.value}`;
    if (field.value !== (stored.get(field) ?? "")) save(field);
    else if (field.value !== text) {
      field.value = text;
      stored.set(field, text);
      fit(field);
    }
  }
}

/** What is left of a text once `sent` has arrived: all that was typed meanwhile. */
export function unsent(text, sent) {
  return text.startsWith(sent) ? text.slice(sent.length).trimStart() : text;
}

export function acknowledge(field, sent) {
  field.value = unsent(field.value, sent);
  save(field);
}

export function keepDrafts() {
  document.addEventListener("input", ({ target }) => target.dataset.draft && save(target));
  followers.push({ after: restore });
  onOtherTabs(restore);
  restore();
}
