// Runs the real npm clients on behalf of the Go tests; see node_test.go.
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { io } from "socket.io-client";

const clients = {
  socketio({ base, options, acks }, report) {
    const { origin, pathname } = new URL(`http://${base}`);
    const socket = io(origin, {
      path: `${pathname}/socket.io`,
      transports: ["websocket"],
      forceNew: true,
      reconnectionDelay: 50,
      ...options,
    });
    socket.on("connect", () => report("connect"));
    socket.on("connect_error", (error) => report("connect_error", error.message));
    socket.on("disconnect", (reason) => report("disconnect", { reason, reconnects: socket.active }));
    socket.onAny((event, value, ack) => {
      report(event, value, typeof ack === "function");
      if (acks && event !== "error") ack();
    });
    return {
      command: ({ emit, args, callback }) =>
        socket.emit(emit, ...args, ...(callback ? [(value) => report("callback", value)] : [])),
      close: () => socket.close(),
    };
  },
};

const server = createServer({ noDelay: true }, (test) => {
  const report = (event, value, hasAck) => test.write(`${JSON.stringify({ event, value, hasAck })}\n`);
  let client;
  createInterface({ input: test })
    .on("error", () => {})
    .on("line", (line) => {
      const command = JSON.parse(line);
      if (client) client.command(command);
      else client = clients[command.client](command, report);
    });
  test.on("error", () => {}).on("close", () => client?.close());
});
server.listen(0, "127.0.0.1", () => console.log(`127.0.0.1:${server.address().port}`));
