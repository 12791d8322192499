import { handleForms } from "./actions.js";
import { takeComments } from "./comments.js";
import { followDiff } from "./diff.js";
import { keepDrafts } from "./drafts.js";
import { followers, goInPlace, startFollowing } from "./live.js";
import { followTranscript } from "./transcript.js";

keepDrafts();
handleForms();
startFollowing();
if (document.getElementById("scroller")) followTranscript(document.getElementById("scroller"));
if (location.pathname.endsWith("/change")) {
  followDiff();
  takeComments();
}
document.body.dataset.ready = "";

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goInPlace(link.href);
});
// What is chosen stays so, even if the server would now suggest something else.
followers.push({
  query(parameters) {
    for (const choice of document.querySelectorAll("[data-query]")) parameters.set(choice.dataset.query, choice.value);
  },
});
document.addEventListener("change", ({ target }) => {
  if (target.dataset.query) goInPlace(`?${new URLSearchParams({ [target.dataset.query]: target.value })}`);
});
