import { element, passFocus, setText, within } from "./dom.js";
import { formatAge, formatCount, shorten } from "./format.js";

/**
 * @typedef {object} Queue A figure is -1 while it cannot be read.
 * @property {string} id
 * @property {number} depth
 * @property {number} position
 * @property {number} lag
 * @property {number} leases
 * @property {number} delayed
 * @property {number} parked
 * @property {number} watchers
 * @property {number} oldest_age
 * @property {boolean} full
 * @property {boolean} stalled
 * @property {{message: string}} [error]
 * @property {{destination: string, up: boolean, delivered: number, last_failure?: string}} [forwarder]
 * @property {boolean} exclusive
 * @property {number} max_attempts
 * @property {string} backoff
 * @property {string} group_by
 * @property {Record<string, string[]>} [filter] It is left out if it is large.
 */

// A queue that gets no items records its position only now and then, and at least this often.
const RECORDING_MS = 10_000;

/** @type {Record<string, (queue: Queue, lag: string) => string>} */
const figures = {
  Depth: ({ depth }) => count(depth),
  Lag: (_, lag) => lag,
  Leased: ({ leases }) => count(leases),
  Delayed: ({ delayed }) => count(delayed),
  Parked: ({ parked }) => count(parked),
  Watchers: ({ watchers }) => count(watchers),
  Oldest: ({ depth, oldest_age }) => (oldest_age < 0 ? "unknown" : depth > 0 ? formatAge(oldest_age) : "–"),
};

/** One queue. Its elements last, and with them the focus, a selection and a screen reader's place. */
export class QueueCard {
  element;
  /** @type {{time: number, newest: number}[]} Where the source stood, oldest first. */
  #sightings = [];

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
      element("p", { className: "hint forwarder" }),
      element("dl", {}, ...cells),
    );
  }

  /** @returns {void} */
  focus() {
    const button = within(this.element, "button");
    (button.hidden ? this.element : button).focus();
  }

  /**
   * Counts only what a drained queue would have recorded by now if it had looked at it.
   * @param {Queue} queue
   * @returns {string}
   */
  #lagOf(queue) {
    const { position, lag, depth } = queue;
    const now = performance.now();
    if (lag >= 0) this.#sightings.push({ time: now, newest: position + lag });
    const due = this.#sightings.findLastIndex(({ time }) => now - time >= RECORDING_MS);
    this.#sightings.splice(0, due);
    if (lag <= 0 || depth > 0 || troubleOf(queue)) return count(lag);
    return due < 0 ? "–" : count(position >= this.#sightings[0].newest ? 0 : lag);
  }

  /** @param {Queue} queue */
  show(queue) {
    const card = this.element;
    const lag = this.#lagOf(queue);
    const [state, reason] = troubleOf(queue) ?? ["Running", ""];
    within(card, ".state").dataset.state = state;
    setText(within(card, ".state"), state);
    setText(within(card, ".reason"), reason);
    setText(within(card, ".filter"), describeFilter(queue.filter));
    setText(within(card, ".settings"), describeSettings(queue));
    setText(within(card, ".forwarder"), describeForwarder(queue.forwarder));
    for (const [name, read] of Object.entries(figures)) setText(within(card, `.${name.toLowerCase()} dd`), read(queue, lag));
    if (queue.parked === 0) passFocus(within(card, "button"), card);
    within(card, "button").hidden = queue.parked === 0;
  }
}

/**
 * @param {Queue} queue
 * @returns {[state: string, reason: string] | undefined}
 */
export function troubleOf({ error, stalled, forwarder, full, exclusive, delayed }) {
  if (error && stalled) return ["Stalled", error.message];
  if (error) return ["Position lost", `It gets no more items until you run “pgfeed queue resume”: ${error.message}`];
  if (forwarder && !forwarder.up) return ["Destination down", "Its items wait, and use up no attempts."];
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

/** @param {Queue["forwarder"]} forwarder */
function describeForwarder(forwarder) {
  if (!forwarder) return "";
  const { destination, delivered, last_failure } = forwarder;
  return `This server has forwarded ${formatCount(delivered)} to ${destination}.${last_failure ? ` The last send failed: ${shorten(last_failure)}` : ""}`;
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
