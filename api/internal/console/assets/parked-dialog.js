import { summarize } from "./describe.js";
import { byId, element, passFocus, setText } from "./dom.js";
import { indent, members, valueAt } from "./json-text.js";
import { ask, explain } from "./server.js";

const PAGE_ITEMS = 100;

/**
 * @typedef {object} Listing
 * @property {string} queue
 * @property {number} pages How many its user has asked for.
 * @property {Map<number, HTMLElement>} rows By the items' ids.
 * @property {() => void} onClose
 */

/** Lists a queue's parked items with their reasons, and retries or discards them. */
export class ParkedDialog {
  #access;
  #dialog = /** @type {HTMLDialogElement} */ (byId("parked-dialog"));
  #list = byId("parked-items");
  #more = byId("more-parked");
  /** @type {Listing | undefined} */
  #listing;
  /** Only the latest reading is shown. */
  #readings = 0;
  #isReading = false;

  /** @param {import("./token-prompt.js").TokenPrompt} access */
  constructor(access) {
    this.#access = access;
    this.#more.addEventListener("click", () => this.#read(1));
    byId("retry-all").addEventListener("click", () => this.#act("POST", "/retry", "All are back in the queue."));
    this.#dialog.addEventListener("close", () => {
      this.#listing?.onClose();
      this.#listing = undefined;
    });
  }

  /**
   * @param {string} queue
   * @param {() => void} onClose
   */
  open(queue, onClose) {
    this.#listing = { queue, pages: 1, rows: new Map(), onClose };
    this.#list.replaceChildren();
    this.#more.hidden = true;
    setText(byId("parked-title"), `Parked in ${queue}`);
    setText(byId("parked-note"), "Loading…");
    setText(byId("parked-outcome"), "");
    this.#dialog.showModal();
    this.#read();
  }

  /** Others may have parked or retried items meanwhile. */
  refresh() {
    if (!this.#isReading) this.#read();
  }

  /** @param {number} [morePages] */
  async #read(morePages = 0) {
    const listing = this.#listing;
    if (!listing) return;
    const reading = ++this.#readings;
    listing.pages += morePages;
    this.#isReading = true;
    /** @type {string[]} */
    const items = [];
    let problem = "";
    try {
      for (let page = 0; page < listing.pages && items.length === page * PAGE_ITEMS; page++) {
        const route = `_queue/${listing.queue}/parked?after=${valueAt(items.at(-1), "id") ?? 0}`;
        const body = await this.#access.attempt((token) => ask("GET", route, token));
        items.push(...members(valueAt(body, "items")).map(([, json]) => json));
      }
    } catch (error) {
      problem = explain(error);
    }
    if (reading !== this.#readings) return;
    this.#isReading = false;
    setText(byId("parked-problem"), problem);
    setText(byId("parked-note"), problem || items.length > 0 ? "" : "Nothing is parked any more.");
    if (!problem) this.#show(listing, items);
  }

  /**
   * Rows that stay keep their focus, and stay open.
   * @param {Listing} listing
   * @param {string[]} items
   */
  #show({ rows, pages }, items) {
    const byItem = new Map(items.map((json) => [Number(valueAt(json, "id")), json]));
    for (const [id, row] of rows) {
      if (row.dataset.attempt === valueAt(byItem.get(id), "attempt")) continue;
      passFocus(row, this.#list);
      row.remove();
      rows.delete(id);
    }
    for (const [i, [id, json]] of [...byItem].entries()) {
      if (!rows.has(id)) rows.set(id, this.#list.insertBefore(this.#row(json), this.#list.children[i] ?? null));
    }
    for (const [button, isOffered] of /** @type {const} */ ([[this.#more, items.length === pages * PAGE_ITEMS], [byId("retry-all"), items.length > 0]])) {
      if (!isOffered) passFocus(button, this.#list);
      button.hidden = !isOffered;
    }
  }

  /**
   * @param {string} json
   * @returns {HTMLElement}
   */
  #row(json) {
    const { id, attempt, type, reason, failure } = JSON.parse(json);
    // The reason of a reset is that of the loss, and not the worker's.
    const why = (type === "reset" ? failure : reason) ?? "no reason was given";
    const message = element("pre", {});
    const details = element("details", {}, element("summary", {}, summarize(json).filter(Boolean).join(" · ")), message);
    details.addEventListener("toggle", () => setText(message, indent(json)), { once: true });
    const retry = () => this.#act("POST", `/retry?ids=${id}`, `Item ${id} is back in the queue.`);
    const discard = () => confirm(`Discard item ${id}? No worker will ever get it.`) && this.#act("DELETE", `?ids=${id}`, `Item ${id} is discarded.`);
    const head = element(
      "div",
      { className: "queue-head" },
      element("p", {}, element("b", {}, `Item ${id}`), `, after attempt ${attempt}: `, element("bdi", {}, why)),
      element("button", { type: "button", ariaLabel: `Retry item ${id}`, onclick: retry }, "Retry"),
      element("button", { type: "button", ariaLabel: `Discard item ${id}`, onclick: discard }, "Discard"),
    );
    const row = element("li", {}, head, details);
    row.dataset.attempt = String(attempt);
    return row;
  }

  /**
   * @param {string} method
   * @param {string} route What follows that of the parked items.
   * @param {string} success
   */
  async #act(method, route, success) {
    const queue = this.#listing?.queue;
    const outcome = await this.#access.attempt((token) => ask(method, `_queue/${queue}/parked${route}`, token)).then(
      (body) => (Object.values(JSON.parse(body)).includes(0) ? "That is not parked any more." : success),
      (error) => `That may not have been done: ${explain(error)}`,
    );
    setText(byId("parked-outcome"), outcome);
    await this.#read();
  }
}
