// Has a session load the version of a package that a turn has put in the place of another.

const { existsSync, readFileSync } = require("node:fs");
const Module = require("node:module");

const PROJECT = "/node_modules/.project";
const { parse, stringify } = JSON;

let known = {};

function forgetReplacedPackages() {
  const installed = readVersions();
  for (const [name, version] of Object.entries(known)) {
    if (installed[name] !== undefined && installed[name] !== version) {
      forget(`${PROJECT}/node_modules/${name}/`, installed[name]);
    }
  }
  known = { ...known, ...installed };
}

function readVersions() {
  const manifest = `${PROJECT}/package.json`;
  try {
    return (existsSync(manifest) && parse(readFileSync(manifest, "utf8")).dependencies) || {};
  } catch {
    return {}; // An install that has outlived its turn is writing it.
  }
}

function forget(folder, version) {
  for (const path of Object.keys(Module._cache).filter((each) => each.startsWith(folder))) {
    delete Module._cache[path];
  }
  Module._pathCache = Object.create(null);
  // An ES module cannot be unloaded, but under another URL it is another module.
  const hook = `export async function resolve(specifier, context, next) {
    const found = await next(specifier, context);
    const isReplaced = found.url.startsWith(${stringify(`file://${folder}`)});
    return isReplaced ? { ...found, url: found.url.split("?")[0] + ${stringify(`?${version}`)} } : found;
  }`;
  Module.register?.(`data:text/javascript,${encodeURIComponent(hook)}`);
}

module.exports = { forgetReplacedPackages };
