/** A server's refusal, its reason for ending a stream, or a failure to reach it. */
export class PgfeedError extends Error {
  name = "PgfeedError";

  /**
   * @param {{code: string, message: string, retry: boolean, field?: string, oldest?: number, table?: string}} fields
   * @param {{cause?: unknown}} [options]
   */
  constructor({ code, message, retry, field, oldest, table }, options) {
    super(message, options);
    /** One of the protocol's codes, or the client's own: `disconnected`, `bad_response` or `token_failed`. */
    this.code = code;
    /** Whether the same request may succeed later. */
    this.retry = retry;
    /** The name in the request that is at fault, if one is. */
    this.field = field;
    /** The first position still held, with `history_unavailable`. */
    this.oldest = oldest;
    /** The table that has had a loss, with `generation_changed`. */
    this.table = table;
  }
}

/**
 * @param {string} message
 * @param {unknown} [cause]
 */
export function disconnected(message, cause) {
  return new PgfeedError({ code: "disconnected", message, retry: true }, cause ? { cause } : {});
}

/**
 * @param {string} message
 * @param {boolean} retry
 */
export function badResponse(message, retry) {
  return new PgfeedError({ code: "bad_response", message, retry });
}

/** @param {string} message */
export function stalled(message) {
  return new PgfeedError({ code: "unavailable", message, retry: true });
}
