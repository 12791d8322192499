// What this browser keeps for the page: its key, and all that is typed but not yet acknowledged.

import { toast } from "./toast.js";

const PREFIX = "neta:";
const unsaved = new Map(); // what the browser would not store still lasts until a reload

export function recall(name) {
  if (unsaved.has(name)) return unsaved.get(name);
  try {
    return localStorage.getItem(PREFIX + name);
  } catch {
    return null;
  }
}

/** An empty value is forgotten. Returns whether the browser took it. */
export function keep(name, value) {
  try {
    if (value) localStorage.setItem(PREFIX + name, value);
    else localStorage.removeItem(PREFIX + name);
    unsaved.delete(name);
    return true;
  } catch {
    if (!unsaved.size) toast("This browser cannot store what you type. Send it before you leave this page.");
    unsaved.set(name, value);
    return false;
  }
}

export function namesUnder(start) {
  return Object.keys(localStorage)
    .filter((key) => key.startsWith(PREFIX + start))
    .map((key) => key.slice(PREFIX.length));
}

export function randomName() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Another tab may have written, or sent, what this one shows. */
export function onOtherTabs(listener) {
  addEventListener("storage", listener);
  addEventListener("pageshow", listener);
  document.addEventListener("visibilitychange", listener);
}
