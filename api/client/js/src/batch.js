import { PgfeedError } from "./error.js";
import { attachItemTexts } from "./json.js";

// This bounds a call on a batch once its loop has been aborted.
const SETTLE_GRACE_MS = 5000;
const LONGEST_DELAY_MS = 30 * 24 * 3600 * 1000;
const LONGEST_REASON = 1024;
const SETTLED = "the batch has been acked or nacked already";

/**
 * @typedef {object} Failure
 * @property {Iterable<number>} [ids] Some of the batch's items. The default is all that are not settled yet.
 * @property {number} [delayMs] Takes the place of the queue's back-off.
 * @property {string} [reason] Shows if an item is parked.
 */

/** The items of one lease. Its methods work until the body of the loop that it came to ends. */
export class Batch {
  #id;
  #socket;
  #signal;
  /** @type {Set<number>} The ids of the items that have been neither acked nor nacked. */
  #unsettled;
  /** @type {Promise<unknown>} */
  #lastCall = Promise.resolve();

  /**
   * @param {any} answer
   * @param {import("./queue-socket.js").QueueSocket} socket
   * @param {AbortSignal | undefined} signal
   */
  constructor(answer, socket, signal) {
    attachItemTexts(answer);
    /** @type {import("./messages.js").Item[]} Oldest first. */
    this.items = answer.items;
    /** @type {number} How long the lease lasts from its start, or from `extend`. */
    this.leaseMs = answer.lease_ms;
    this.#unsettled = new Set(this.items.map((item) => item.id));
    this.#id = answer.batch;
    this.#socket = socket;
    this.#signal = signal;
  }

  /**
   * Resolves once the items are deleted. After an error they may come again, and the loop can go on.
   * @param {Iterable<number>} [ids] Some of the batch's items. The default is all that are not settled yet.
   */
  async ack(ids) {
    if (ids === undefined && this.#unsettled.size === 0) throw new Error(SETTLED);
    const settled = this.#settle(ids);
    await this.#inTurn(() => settled && this.#socket.ask({ type: "ack", ...settled }, "acked"));
  }

  /** Resolves once the lease has started again. After any error, such as `lease_expired`, the items may be with another worker. */
  async extend() {
    if (this.#unsettled.size === 0) throw new PgfeedError({ code: "lease_expired", message: SETTLED, retry: false });
    await this.#inTurn(() => this.#socket.ask({ type: "extend", batch: this.#id, confirm: true }, "extended"));
  }

  /**
   * Offers items again, after the queue's back-off. It does nothing to a batch that has been acked or nacked.
   * @param {Failure} [failure]
   */
  nack(failure = {}) {
    return this.#release(failure, true);
  }

  /**
   * Offers items again without using up an attempt, for work that was never begun.
   * @param {Omit<Failure, "reason">} [failure]
   */
  giveBack(failure = {}) {
    return this.#release(failure, false);
  }

  /**
   * @param {Failure} failure
   * @param {boolean} attempted
   */
  async #release(failure, attempted) {
    const { ids, delayMs, reason, ...unknown } = failure;
    // A list of ids in place of the object would otherwise nack the whole batch.
    if (Object.keys(unknown).length > 0 || Symbol.iterator in failure) throw new TypeError("a nack takes an object with ids, delayMs and reason");
    if (delayMs !== undefined && !(delayMs >= 0 && delayMs <= LONGEST_DELAY_MS)) throw new TypeError("delayMs must be from 0 to 30 days");
    const details = { attempted, delay_ms: delayMs && Math.ceil(delayMs), reason: reason && String(reason).slice(0, LONGEST_REASON) };
    const settled = this.#settle(ids);
    await this.#inTurn(() => settled && this.#socket.send({ type: "nack", ...settled, ...details }));
  }

  /**
   * Notes some items as settled, and returns the fields that name them, or null if there are none.
   * @param {Iterable<number> | undefined} ids
   */
  #settle(ids) {
    const chosen = new Set(ids === undefined ? this.#unsettled : ids);
    for (const id of chosen) {
      if (!this.#unsettled.has(id)) throw new TypeError(`the item ${id} is not in the batch, or has been acked or nacked already`);
    }
    for (const id of chosen) this.#unsettled.delete(id);
    if (chosen.size === 0) return null;
    return { batch: this.#id, ids: this.#unsettled.size > 0 ? [...chosen] : undefined };
  }

  /**
   * A timer may extend the lease while the body acks, and each must get its own answer.
   * @param {() => unknown} call
   */
  #inTurn(call) {
    const result = this.#lastCall.then(async () => {
      const detach = this.#socket.link.endWith(this.#signal, SETTLE_GRACE_MS);
      try {
        await call();
      } finally {
        detach();
      }
    });
    this.#lastCall = result.catch(() => {});
    return result;
  }
}
