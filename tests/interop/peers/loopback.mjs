// Loaded before server-everything, which would bind a fixed port on every interface.
import { Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.error(`Serving http://127.0.0.1:${this.address().port}`));
};
