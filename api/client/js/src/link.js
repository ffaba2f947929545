import { disconnected } from "./error.js";

export const SILENCE = "the server has gone silent";

/** The life of one connection. It ends if a wait lasts too long, so the time between waits is never silence. */
export class Link {
  #life = new AbortController();
  #silenceMs;
  /** Its reason says why the link has ended. */
  signal = this.#life.signal;

  /** @param {number} silenceMs */
  constructor(silenceMs) {
    this.#silenceMs = silenceMs;
  }

  /**
   * Only the first call counts.
   * @param {unknown} [reason]
   */
  end(reason = disconnected("the connection is closed")) {
    this.#life.abort(reason);
  }

  /**
   * Ends the link once a signal has been aborted for some time.
   * @param {AbortSignal | undefined} signal
   * @param {number} [graceMs]
   * @returns {() => void} Calls that off.
   */
  endWith(signal, graceMs = 0) {
    /** @type {ReturnType<typeof setTimeout> | undefined} */
    let timer;
    const end = () => this.end(signal?.reason);
    const stopListening = onAbort(signal, graceMs ? () => (timer = setTimeout(end, graceMs)) : end);
    return () => {
      stopListening();
      clearTimeout(timer);
    };
  }

  /**
   * @template T
   * @param {Promise<T>} promise
   * @returns {Promise<T>} Rejects when the link ends, whatever the promise does.
   */
  async wait(promise) {
    const timer = setTimeout(() => this.end(disconnected(SILENCE)), this.#silenceMs);
    try {
      return await unlessAborted(promise, this.signal);
    } finally {
      clearTimeout(timer);
    }
  }
}

/**
 * @param {number} ms
 * @param {AbortSignal | undefined} signal
 */
export async function sleep(ms, signal) {
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let timer;
  try {
    await unlessAborted(new Promise((resolve) => (timer = setTimeout(resolve, ms))), signal);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<T>}
 */
function unlessAborted(promise, signal) {
  let stopListening = () => {};
  return new Promise((resolve, reject) => {
    // What has come just before the end still counts, as an ack's answer does before a shutdown.
    promise.then(resolve, (error) => reject(signal?.aborted ? signal.reason : error));
    stopListening = onAbort(signal, () => queueMicrotask(() => reject(signal?.reason)));
  }).finally(() => stopListening());
}

/**
 * @param {AbortSignal | undefined} signal
 * @param {() => void} listener Is called at once if the signal has been aborted already.
 * @returns {() => void} Removes the listener.
 */
function onAbort(signal, listener) {
  if (signal?.aborted) listener();
  else signal?.addEventListener("abort", listener);
  return () => signal?.removeEventListener("abort", listener);
}
