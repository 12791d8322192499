// Keeps the screen current. The server only says that something changed; the screen then asks for itself again, so a
// lost connection or a restart needs no other cure.

import { morph } from "./morph.js";
import { recall } from "./storage.js";
import { write } from "./toast.js";

const SILENCE_MS = 60_000; // the server's pulse is more frequent
const ANSWER_MS = 20_000;
const REST_MS = 40;
const STEADY_MS = 600;
const LOST = "Not connected to neta. Trying again; if this lasts, check that `neta web` runs. What you type is kept.";
const KEYLESS = "This browser can read, but not act, at this address. Run `neta web`, and open the link that it prints.";

const main = document.getElementById("main");

/** Each may have `query(parameters)`, `before()` and `after()`, which a refresh calls. */
export const followers = [];

let source, watchdog, retry, wanted, running;
let pause = 0;

function report(text) {
  write(document.getElementById("connection"), text || (recall("key") ? "" : KEYLESS));
}

export function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const day = moment.toDateString() === new Date().toDateString() ? {} : { month: "short", day: "numeric" };
    time.textContent = moment.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit" });
  }
}

/** A screen, or a part of one. Its failure is fit to show. */
export async function fetchDocument(url) {
  let response, text;
  try {
    response = await fetch(url, { signal: AbortSignal.timeout(ANSWER_MS) });
    text = await response.text();
  } catch {
    throw new Error(LOST);
  }
  const drawn = new DOMParser().parseFromString(text, "text/html");
  if (response.status === 401) location.reload(); // it was revoked
  if (!response.ok) throw new Error(drawn.getElementById("problem")?.textContent ?? LOST);
  showLocalTimes(drawn);
  return drawn;
}

/** Resolves once the screen is no older than this call. */
export function refresh() {
  wanted = true;
  running ??= keepRefreshing().finally(() => (running = null));
  return running;
}

async function keepRefreshing() {
  while (wanted) {
    wanted = false;
    const [address, url] = [location.search, new URL(location)];
    for (const follower of followers) follower.query?.(url.searchParams);
    try {
      const drawn = await fetchDocument(url);
      if (address === location.search) apply(drawn);
      report(source ? "" : LOST);
      pause = source ? 0 : pause;
    } catch (failure) {
      report(failure.message);
      reconnectSoon();
      return;
    }
    if (wanted) await new Promise((resume) => setTimeout(resume, REST_MS));
  }
}

function apply(drawn) {
  const anchor = anchorOfReading();
  const top = anchor?.getBoundingClientRect().top;
  const buttons = new Map([...main.querySelectorAll("[data-steady]")].map((button) => [button, placeOf(button)]));
  for (const follower of followers) follower.before?.();
  morph(main, drawn.getElementById("main"));
  document.title = drawn.title;
  for (const follower of followers) follower.after?.();
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
  for (const button of main.querySelectorAll("[data-steady]")) {
    if (buttons.get(button) !== placeOf(button)) steady(button);
  }
}

/** What is to stay where it is on the screen: the field in use, or else what is in the middle. */
function anchorOfReading() {
  const [field, box] = [document.activeElement, document.activeElement.getBoundingClientRect()];
  const typing = field.matches("textarea") && field.value && box.bottom > 0 && box.top < innerHeight;
  const anchor = typing ? field : scrollY > 0 ? document.elementFromPoint(innerWidth / 2, innerHeight / 2) : null;
  return anchor?.closest("#scroller") ?? anchor;
}

function placeOf(button) {
  return Math.round(button.getBoundingClientRect().top / 8);
}

/** A press that was aimed at what stood here a moment ago must not allow a command, or land a change. */
const steadying = new WeakMap();
function steady(button) {
  button.setAttribute("aria-disabled", "true");
  clearTimeout(steadying.get(button));
  steadying.set(button, setTimeout(() => button.removeAttribute("aria-disabled"), STEADY_MS));
}

function disconnect() {
  source?.close();
  source = null;
  clearTimeout(watchdog);
  clearTimeout(retry);
}

function reconnectSoon() {
  disconnect();
  pause = Math.min(pause * 2 || 250, 4000);
  retry = setTimeout(connect, pause);
}

/** A hidden tab lets go, since a browser has only six connections to a server. */
function connect() {
  disconnect();
  if (document.hidden) return;
  const expectPulse = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(connect, SILENCE_MS);
  };
  source = new EventSource(`/events?of=${encodeURIComponent(main.dataset.follows)}`);
  source.onmessage = ({ data }) => {
    expectPulse();
    if (data === "changed") refresh();
  };
  source.onerror = () => {
    reconnectSoon();
    refresh(); // which finds out why
  };
  expectPulse();
}

export function goInPlace(url) {
  history.replaceState(null, "", url);
  return refresh();
}

export function startFollowing() {
  showLocalTimes(document);
  report("");
  document.addEventListener("visibilitychange", connect);
  addEventListener("online", connect);
  addEventListener("offline", () => report(LOST));
  addEventListener("pagehide", disconnect);
  addEventListener("pageshow", ({ persisted }) => persisted && connect());
  connect();
}
