import { codeOf, explain } from "./server.js";

/** @import { Message } from "./client/index.js" */

/**
 * @typedef {"Connecting" | "Not subscribed" | "Subscribed" | "Catching up" | "Live" | "Stalled" | "No answer" | "Reconnecting"
 *   | "Needs a token" | "Paused" | "Ended" | "Stopped"} Name
 */

/** @typedef {{name: Name, reason: string}} State */

/** What can truthfully be said of one subscription. It knows nothing of the page. */
export class StreamState {
  /** @type {State} */
  #own = { name: "Connecting", reason: "" };
  /** @type {State | undefined} What the server's status says against that. */
  #doubt;
  #hasMovedSinceStatus = false;
  /** The position that the stream is known to have reached. */
  #reached = -1;
  /** The newest position that the last status had, and the one that a stream which has fallen behind must reach. */
  #newest = -1;
  #overdue = -1;

  /** @returns {State} */
  get current() {
    const claimsToWork = ["Subscribed", "Catching up", "Live"].includes(this.#own.name);
    if (claimsToWork && this.#doubt) return this.#doubt;
    return this.#own.name === "Live" && this.#reached < this.#overdue ? { name: "Catching up", reason: "" } : this.#own;
  }

  /**
   * @param {Name} name
   * @param {string} [reason]
   */
  enter(name, reason = "") {
    this.#own = { name, reason };
  }

  /**
   * @param {unknown} error One that the client will retry.
   * @param {boolean} [isYetToStart] Whether the stream starts now and has not been accepted, so that it will miss what commits meanwhile.
   */
  noteRetry(error, isYetToStart = false) {
    if (isYetToStart) this.enter("Not subscribed", `What commits before the server accepts the subscription will not come. The cause: ${explain(error)}`);
    else this.enter(codeOf(error) === "unavailable" ? "Stalled" : "Reconnecting", explain(error));
  }

  /**
   * A stream hears of a stall only after some seconds, and of a frozen server not at all. The status knows sooner.
   * Nor is a live stream told when it falls behind. That shows in events that are older than the status before.
   * @param {State} [trouble]
   * @param {number} [newest] The newest position that the stream could have.
   */
  noteStatus(trouble, newest = -1) {
    this.#overdue = this.#hasMovedSinceStatus ? Math.min(this.#newest, newest) : -1;
    this.#newest = newest;
    this.#doubt = this.#hasMovedSinceStatus ? undefined : trouble;
    this.#hasMovedSinceStatus = false;
  }

  /** @param {Message} message */
  noteMessage(message) {
    if (this.#doubt?.name === "No answer") this.#doubt = undefined;
    if (message.type === "end") {
      this.enter("Ended");
    } else if (message.type === "progress" && message.stalled) {
      this.enter("Stalled", message.reason);
    } else if (message.type === "progress" && message.live) {
      this.#reached = message.head;
      this.enter("Live");
    } else if (message.type === "progress" || message.type === "subscribed") {
      if (message.head < this.#reached) this.enter("Stalled", `the database is at ${message.head}, behind the ${this.#reached} that this stream has reached`);
      else if (message.type === "progress") this.enter("Catching up");
      // A retry is accepted also while the cause of a stall lasts.
      else if (this.#own.name !== "Stalled") this.enter("Subscribed");
    } else {
      this.#noteMovement(message);
    }
  }

  /** @param {Message} message */
  #noteMovement(message) {
    if ("block_num" in message) this.#reached = message.block_num - (message.type === "fork" ? 1 : 0);
    else if ("checkpoint" in message) this.#reached = message.checkpoint;
    else if ("local_seq" in message) this.#reached = message.local_seq;
    // The positions that the status had are gone with the branch.
    if (message.type === "fork") this.#newest = this.#overdue = -1;
    this.#doubt = undefined;
    this.#hasMovedSinceStatus = true;
    if (this.#own.name !== "Live") this.enter("Catching up");
  }
}
