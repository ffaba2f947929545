import { get } from "./server.js";

const TIMEOUT_MS = 10_000;

/**
 * Reads a route over and over, one request at a time, while the tab is visible.
 * @param {object} poller
 * @param {string} poller.route
 * @param {import("./token-prompt.js").TokenPrompt} poller.access
 * @param {number} poller.pauseMs
 * @param {(body: any) => void} poller.onAnswer
 * @param {(error: Error) => void} poller.onError
 * @param {AbortSignal} [poller.signal] Ends it.
 * @returns {Promise<void>}
 */
export async function poll({ route, access, pauseMs, onAnswer, onError, signal }) {
  while (!signal?.aborted) {
    await access
      .authorize((token) => get(route, token, AbortSignal.timeout(TIMEOUT_MS)))
      .then((response) => response.json())
      .then(onAnswer, onError);
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    // A hidden tab gets no frames.
    await new Promise(requestAnimationFrame);
  }
}
