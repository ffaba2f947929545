import { ask } from "./server.js";

/**
 * Reads a route over and over, one request at a time, while the tab is visible.
 * It goes on after any refusal, since a server may come back with other flags.
 * @param {object} poller
 * @param {string} poller.route
 * @param {import("./token-prompt.js").TokenPrompt} poller.access
 * @param {number} poller.pauseMs
 * @param {number} [poller.timeoutMs]
 * @param {(body: any) => void} poller.onAnswer
 * @param {(error: unknown) => void} poller.onError
 * @returns {Promise<never>}
 */
export async function poll({ route, access, pauseMs, timeoutMs, onAnswer, onError }) {
  for (;;) {
    await access
      .attempt((token) => ask("GET", route, token, timeoutMs))
      .then(JSON.parse)
      .then(onAnswer, onError);
    await access.closing(pauseMs);
    // A hidden tab gets no frames.
    await new Promise(requestAnimationFrame);
  }
}
