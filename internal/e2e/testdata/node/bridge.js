// Runs the real npm clients on behalf of the Go tests; see node_test.go.
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { buildClientSchema, getIntrospectionQuery, printSchema, validateSchema } from "graphql";
import { createClient } from "graphql-ws";
import { io } from "socket.io-client";
import { SubscriptionClient } from "subscriptions-transport-ws";
import WebSocket from "ws";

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

  // Its commands are an operation, or a method of the socket: "pause" stops reading it.
  graphql({ url }, report) {
    let socket;
    const client = createClient({
      url,
      webSocketImpl: WebSocket,
      retryAttempts: Infinity,
      shouldRetry: () => true,
      retryWait: () => new Promise((resolve) => setTimeout(resolve, 50)),
      on: { connected: (connected) => (socket = connected) },
    });
    return {
      command({ query, variables = {}, call }) {
        if (call) return socket[call](), report(call);
        client.subscribe({ query, variables }, {
          next(result) {
            variables.cursor = Object.values(result.data ?? {})[0]?.cursor ?? variables.cursor;
            report("next", result);
          },
          error: (error) => report("error", error),
          complete: () => report("complete"),
        });
      },
      close() {
        socket?.resume();
        client.dispose().catch(() => {});
      },
    };
  },

  legacyGraphql({ url }, report) {
    const client = new SubscriptionClient(url, {}, WebSocket);
    return {
      command: (operation) =>
        client.request(operation).subscribe({
          next: (result) => report("next", result),
          error: (error) => report("error", error),
          complete: () => report("complete"),
        }),
      close: () => client.close(),
    };
  },

  // Fetches a schema as a code generator does.
  introspection({ url }, report) {
    const query = getIntrospectionQuery({
      specifiedByUrl: true, directiveIsRepeatable: true, schemaDescription: true, inputValueDeprecation: true, oneOf: true,
    });
    fetch(url, { method: "POST", body: JSON.stringify({ query }) })
      .then((response) => response.json())
      .then(({ data, errors }) => {
        const schema = errors ?? buildClientSchema(data);
        const [failure] = errors ?? validateSchema(schema);
        if (failure) throw failure;
        report("schema", printSchema(schema));
      })
      .catch((error) => report("error", error.message));
    return { close() {} };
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
