// Follows a transcript's end, unless the person has scrolled away from it or is selecting.

import { fetchDocument, followers, refresh } from "./live.js";
import { toast } from "./toast.js";

const NEAR_PIXELS = 40;
const BLOCKS_KEPT = 400; // while following; earlier ones can be had again

export function followTranscript(scroller) {
  const [blocks, earlier, latest] = ["blocks", "earlier", "latest"].map((id) => document.getElementById(id));
  const numberOf = (block) => block.id.slice(1);
  const atEnd = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_PIXELS;
  const toEnd = () => (scroller.scrollTop = scroller.scrollHeight);
  let following = true;
  let loading = false;

  async function showEarlier() {
    if (loading) return;
    loading = true;
    const [url, first] = [new URL(location), blocks.firstElementChild];
    url.searchParams.set("before", numberOf(first));
    try {
      const drawn = await fetchDocument(url);
      const top = first.getBoundingClientRect().top;
      blocks.prepend(...drawn.getElementById("blocks").children);
      earlier.hidden = drawn.getElementById("earlier").hidden;
      scroller.scrollTop += first.getBoundingClientRect().top - top;
    } catch (failure) {
      toast(failure.message, true);
    }
    loading = false;
  }

  followers.push({
    query: (parameters) => parameters.set("from", blocks.lastElementChild ? numberOf(blocks.lastElementChild) : 0),
    before() {
      const selection = getSelection();
      following = atEnd() && (selection.isCollapsed || !scroller.contains(selection.anchorNode));
    },
    after() {
      while (following && !loading && blocks.childElementCount > BLOCKS_KEPT) {
        blocks.firstElementChild.remove();
        earlier.hidden = false;
      }
      if (following) toEnd();
      latest.hidden = atEnd();
      if (blocks.hasAttribute("data-more")) refresh();
    },
  });
  earlier.onclick = showEarlier;
  latest.onclick = toEnd;
  scroller.addEventListener("scroll", () => {
    latest.hidden = following = atEnd();
    if (!following && scroller.scrollTop < 200 && !earlier.hidden) showEarlier();
  });
  new ResizeObserver(() => following && toEnd()).observe(scroller); // as a phone's keyboard opens
  toEnd();
}
