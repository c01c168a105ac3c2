// Loaded where a job has an allow-list. Node heeds no proxy variable, so this sends the
// connections of fetch, http and https through the proxy.

const http = require("node:http");
const https = require("node:https");
const net = require("node:net");
const tls = require("node:tls");

const proxy = new URL(process.env.HTTP_PROXY ?? "http://127.0.0.1:3128");
const direct = (process.env.NO_PROXY ?? "").split(",");

const plainAgent = new http.Agent();
plainAgent.createConnection = net.createConnection;

/** @param {string} host @param {number} port @param {(error: Error | null, socket?: net.Socket) => void} done */
function reach(host, port, done) {
  if (direct.includes(host)) {
    const socket = net.connect(port, host, () => done(null, socket.off("error", done)));
    socket.once("error", done);
    return;
  }
  const path = `${net.isIPv6(host) ? `[${host}]` : host}:${port}`;
  http
    .request({ host: proxy.hostname, port: proxy.port, method: "CONNECT", path, agent: plainAgent })
    .once("error", done)
    .once("connect", (answer, socket) => {
      if (answer.statusCode === 200) return done(null, socket);
      socket.destroy();
      done(
        new Error(`the proxy answered ${answer.statusCode} ${answer.statusMessage} for ${path}`),
      );
    })
    .end();
}

/** @param {boolean} secure @param {{host: string, port: number}} options @param {Function} done */
function connect(secure, options, done) {
  const { host, port } = options;
  reach(host, port, (error, socket) => {
    if (error || !secure) return done(error, socket);
    const servername = net.isIP(host) ? undefined : host;
    const wrapped = tls.connect({ servername, ...options, socket }, () =>
      done(null, wrapped.off("error", done)),
    );
    wrapped.once("error", done);
  });
}

// On the prototypes, since libraries make agents of their own.
for (const { Agent } of [http, https]) {
  const original = Agent.prototype.createConnection;
  Agent.prototype.createConnection = function (options, done) {
    if (options.socketPath || direct.includes(options.host))
      return original.call(this, options, done);
    return connect(Agent === https.Agent, options, done);
  };
}

// Node exports no way to set fetch's dispatcher, but keeps it here once its classes are loaded.
const dispatcher = Symbol.for("undici.globalDispatcher.1");
if (globalThis.Headers && globalThis[dispatcher]) {
  globalThis[dispatcher] = new globalThis[dispatcher].constructor({
    connect({ hostname, port, protocol }, done) {
      const secure = protocol === "https:";
      connect(secure, { host: hostname, port: Number(port) || (secure ? 443 : 80) }, done);
    },
  });
}
