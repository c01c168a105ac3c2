// Loaded by each Node that a session's programs start. It asks the worker for a package that their
// own code imports and lacks. A library's imports ask for nothing, since most that fail are optional.

const { existsSync } = require("node:fs");
const Module = require("node:module");
const { dirname } = require("node:path");
const { fileURLToPath } = require("node:url");

const PACKAGE_NAME = /^(?:@[\w.-]+\/)?\w[\w.-]*(?=\/|$)/;
const OWN_FILE = /^file:\/\/\/(?:sandbox|tmp|home)\/(?!(?:.*\/)?node_modules\/)/;

// Before Node looks, since it never forgets that a package.json was missing.
function resolve(specifier, context, next) {
  const name = !Module.isBuiltin(specifier) && PACKAGE_NAME.exec(specifier)?.[0];
  const importer = context.parentURL ?? `file://${process.cwd()}/`;
  if (name && OWN_FILE.test(importer) && !isThere(name, dirname(`${fileURLToPath(importer)}_`))) {
    const { spawnSync } = require("node:child_process");
    const stdio = ["ignore", "ignore", "inherit"];
    spawnSync("/.sandq/init", ["--install", "npm", "import", name], { stdio });
  }
  return next(specifier, context);
}

function isThere(name, from) {
  return [...Module._nodeModulePaths(from), ...Module.globalPaths].some((folder) =>
    ["", ".js", ".json", ".node"].some((ending) => existsSync(`${folder}/${name}${ending}`)),
  );
}

// The worker installs a turn's imports before the kernel runs it.
if (!process.argv[1]?.startsWith("/.sandq/")) {
  Module.registerHooks?.({ resolve });
}
