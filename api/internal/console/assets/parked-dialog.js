import { summarize } from "./describe.js";
import { byId, element, passFocus, setText } from "./dom.js";
import { indent, members, valueAt } from "./json-text.js";
import { explain, get } from "./server.js";

/** @import { Queue } from "./queue-card.js" */

const PAGE_ITEMS = 100;

/** Lists a queue's parked items with their reasons, a page at a time. */
export class ParkedDialog {
  #access;
  #list = byId("parked-items");
  #more = byId("more-parked");
  /** @type {{queue: Queue, after: number, isLoading: boolean} | undefined} */
  #listing;

  /** @param {import("./token-prompt.js").TokenPrompt} access */
  constructor(access) {
    this.#access = access;
    this.#more.addEventListener("click", () => this.#loadPage());
  }

  /** @param {Queue} queue */
  open(queue) {
    this.#listing = { queue, after: 0, isLoading: false };
    this.#list.replaceChildren();
    this.#more.hidden = true;
    setText(byId("parked-title"), `Parked in ${queue.id}`);
    /** @type {HTMLDialogElement} */ (byId("parked-dialog")).showModal();
    this.#loadPage();
  }

  async #loadPage() {
    const listing = this.#listing;
    if (!listing || listing.isLoading) return;
    listing.isLoading = true;
    setText(byId("parked-problem"), "");
    setText(byId("parked-note"), "Loading…");
    try {
      const page = await this.#access.attempt((token) => get(`_queue/${listing.queue.id}/parked?after=${listing.after}`, token));
      if (listing !== this.#listing) return;
      const items = members(valueAt(page, "items")).map(([, json]) => json);
      const filter = new URLSearchParams(Object.entries(listing.queue.filter ?? {}).map(([name, values]) => [name, values.join(",")]));
      this.#list.append(...items.map((json) => itemRow(json, filter)));
      listing.after = Number(valueAt(items.at(-1), "id") ?? listing.after);
      const shown = this.#list.children.length;
      // More may have been parked since the dialog was opened.
      this.#offerMore(items.length === PAGE_ITEMS || (items.length > 0 && shown < listing.queue.parked));
      setText(byId("parked-note"), shown === 0 ? "Nothing is parked any more." : "");
    } catch (error) {
      if (listing !== this.#listing) return;
      this.#offerMore(true);
      setText(byId("parked-note"), "");
      setText(byId("parked-problem"), explain(error));
    } finally {
      listing.isLoading = false;
    }
  }

  /** @param {boolean} isOffered */
  #offerMore(isOffered) {
    if (!isOffered) passFocus(this.#more, this.#list);
    this.#more.hidden = !isOffered;
  }
}

/**
 * @param {string} json
 * @param {URLSearchParams} filter
 * @returns {HTMLElement}
 */
function itemRow(json, filter) {
  const { id, attempt, type, reason, failure } = JSON.parse(json);
  // The reason of a reset is that of the loss, and not the worker's.
  const why = (type === "reset" ? failure : reason) ?? "no reason was given";
  const message = element("pre", {});
  const details = element("details", {}, element("summary", {}, summarize(json, filter).filter(Boolean).join(" · ")), message);
  details.addEventListener("toggle", () => setText(message, indent(json)), { once: true });
  return element("li", {}, element("p", {}, element("b", {}, `Item ${id}`), `, after attempt ${attempt}: `, element("bdi", {}, why)), details);
}
