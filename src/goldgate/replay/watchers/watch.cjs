// Node loads this before a command agent. It reports each host that the agent connects to, other
// than goldgate's own address, and in a replay it refuses the connection.
const fs = require("node:fs");
const net = require("node:net");

const [own, mode, ...rest] = (process.env.GOLDGATE_WATCH || "").split(" ");
const report = rest.join(" ");
const connect = net.Socket.prototype.connect;

function hostOf(args) {
  const first = Array.isArray(args[0]) ? args[0][0] : args[0];
  if (typeof first === "string" && Number.isNaN(Number(first))) {
    return first;
  }
  if (typeof first !== "object") {
    return `${typeof args[1] === "string" ? args[1] : "localhost"}:${first}`;
  }
  if (first.port === undefined) {
    return first.path;
  }
  return `${first.host || "localhost"}:${first.port}`;
}

net.Socket.prototype.connect = function (...args) {
  const host = hostOf(args);
  // tsx talks to its own parent process over a pipe.
  if (report && !own.split(",").includes(host) && !/[\\/]tsx-.*\.pipe$/.test(host)) {
    fs.appendFileSync(report, `${host}\n`);
    if (mode === "replay") {
      process.exit(1);
    }
  }
  return connect.apply(this, args);
};
