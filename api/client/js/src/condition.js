/** A condition whose values stay values, whatever is in them. */
export class Condition {
  #text;

  /** @param {string} text */
  constructor(text) {
    this.#text = text;
  }

  toString() {
    return this.#text;
  }

  toJSON() {
    return this.#text;
  }
}

/** @typedef {string | number | bigint | boolean | null | Date | Uint8Array} ConditionValue */

/**
 * Builds the value of `where`, as in condition`owner = ${name} AND state IN (${states})`.
 * An array is a list of values, and another condition goes in as a part.
 * @param {TemplateStringsArray} texts
 * @param {...(ConditionValue | readonly ConditionValue[] | Condition)} values
 */
export function condition(texts, ...values) {
  if (!Array.isArray(texts?.raw)) throw new TypeError("condition is a tag, as in condition`id = ${id}`, and takes no parentheses");
  let text = texts[0];
  values.forEach((value, i) => {
    // Within quotes, the value's own would end the text.
    if (/['"]/.test(texts[i].replace(/'[^']*'|"[^"]*"/g, ""))) throw new TypeError("a value of a condition must not stand within quotes; it gets its own");
    const spelled = value instanceof Condition ? `(${value})` : Array.isArray(value) ? Array.from(value, spell).join(", ") : spell(value);
    text += ` ${spelled} ${texts[i + 1]}`;
  });
  return new Condition(text);
}

/** @param {unknown} value */
function spell(value) {
  if (value === null) return "NULL";
  if (typeof value === "string") return `'${value.replaceAll("'", "''")}'`;
  if (typeof value === "number" && !(Math.abs(value) <= Number.MAX_SAFE_INTEGER)) throw new TypeError(`${value} is not an exact number; give a string or a bigint`);
  if (["number", "bigint", "boolean"].includes(typeof value)) return String(value);
  if (value instanceof Date) return `'${value.toISOString()}'`;
  if (value instanceof Uint8Array) return `'\\x${Array.from(value, (byte) => byte.toString(16).padStart(2, "0")).join("")}'`;
  throw new TypeError(`a value of a condition must be a string, a number, a bigint, a boolean, null, a Date or bytes, and not ${typeof value}`);
}
