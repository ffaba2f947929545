// Numbers and long texts, as people read them.

const MAX_CHARACTERS = 240;

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/**
 * @param {number} count
 * @returns {string}
 */
export function formatCount(count) {
  return count < 100_000 ? whole.format(Math.round(count)) : compact.format(count);
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function formatAge(seconds) {
  for (const [unit, length] of Object.entries({ d: 86_400, h: 3600, min: 60 })) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)} ${unit}`;
  }
  return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
}

/**
 * @param {number} bytes
 * @returns {string}
 */
export function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  return `${compact.format(bytes / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * @param {string} text
 * @returns {string}
 */
export function shorten(text) {
  return text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text;
}
