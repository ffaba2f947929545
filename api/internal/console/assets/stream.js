import { readEvents } from "./server-sent-events.js";
import { get, Refusal } from "./server.js";

// A server with nothing to say sends "progress" every 5 s.
const SILENCE_MS = 30_000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 5000;

/**
 * @typedef {object} Listeners
 * @property {(message: any, json: string) => void} onMessage
 * @property {(error: Error) => void} onRetry Another attempt will follow.
 * @property {(error: Refusal) => void} onFailure No attempt would mend it.
 */

/** One subscription, which resumes by cursor after a lost connection or a stop. */
export class Stream {
  #request;
  #access;
  #listeners;
  #cursor = "";
  #pauseMs = FIRST_PAUSE_MS;
  /** @type {AbortController | undefined} */
  #running;

  /**
   * @param {URLSearchParams} request
   * @param {import("./token-prompt.js").TokenPrompt} access
   * @param {Listeners} listeners
   */
  constructor(request, access, listeners) {
    this.#request = request;
    this.#access = access;
    this.#listeners = listeners;
  }

  /** @returns {Promise<void>} Resolves after a stop or a failure. */
  async run() {
    this.#running = new AbortController();
    const stopped = this.#running.signal;
    while (!stopped.aborted) {
      try {
        await this.#access.authorize((token) => this.#readConnection(token, stopped));
      } catch (error) {
        if (stopped.aborted) return;
        if (error instanceof Refusal && !error.retry) return this.#listeners.onFailure(error);
        this.#listeners.onRetry(error);
      }
      await new Promise((resolve) => setTimeout(resolve, this.#pauseMs));
      this.#pauseMs = Math.min(2 * this.#pauseMs, LONGEST_PAUSE_MS);
    }
  }

  /**
   * No listener is called after it, until the next run.
   * @returns {void}
   */
  stop() {
    this.#running?.abort();
  }

  /**
   * @param {string} token
   * @param {AbortSignal} stopped
   * @returns {Promise<never>}
   */
  async #readConnection(token, stopped) {
    const query = new URLSearchParams(this.#request);
    if (this.#cursor) query.set("cursor", this.#cursor);
    const connection = new AbortController();
    let silence;
    /** @returns {void} */
    const expectBytes = () => {
      clearTimeout(silence);
      silence = setTimeout(() => connection.abort(), SILENCE_MS);
    };

    try {
      expectBytes();
      const response = await get(`stream?${query}`, token, AbortSignal.any([stopped, connection.signal]));
      for await (const json of readEvents(response, expectBytes)) {
        stopped.throwIfAborted();
        this.#deliver(json);
      }
      throw new Error("the stream was cut");
    } finally {
      clearTimeout(silence);
      connection.abort();
    }
  }

  /** @param {string} json */
  #deliver(json) {
    const message = JSON.parse(json);
    if (message.type === "error") throw new Refusal(message);
    // A stream that fails right after it begins must not retry at full speed.
    if (message.type !== "subscribed") this.#pauseMs = FIRST_PAUSE_MS;
    this.#cursor = message.cursor;
    this.#listeners.onMessage(message, json);
  }
}
