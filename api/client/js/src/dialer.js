import { PgfeedError } from "./error.js";
import { Link, sleep } from "./link.js";

const SILENCE_MS = 30_000;
// A server with nothing to say sends "progress" every 5 s, or every 25 s to a quiet stream.
const QUIET_SILENCE_MS = 60_000;
// A timer with a longer delay fires at once.
const LONGEST_SILENCE_MS = 2 ** 31 - 1;
const FIRST_PAUSE_MS = 100;
const LONGEST_PAUSE_MS = 10_000;
const STALL_REPORT_MS = 60_000;

/**
 * @typedef {object} Options
 * @property {string | ((signal: AbortSignal) => string | Promise<string>)} [token]
 *   A function is called for each connection, and again if it fails.
 * @property {AbortSignal} [signal] Ends the loop, which throws the signal's reason.
 * @property {(error: PgfeedError, pauseMs: number) => void} [onRetry]
 *   Learns of each failure that another attempt will follow. If it throws, so does the loop.
 * @property {number} [silenceMs] Gives up a connection on which nothing arrives: 30 s, or 60 s with `progress=quiet`.
 */

/** What the connections of one loop share: their token, and the pauses between them. */
export class Dialer {
  /** Set once a connection has shown that the URL is right. */
  connected = false;
  #token;
  #onRetry;
  #failures = 0;
  #stallReportedAt = -Infinity;

  /**
   * @param {import("./target.js").Target} target
   * @param {Options} options
   */
  constructor(target, { token, signal, onRetry, silenceMs, ...unknown }) {
    // A filter in the wrong place must not pass for no filter.
    const [stray] = Object.keys(unknown);
    if (stray) throw new TypeError(`${stray} is not an option here; a subscription's names go in request`);
    const isQuiet = /quiet/i.test(String(target.names.get("progress")));
    this.silenceMs = silenceMs ?? (isQuiet ? QUIET_SILENCE_MS : SILENCE_MS);
    if (!(this.silenceMs >= 1 && this.silenceMs <= LONGEST_SILENCE_MS)) throw new TypeError(`silenceMs must be from 1 to ${LONGEST_SILENCE_MS}`);
    this.signal = signal;
    this.#token = typeof token === "function" ? token : checkToken(token || target.token);
    this.#onRetry = onRetry;
  }

  /** Begins a connection. */
  newLink() {
    this.signal?.throwIfAborted();
    return new Link(this.silenceMs);
  }

  /**
   * @param {Link} link
   * @returns {Promise<string>} Empty for none.
   */
  async token(link) {
    const supply = this.#token;
    if (typeof supply === "string") return supply;
    try {
      return checkToken(await link.wait(Promise.resolve(supply(link.signal))));
    } catch (cause) {
      const message = `the token function ${link.signal.aborted ? "has not answered" : "has failed"}`;
      throw new PgfeedError({ code: "token_failed", message, retry: true }, { cause });
    }
  }

  /** Whether `token` may give another one each time. */
  get canRenew() {
    return typeof this.#token === "function";
  }

  /** Starts the pauses short again. */
  working() {
    this.#failures = 0;
  }

  /**
   * Throws a failure that will last, and else waits until the next attempt is due.
   * @param {unknown} error
   */
  async recover(error) {
    this.signal?.throwIfAborted();
    if (!(error instanceof PgfeedError)) throw error;
    const hasExpired = error.code === "token_expired";
    if (hasExpired && typeof this.#token === "string") error.retry = false;
    if (!error.retry) throw error;

    // A function that keeps giving expired tokens gets pauses like any other failure.
    const isRenewal = hasExpired && this.#failures === 0;
    const usualMs = Math.min(FIRST_PAUSE_MS * 1.5 ** this.#failures++, LONGEST_PAUSE_MS);
    const pauseMs = isRenewal ? 0 : Math.round(usualMs * (0.5 + Math.random()));
    this.#onRetry?.(error, pauseMs);
    if (pauseMs > 0) await sleep(pauseMs, this.signal);
  }

  /**
   * Tells of a stall now and then, for a loop that would show nothing of it.
   * @param {PgfeedError | null} stall Null once it has passed.
   * @param {number} [pauseMs]
   */
  noteStall(stall, pauseMs = 0) {
    if (!stall) {
      this.#stallReportedAt = -Infinity;
    } else if (performance.now() - this.#stallReportedAt >= STALL_REPORT_MS) {
      this.#stallReportedAt = performance.now();
      this.#onRetry?.(stall, pauseMs);
    }
  }
}

/**
 * fetch would refuse such a token too, but with an error that quotes it.
 * @param {unknown} token
 */
function checkToken(token) {
  if (typeof token !== "string" || /\p{Cc}/u.test(token.trim())) throw new TypeError("a token must be a string of one line");
  return token.trim();
}
