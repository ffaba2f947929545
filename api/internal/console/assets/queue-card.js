import { element, passFocus, setText, within } from "./dom.js";
import { formatAge, formatCount, shorten } from "./format.js";

/**
 * @typedef {object} Queue A figure is -1 while it cannot be read.
 * @property {string} id
 * @property {number} depth
 * @property {number} lag
 * @property {number} leases
 * @property {number} delayed
 * @property {number} parked
 * @property {number} watchers
 * @property {number} oldest_age
 * @property {boolean} full
 * @property {boolean} stalled
 * @property {{message: string}} [error]
 * @property {boolean} exclusive
 * @property {number} max_attempts
 * @property {string} backoff
 * @property {string} group_by
 * @property {Record<string, string[]>} [filter] It is left out if it is large.
 */

/** @type {Record<string, (queue: Queue) => string>} */
const figures = {
  Depth: ({ depth }) => count(depth),
  Lag: ({ lag }) => count(lag),
  Leased: ({ leases }) => count(leases),
  Delayed: ({ delayed }) => count(delayed),
  Parked: ({ parked }) => count(parked),
  Watchers: ({ watchers }) => count(watchers),
  Oldest: ({ depth, oldest_age }) => (oldest_age < 0 ? "unknown" : depth > 0 ? formatAge(oldest_age) : "–"),
};

/** One queue. Its elements last, and with them the focus, a selection and a screen reader's place. */
export class QueueCard {
  element;

  /**
   * @param {string} id
   * @param {() => void} onShowParked
   */
  constructor(id, onShowParked) {
    const button = element("button", { type: "button", ariaLabel: `Show the parked items of ${id}`, onclick: onShowParked }, "Parked items");
    const cells = Object.keys(figures).map((name) => element("div", { className: name.toLowerCase() }, element("dt", {}, name), element("dd", {})));
    this.element = element(
      "li",
      { tabIndex: -1 },
      element("div", { className: "queue-head" }, element("h3", {}, id), element("span", { className: "state" }), button),
      element("p", { className: "reason" }),
      element("p", { className: "filter" }),
      element("p", { className: "hint settings" }),
      element("dl", {}, ...cells),
    );
  }

  /** @param {Queue} queue */
  show(queue) {
    const card = this.element;
    const [state, reason] = troubleOf(queue) ?? ["Running", ""];
    within(card, ".state").dataset.state = state;
    setText(within(card, ".state"), state);
    setText(within(card, ".reason"), reason);
    setText(within(card, ".filter"), describeFilter(queue.filter));
    setText(within(card, ".settings"), describeSettings(queue));
    for (const [name, read] of Object.entries(figures)) setText(within(card, `.${name.toLowerCase()} dd`), read(queue));
    if (queue.parked === 0) passFocus(within(card, "button"), card);
    within(card, "button").hidden = queue.parked === 0;
  }
}

/**
 * @param {Queue} queue
 * @returns {[state: string, reason: string] | undefined}
 */
export function troubleOf({ error, stalled, full, exclusive, delayed }) {
  if (error && stalled) return ["Stalled", error.message];
  if (error) return ["Position lost", `It gets no more items until you run “pgfeed queue resume”: ${error.message}`];
  if (exclusive && delayed > 0) return ["Blocked", `An item waits out a delay, and holds back all after it.${full ? " The queue is also full." : ""}`];
  return full ? ["Full", "It has stopped filling until it has room."] : undefined;
}

/** @param {number} figure */
function count(figure) {
  return figure < 0 ? "unknown" : formatCount(figure);
}

/** @param {Queue["filter"]} filter */
function describeFilter(filter) {
  if (!filter) return "a filter that is too large to list";
  const lists = Object.entries(filter).map(([name, values]) => `${name}=${values.join(",")}`);
  return shorten(lists.join(" & ")) || "every event";
}

/** @param {Queue} queue */
function describeSettings({ exclusive, group_by, backoff, max_attempts }) {
  const settings = [
    exclusive && "exclusive",
    group_by && `in order by ${group_by}`,
    backoff && `back-off ${backoff}`,
    max_attempts && `parks after attempt ${max_attempts}`,
  ];
  return settings.filter(Boolean).join(", ");
}
