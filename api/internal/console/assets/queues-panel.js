import { byId, passFocus, setText } from "./dom.js";
import { formatCount } from "./format.js";
import { ParkedDialog } from "./parked-dialog.js";
import { poll } from "./poll.js";
import { QueueCard, troubleOf } from "./queue-card.js";
import { codeOf, explain, needsToken } from "./server.js";

/** @import { Queue } from "./queue-card.js" */

const MAX_CARDS = 100;

/**
 * Keeps the list of queues up to date, and empty while it is not known.
 * @param {import("./token-prompt.js").TokenPrompt} access
 */
export function watchQueues(access) {
  const parked = new ParkedDialog(access);
  /** @type {Map<string, QueueCard>} */
  const cards = new Map();

  /** @param {string} id */
  const addCard = (id) => {
    // The button that opened the dialog may be gone by the time that it closes.
    const refocus = () => (cards.get(id) ?? byId("queues-panel")).focus();
    const card = new QueueCard(id, () => parked.open(id, refocus));
    cards.set(id, card);
    return card;
  };

  /**
   * @param {Queue[]} queues
   * @param {string} note
   * @param {string} problem
   */
  const show = (queues, note, problem) => {
    const list = byId("queues");
    const shown = new Map(mostPressing(queues).map((queue) => [queue.id, queue]));
    for (const [id, { element }] of cards) {
      if (shown.has(id)) continue;
      passFocus(element, byId("queues-panel"));
      element.remove();
      cards.delete(id);
    }
    for (const [i, queue] of [...shown.values()].entries()) {
      const card = cards.get(queue.id) ?? addCard(queue.id);
      if (list.children[i] !== card.element) list.insertBefore(card.element, list.children[i] ?? null);
      card.show(queue);
    }
    if (shown.size === 0) passFocus(list, byId("queues-panel"));
    list.hidden = shown.size === 0;
    setText(byId("queues-note"), note);
    setText(byId("queues-problem"), problem);
    parked.refresh();
  };

  poll({
    route: "_queue",
    access,
    pauseMs: 2000,
    onAnswer: ({ queues }) => show(queues, noteOn(queues.length), ""),
    onError: (error) => {
      const areOff = codeOf(error) === "forbidden";
      if (areOff) access.withdraw();
      show([], areOff ? explain(error) : "", areOff || needsToken(error) ? "" : explain(error));
    },
  });
}

/**
 * @param {Queue[]} queues
 * @returns {Queue[]} Those that are in trouble and then the deepest, in the order that they had.
 */
function mostPressing(queues) {
  const inTrouble = (/** @type {Queue} */ queue) => (troubleOf(queue) ? 1 : 0);
  const chosen = new Set(queues.toSorted((a, b) => inTrouble(b) - inTrouble(a) || b.depth - a.depth).slice(0, MAX_CARDS));
  return queues.filter((queue) => chosen.has(queue));
}

/**
 * @param {number} count
 * @returns {string}
 */
function noteOn(count) {
  if (count === 0) return "There are no queues yet. With the token in PGFEED_QUEUE_TOKEN, “pgfeed queue create” makes one.";
  return count > MAX_CARDS ? `${MAX_CARDS} of ${formatCount(count)} queues: those in trouble, and then the deepest.` : "";
}
