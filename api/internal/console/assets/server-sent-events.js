// EventSource can send no header, hides why it was refused, and reads as fast as
// the server writes. Reading the response here has none of those faults.

const DATA = "data: ";
const WORK_SLICE_MS = 6;

/**
 * Yields the data of each event, which pgfeed always sends as one line.
 * @param {Response} response
 * @param {() => void} onBytes Called for every sign of life.
 * @returns {AsyncGenerator<string>}
 */
export async function* readEvents(response, onBytes) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let restedAt = performance.now();
  for (;;) {
    const { done, value } = await reader.read();
    if (done) return;
    onBytes();
    const lines = value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (!line.startsWith(DATA)) continue;
      yield line.slice(DATA.length);
      if (performance.now() - restedAt > WORK_SLICE_MS) {
        await nextTask();
        restedAt = performance.now();
      }
    }
  }
}

/**
 * Lets the browser paint and take input. A timer would be slowed in a hidden tab.
 * @returns {Promise<void>}
 */
function nextTask() {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => {
      port1.close();
      resolve();
    };
    port2.postMessage(null);
  });
}
