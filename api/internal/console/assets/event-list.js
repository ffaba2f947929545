import { summarize } from "./describe.js";
import { element, passFocus, setText, within } from "./dom.js";

/** @import { Entry } from "./event-log.js" */

// How long the rows stand still after the pointer has moved over them.
const HOLD_MS = 2000;

/** Entries as rows, newest first. The list is one stop for Tab, and arrow keys move within it. */
export class EventList {
  #list;
  #onOpen;
  /** @type {Map<Entry, HTMLElement>} */
  #rows = new Map();
  #pointedAt = -Infinity;

  /**
   * @param {HTMLElement} list
   * @param {(entry: Entry) => void} onOpen
   */
  constructor(list, onOpen) {
    this.#list = list;
    this.#onOpen = onOpen;
    list.addEventListener("keydown", (event) => this.#moveFocus(event));
    for (const type of ["pointermove", "pointerdown"]) list.addEventListener(type, () => (this.#pointedAt = performance.now()));
  }

  /** Whether its user is choosing a row, which must then stay where it is. */
  get #isHeld() {
    return this.#rows.size > 0 && (performance.now() - this.#pointedAt < HOLD_MS || this.#list.querySelector(":focus-visible, :active") !== null);
  }

  /** @returns {void} */
  clear() {
    passFocus(this.#list, this.#list);
    this.#list.replaceChildren();
    this.#rows.clear();
    this.#list.scrollTo(0, 0);
  }

  /**
   * Touches only the rows that have come, gone or changed.
   * @param {Entry[]} entries Oldest first.
   * @returns {number} How many of them it holds back.
   */
  paint(entries) {
    if (!this.#isHeld) {
      const kept = new Set(entries);
      for (const [entry, row] of this.#rows) {
        if (kept.has(entry)) continue;
        passFocus(row, this.#list);
        row.remove();
        this.#rows.delete(entry);
      }
      for (const entry of entries) if (!this.#rows.has(entry)) this.#addRow(entry);
    }
    for (const [entry, row] of this.#rows) {
      if (row.dataset.standing === entry.standing) continue;
      row.dataset.standing = entry.standing;
      setText(within(row, ".standing"), standingText(entry));
    }
    return entries.filter((entry) => !this.#rows.has(entry)).length;
  }

  /** @param {Entry} entry */
  #addRow(entry) {
    const [title, detail] = summarize(entry.json);
    const texts = { position: String(entry.position ?? ""), title, detail, standing: "" };
    const cells = Object.entries(texts).map(([className, text]) => element("span", { className }, text));
    const row = element("li", {}, element("button", { type: "button", tabIndex: -1, onclick: () => this.#onOpen(entry) }, ...cells));
    row.dataset.type = entry.type;
    this.#list.prepend(row);
    this.#rows.set(entry, row);
  }

  /** @param {KeyboardEvent} event */
  #moveFocus(event) {
    if (event.key === "Escape") this.#list.focus();
    const { firstElementChild: first, lastElementChild: last } = this.#list;
    const row = /** @type {Element} */ (event.target).closest("li");
    /** @type {Record<string, Element | null>} */
    const targets = {
      ArrowDown: row ? row.nextElementSibling : first,
      ArrowUp: row ? row.previousElementSibling : first,
      Home: first,
      End: last,
    };
    const target = targets[event.key];
    if (!target) return;
    event.preventDefault();
    within(target, "button").focus();
  }
}

/**
 * A change to a table is always final, so its transaction says more.
 * @param {Entry} entry
 * @returns {string}
 */
function standingText({ standing, tx }) {
  if (standing === "notice") return "";
  return tx === undefined || standing === "stale" ? standing : `tx ${tx}`;
}
