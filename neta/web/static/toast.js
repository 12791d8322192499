let timer;

/** neta's messages put commands between backticks. */
export function write(element, text) {
  const parts = text.split(/`([^`\n]+)`/).map((part, at) => {
    if (at % 2 === 0) return part;
    return Object.assign(document.createElement("code"), { textContent: part });
  });
  element.replaceChildren(...parts);
}

/** It stays long enough to be read, or until it is pressed. A failure stays until then. */
export function toast(text, failure = false) {
  const box = document.getElementById("toast");
  write(box, text);
  box.classList.toggle("bad", failure);
  box.onclick = () => box.replaceChildren();
  clearTimeout(timer);
  if (!failure) timer = setTimeout(box.onclick, 3000 + 50 * text.length);
}
