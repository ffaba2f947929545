import { Chart } from "./chart.js";
import { byId, setText } from "./dom.js";
import { formatAge, formatBytes, formatCount } from "./format.js";
import { poll } from "./poll.js";
import { codeOf, explain, needsToken } from "./server.js";

// The server gives up on its database after 3 s, and then says so.
const TIMEOUT_MS = 5000;
// After a longer gap, as in a hidden tab, an average would pass for the present rate.
const LONGEST_GAP_MS = 2 * TIMEOUT_MS;

/**
 * @typedef {object} Status
 * @property {number} head
 * @property {number} final
 * @property {number} oldest
 * @property {string} generation
 * @property {number | null} lag
 * @property {string} wake
 * @property {number} backlog
 * @property {number} backlog_age
 * @property {string} [capture]
 * @property {{active: boolean, held_bytes: number, limit_bytes: number}} [slot]
 * @property {{message: string}} [error] Why it is stalled.
 * @property {number} subscribers
 * @property {number} delivered
 */

/** @import { State } from "./stream-state.js" */

/**
 * Keeps the figures and the charts up to date, and blank while they are not known.
 * @param {import("./token-prompt.js").TokenPrompt} access
 * @param {(status?: Status, trouble?: State) => void} onOutcome
 */
export function watchStatus(access, onOutcome) {
  const throughput = new Chart(byId("throughput"));
  const subscribers = new Chart(byId("subscribers"));
  /** @type {{time: number, delivered: number} | undefined} */
  let previous;

  /** @param {Status} [status] */
  const show = (status) => {
    for (const name of /** @type {const} */ (["head", "final", "oldest", "wake"])) setText(byId(name), String(status?.[name] ?? "–"));
    setText(byId("lag"), !status ? "–" : status.lag === null ? "unknown" : formatAge(status.lag));
    for (const [name, text] of Object.entries(captureFigures(status))) {
      setText(byId(name), text ?? "–");
      // A figure keeps its place while the status is not known.
      if (status) byId(name).parentElement?.toggleAttribute("hidden", text === undefined);
    }

    const now = performance.now();
    if (previous && now - previous.time > LONGEST_GAP_MS) {
      subscribers.add(now);
      previous = undefined;
    }
    subscribers.add(now, status?.subscribers);
    const rate = status && previous ? (1000 * (status.delivered - previous.delivered)) / (now - previous.time) : -1;
    // The total falls when the server restarts.
    throughput.add(now, rate >= 0 ? rate : undefined);
    previous = status && { time: now, delivered: status.delivered };
  };

  poll({
    route: "status",
    access,
    pauseMs: 1000,
    timeoutMs: TIMEOUT_MS,
    onAnswer: (/** @type {Status} */ status) => {
      show(status);
      setText(byId("status-problem"), status.error ? `Stalled: ${status.error.message}` : "");
      onOutcome(status, status.error && { name: "Stalled", reason: status.error.message });
    },
    onError: (error) => {
      show();
      // The prompt says what is wrong with a token.
      setText(byId("status-problem"), needsToken(error) ? "" : `No status: ${explain(error)}`);
      onOutcome(undefined, troubleIn(error));
    },
  });
}

/**
 * @param {unknown} error
 * @returns {State | undefined} What it means for a stream, if anything.
 */
function troubleIn(error) {
  if (codeOf(error) === "unavailable") return { name: "Stalled", reason: explain(error) };
  return codeOf(error) === "disconnected" ? { name: "No answer", reason: explain(error) } : undefined;
}

/**
 * @param {Status} [status]
 * @returns {Record<string, string | undefined>} Those that a source does not have are undefined.
 */
function captureFigures(status) {
  const { capture, backlog = 0, backlog_age = 0, slot } = status ?? {};
  const limit = slot && slot.limit_bytes >= 0 ? ` of ${formatBytes(slot.limit_bytes)}` : "";
  return {
    capture,
    backlog: capture && (backlog > 0 ? `about ${formatCount(backlog)}, for ${formatAge(backlog_age)}` : "none"),
    slot: slot && `holds ${formatBytes(slot.held_bytes)}${limit}${slot.active ? "" : ", and is not being read"}`,
  };
}
