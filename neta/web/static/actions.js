// Posts a form's fields to /do/ACTION. Nothing is repeated by itself.
//
// A form with `data-once` sends a key, which is kept until an answer says that the message has arrived. So the person
// can press Send again, even after a reload, and the hub counts it once.

import { acknowledge } from "./drafts.js";
import { refresh } from "./live.js";
import { keep, randomName, recall } from "./storage.js";
import { toast, write } from "./toast.js";

const MESSAGE_MS = 45_000;
const UNANSWERED = "neta did not answer, so it is not known whether this was done. Check the connection.";
const UNSENT = "neta did not acknowledge this, so it stays here. Send it again when you are connected: it counts once.";

/** By a form's id: a function that gives further `fields`, and `sent()` to call once they have arrived. */
export const attachments = new Map();

function confirmed(question, words) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector("[value=yes]").textContent = words;
  dialog.returnValue = "";
  dialog.onclick = ({ target }) => target.matches("button") && dialog.close(target.value);
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

function fieldsOf(form, button) {
  const fields = Object.fromEntries(new FormData(form));
  if (button?.name) fields[button.name] = button.value;
  if (form.dataset.once) {
    fields.once = recall(`once:${form.dataset.once}`) ?? randomName();
    keep(`once:${form.dataset.once}`, fields.once);
  }
  return fields;
}

async function post(form, fields) {
  const slow = form.dataset.action !== "send" || fields.reopen; // it may run checks, or start an agent
  try {
    const response = await fetch(`/do/${form.dataset.action}`, {
      method: "POST",
      headers: { "content-type": "application/json", "x-neta-key": recall("key") ?? "" },
      body: JSON.stringify(fields),
      signal: slow ? null : AbortSignal.timeout(MESSAGE_MS),
    });
    const answer = await response.json();
    if (response.ok ? typeof answer.text === "string" : answer.error) return answer;
  } catch {
    // The same as an answer that is not neta's.
  }
  return { error: form.dataset.once ? UNSENT : UNANSWERED };
}

async function submit(form, button) {
  if (form.hasAttribute("aria-busy") || button?.hasAttribute("aria-disabled")) return;
  const field = form.querySelector("[data-draft]");
  const [typed, attached] = [field?.value, attachments.get(form.getAttribute("id"))?.()];
  const fields = { ...fieldsOf(form, button), ...attached?.fields };
  if (form.dataset.confirm && !(await confirmed(form.dataset.confirm, button.textContent))) return;

  const problem = form.querySelector(".problem");
  problem.replaceChildren();
  for (const part of [form, button]) part?.setAttribute("aria-busy", "true");
  const answer = await post(form, fields);
  for (const part of [form, button]) part?.removeAttribute("aria-busy");

  if (!answer.error) {
    if (field) acknowledge(field, typed);
    attached?.sent();
  }
  // Last, so that a crash in between leaves a text that still has its key.
  if (form.dataset.once && (!answer.error || answer.spent)) keep(`once:${form.dataset.once}`, "");
  if (answer.go) return location.assign(answer.go);
  if (!answer.error) toast(answer.text);
  else if (!field) toast(answer.error, true); // its form may be about to go
  else {
    write(problem, answer.error);
    problem.scrollIntoView({ block: "nearest" });
  }
  refresh();
}

export function handleForms() {
  document.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(event.target, event.submitter);
  });
  document.addEventListener("keydown", (event) => {
    const form = event.target.closest("form[data-once]");
    if (form && event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.isComposing) {
      event.preventDefault();
      form.requestSubmit(form.querySelector("button"));
    }
  });
  document.addEventListener("input", ({ target }) => {
    const { form } = target;
    if (!target.dataset.draft || target.value) return;
    // The person has given that text up, so the same words later are a new message.
    if (form.dataset.once && !attachments.has(form.getAttribute("id"))) keep(`once:${form.dataset.once}`, "");
    if (target.closest(".outdated")) refresh();
  });
}
