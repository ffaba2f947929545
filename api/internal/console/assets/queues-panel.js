import { byId, element, setText } from "./dom.js";
import { formatAge, formatCount } from "./format.js";
import { poll } from "./poll.js";
import { explain } from "./server.js";

const MAX_ROWS = 100;

/**
 * @typedef {object} Queue
 * @property {string} id
 * @property {number} depth
 * @property {number} leases
 * @property {number} parked
 * @property {number} watchers
 * @property {number} oldest_age
 * @property {boolean} full
 * @property {{message: string}} [error]
 */

/**
 * Keeps the table of queues up to date, unless the server has them off.
 * @param {import("./token-prompt.js").TokenPrompt} access
 */
export function watchQueues(access) {
  const off = new AbortController();
  poll({
    route: "_queue",
    access,
    pauseMs: 2000,
    signal: off.signal,
    onAnswer: ({ queues }) => show(queues, noteOn(queues.length)),
    onError: (error) => {
      if (error.code === "forbidden") {
        off.abort();
        show([], error.message);
      } else {
        setText(byId("queues-problem"), explain(error));
      }
    },
  });
}

/**
 * @param {number} count
 * @returns {string}
 */
function noteOn(count) {
  if (count === 0) return "There are no queues yet. Make one with “pgfeed queue create”.";
  return count > MAX_ROWS ? `The deepest ${MAX_ROWS} of ${formatCount(count)} queues.` : "";
}

/**
 * @param {Queue[]} queues
 * @param {string} note
 */
function show(queues, note) {
  const deepest = new Set(queues.toSorted((a, b) => b.depth - a.depth).slice(0, MAX_ROWS));
  const rows = queues.filter((queue) => deepest.has(queue)).map(queueRow);
  const body = byId("queue-rows");
  // Rows that have not changed stay, and with them a selection or a screen reader's place.
  if (rows.length !== body.children.length) body.replaceChildren(...rows);
  for (const [i, row] of rows.entries()) {
    if (!row.isEqualNode(body.children[i])) body.children[i].replaceWith(row);
  }
  byId("queues").hidden = rows.length === 0;
  setText(byId("queues-note"), note);
  setText(byId("queues-problem"), "");
}

/**
 * @param {Queue} queue
 * @returns {HTMLElement}
 */
function queueRow(queue) {
  const trouble = queue.error?.message ?? (queue.full ? "full, so it has stopped filling" : "");
  const counts = [queue.depth, queue.leases, queue.parked, queue.watchers].map(formatCount);
  const cells = [...counts, queue.depth > 0 ? formatAge(queue.oldest_age) : "–"].map((text) => element("td", {}, text));
  return element("tr", {}, element("th", { scope: "row" }, queue.id, element("small", {}, trouble)), ...cells);
}
