/** Numbers the times that a loop has asked to be told when it has all that was committed by then. */
export class Syncs {
  asked = 0;
  answered = 0;
  /** @type {(id: number) => void} */
  #send = () => {};

  /** @returns {number} Its id. */
  ask() {
    this.#send(++this.asked);
    return this.asked;
  }

  /**
   * Hands the questions to a new connection. The answer to the last stands for all.
   * @param {(id: number) => void} send
   */
  sendThrough(send) {
    this.#send = send;
    if (this.asked > this.answered) send(this.asked);
  }
}
