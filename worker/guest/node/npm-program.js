// Finds the npm that comes with the image's Node, which need not be on the PATH.

const { existsSync } = require("node:fs");
const { dirname, join } = require("node:path");

const NPM_FOLDERS = [
  join(dirname(process.execPath), "../lib/node_modules/npm"),
  "/usr/share/nodejs/npm",
  "/opt/npm/node_modules/npm",
];

function npmProgram() {
  const program = NPM_FOLDERS.map((folder) => `${folder}/bin/npm-cli.js`).find(existsSync);
  if (program === undefined) {
    throw new Error("the image has no npm");
  }
  return program;
}

/** "@scope/name@1" as its name and its range. */
function split(spec) {
  const at = spec.indexOf("@", 1);
  return at < 0 ? [spec, "*"] : [spec.slice(0, at), spec.slice(at + 1)];
}

module.exports = { npmProgram, split };
