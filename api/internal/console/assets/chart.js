import { setText } from "./dom.js";
import { formatCount } from "./format.js";

const SPAN_MS = 60_000;

/** A figure's present value, and a line of its last minute. */
export class Chart {
  #figure;
  /** @type {{time: number, value: number}[]} */
  #samples = [];

  /** @param {HTMLElement} figure */
  constructor(figure) {
    this.#figure = figure;
  }

  /**
   * @param {number} now In milliseconds.
   * @param {number} latest
   */
  add(now, latest) {
    this.#samples = [...this.#samples.filter(({ time }) => now - time <= SPAN_MS), { time: now, value: latest }];
    const peak = Math.max(...this.#samples.map(({ value }) => value));
    // The drawing is 100 by 100, with the present at its right edge.
    const points = this.#samples.map(({ time, value }) => [100 - (100 * (now - time)) / SPAN_MS, 100 - (90 * value) / (peak || 1)]);
    const [[left]] = points;

    this.#figure.querySelector("polyline").setAttribute("points", points.join(" "));
    this.#figure.querySelector("polygon").setAttribute("points", `${left},100 ${points.join(" ")} 100,100`);
    setText(this.#figure.querySelector("b"), formatCount(latest));
    setText(this.#figure.querySelector("small"), `1 min peak ${formatCount(peak)}`);
  }
}
