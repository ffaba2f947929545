import { summarize } from "./describe.js";
import { element, setText } from "./dom.js";

/** @typedef {import("./event-log.js").Entry} Entry */

/** Entries as rows, newest first. The list is one stop for Tab, and arrow keys move within it. */
export class EventList {
  #list;
  #onOpen;
  /** @type {Map<Entry, HTMLElement>} */
  #rows = new Map();

  /**
   * @param {HTMLElement} list
   * @param {(entry: Entry) => void} onOpen
   */
  constructor(list, onOpen) {
    this.#list = list;
    this.#onOpen = onOpen;
    list.addEventListener("keydown", (event) => this.#moveFocus(event));
  }

  /**
   * Touches only the rows that have come, gone or changed.
   * @param {Entry[]} entries Oldest first.
   */
  paint(entries) {
    const kept = new Set(entries);
    for (const [entry, row] of this.#rows) {
      if (kept.has(entry)) continue;
      if (row.contains(document.activeElement)) this.#list.focus({ preventScroll: true });
      row.remove();
      this.#rows.delete(entry);
    }
    for (const entry of entries) {
      const row = this.#rows.get(entry) ?? this.#addRow(entry);
      if (row.dataset.standing === entry.standing) continue;
      row.dataset.standing = entry.standing;
      setText(row.querySelector(".standing"), entry.standing === "fork" ? "" : entry.standing);
    }
  }

  /**
   * @param {Entry} entry
   * @returns {HTMLElement}
   */
  #addRow(entry) {
    const [title, detail] = summarize(entry.json);
    const texts = { position: String(entry.position), title, detail, standing: "" };
    const cells = Object.entries(texts).map(([className, text]) => element("span", { className }, text));
    const row = element("li", {}, element("button", { type: "button", tabIndex: -1, onclick: () => this.#onOpen(entry) }, ...cells));
    this.#list.prepend(row);
    this.#rows.set(entry, row);
    return row;
  }

  /** @param {KeyboardEvent} event */
  #moveFocus(event) {
    const { firstElementChild: first, lastElementChild: last } = this.#list;
    const row = event.target.closest("li");
    const targets = {
      ArrowDown: row ? row.nextElementSibling : first,
      ArrowUp: row ? row.previousElementSibling : first,
      Home: first,
      End: last,
    };
    if (!targets[event.key]) return;
    event.preventDefault();
    targets[event.key].querySelector("button").focus();
  }
}
