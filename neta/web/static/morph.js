// Makes a live element like a freshly drawn one, touching only what differs. Elements are paired by id, else in order.
//   data-keep    is left alone
//   data-grows   its children are updated and added to, but never removed

const THE_BROWSERS = new Set(["open", "style", "aria-busy", "aria-disabled"]); // attributes

export function morph(live, fresh) {
  if (live.nodeType !== Node.ELEMENT_NODE) return morphText(live, fresh.data);
  if (live.hasAttribute("data-keep") || live.isEqualNode(fresh)) return;
  for (const { name } of [...live.attributes]) {
    if (!THE_BROWSERS.has(name) && !fresh.hasAttribute(name)) live.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (!THE_BROWSERS.has(name) && live.getAttribute(name) !== value) live.setAttribute(name, value);
  }
  if (live.hasAttribute("data-grows")) grow(live, fresh);
  else morphChildren(live, fresh);
}

function morphText(live, text) {
  if (live.data === text) return;
  if (text.startsWith(live.data)) live.appendData(text.slice(live.length)); // which keeps a selection
  else live.data = text;
}

function grow(live, fresh) {
  for (const child of [...fresh.children]) {
    const known = document.getElementById(child.id);
    if (known) morph(known, child);
    else live.append(child);
  }
}

/** What must never be turned into one another: a field or a button would carry its state over to another meaning. */
function kindOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  if (node.hasAttribute("id")) return `${node.nodeName}#${node.getAttribute("id")}`;
  return [node.nodeName, node.getAttribute("name"), node.hasAttribute("data-keep")].join(" ");
}

function morphChildren(live, fresh) {
  const unused = new Map();
  for (const child of live.childNodes) {
    if (!unused.has(kindOf(child))) unused.set(kindOf(child), []);
    unused.get(kindOf(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [unused.get(kindOf(child))?.shift(), child]);
  const leaving = new Set([...unused.values()].flat());
  for (const child of leaving) retire(child);

  let next = live.firstChild;
  for (const [known, child] of pairs) {
    while (leaving.has(next)) next = next.nextSibling;
    if (known && known !== next && known.contains(document.activeElement)) next = known; // a move would blur it
    if (known && known === next) next = next.nextSibling;
    else live.insertBefore(known ?? child, next);
    if (known) morph(known, child);
  }
}

/** What holds typed text, or is being sent, stays until the person has done with it. */
function retire(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.remove();
  if (node.matches("[aria-busy]") || node.querySelector("[aria-busy]")) return;
  if ([...node.querySelectorAll("textarea")].some((field) => field.value.trim())) return node.classList.add("outdated");
  if (node.contains(document.activeElement)) document.getElementById("main").focus({ preventScroll: true });
  node.remove();
}
