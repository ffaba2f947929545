/**
 * Explains a subscription that the server accepts, and that will not bring what its user seems to expect.
 * @param {URLSearchParams} request
 * @param {number} [head] The source's, if it is known.
 * @returns {string} Empty if there is nothing to say.
 */
export function adviceOn(request, head) {
  const has = (/** @type {string} */ name, /** @type {string} */ value) => request.get(name)?.split(",").includes(value);
  const mayHaveSnapshot = has("from", "snapshot") || request.has("cursor");
  if (has("ops", "snapshot") && !mayHaveSnapshot) return "Snapshot rows come only if the start is “With a snapshot”.";

  // A stream of final blocks starts below the head.
  if (startsNow(request) && has("end_at", "now") && !isFinalOnly(request)) return "This starts and ends now, so it brings nothing. Choose an earlier start.";

  const start = Number(request.get("start_block") ?? request.get("start_checkpoint"));
  if (head !== undefined && start > Math.max(head, 0)) return `The head is at ${head}, so nothing comes until it reaches ${start}.`;
  return "";
}

/** @param {URLSearchParams} request */
export function startsNow(request) {
  const from = request.get("from") ?? "now";
  return from === "now" && !["cursor", "start_block", "start_checkpoint", "start_after", "after_seq", "after_time"].some((name) => request.has(name));
}

/** @param {URLSearchParams} request */
export function isFinalOnly(request) {
  return request.has("irreversible") || request.has("confirmations");
}
