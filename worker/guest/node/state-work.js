// Counts the work that a new interpreter would not carry on. What has been unref'd, as libraries do
// with their housekeeping, would not keep a program running either, and does not count.

const { Server } = require("node:net");

const { _getActiveHandles, getActiveResourcesInfo } = process;

const WORK = new Set(["Timeout", "UDPWrap", "FSEventWrap", "StatWatcher"]);
const workers = new Set();

/** Node does not list worker threads among its resources. */
function watchWorkers() {
  process.on("worker", (worker) => {
    workers.add(worker);
    worker.once("exit", () => workers.delete(worker));
  });
}

function isReferenced(worker) {
  const handle = Object.getOwnPropertySymbols(worker).find((key) => key.description === "kHandle");
  return worker[handle]?.hasRef?.() ?? true;
}

function countWork() {
  const resources = getActiveResourcesInfo();
  const work = [
    ...resources.filter((kind) => WORK.has(kind)),
    ..._getActiveHandles().filter((handle) => handle instanceof Server),
    ...[...workers].filter(isReferenced),
  ];
  // Connections mostly belong to one of those, so they count only if there is none.
  return work.length || resources.filter((kind) => kind === "TCPSocketWrap").length;
}

module.exports = { countWork, watchWorkers };
