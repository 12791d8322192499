// Posts the link's token, which no GET ever carries.

import { keep, recall } from "./storage.js";
import { write } from "./toast.js";

const box = document.getElementById("pairing");

function fail(text) {
  box.querySelector("h1").textContent = "This browser is not paired";
  write(box.querySelector("p"), text);
}

async function pair() {
  const token = location.hash.slice(1);
  history.replaceState(null, "", "/pair");
  if (!keep("trial", "1") || !keep("trial", "")) return fail("Let this address store cookies and data, then open the link again.");
  const response = await fetch("/pair", { method: "POST", body: JSON.stringify({ token }) });
  const answer = await response.json();
  if (response.ok) keep("key", answer.key);
  if (response.ok || ("paired" in box.dataset && recall("key"))) location.replace("/");
  else fail(answer.error);
}

const attempt = () => pair().catch(() => fail("neta did not answer. Check that `neta web` still runs, then open the link again."));
addEventListener("hashchange", attempt);
attempt();
