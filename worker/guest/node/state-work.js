// Counts the work that a new interpreter would not carry on. What has been unref'd, as libraries do
// with their housekeeping, would not keep a program running either, and does not count.

const { Server } = require("node:net");

const { _getActiveHandles, getActiveResourcesInfo } = process;

// A worker thread shows as its MessagePort.
const WORK = new Set(["Timeout", "UDPWrap", "FSEventWrap", "StatWatcher", "MessagePort"]);

/** `own` are the resources that the kernel had before any turn. */
function countWork(own) {
  const resources = getActiveResourcesInfo();
  const count = (kinds) => kinds.filter((kind) => WORK.has(kind)).length;
  const servers = _getActiveHandles().filter((handle) => handle instanceof Server).length;
  const work = servers + Math.max(count(resources) - count(own), 0);
  // Connections mostly belong to one of those, so they count only if there is none.
  return work || resources.filter((kind) => kind === "TCPSocketWrap").length;
}

module.exports = { countWork };
