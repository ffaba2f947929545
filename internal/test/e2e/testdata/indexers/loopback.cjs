// Subsquid and Envio serve metrics on every interface, and have no setting against it.
const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  if (!/^\d+$/.test(port)) {
    return listen.call(this, port, ...rest);
  }
  return listen.call(this, port, "127.0.0.1", ...rest.filter((argument) => typeof argument !== "string"));
};
