// Loader hooks for a TypeScript program that imports the job's other files.

const { existsSync } = require("node:fs");
const { fileURLToPath } = require("node:url");
const { compile } = require("./typescript.js");

let main;

function initialize(data) {
  main = data;
}

/** Finds `./util`, `./util.js` and `./folder` as the TypeScript compiler does. */
function resolve(specifier, context, next) {
  if (!specifier.startsWith(".")) {
    return next(specifier, context);
  }
  const stem = specifier.replace(/\.js$/, "");
  const found = [`${stem}.ts`, `${stem}.js`, `${stem}/index.ts`, `${stem}/index.js`].find((name) =>
    existsSync(new URL(name, context.parentURL)),
  );
  return next(found ?? specifier, context);
}

function load(url, context, next) {
  if (url === main.url) {
    return { format: "module", source: main.source, shortCircuit: true };
  }
  if (url.endsWith(".ts")) {
    return { format: "module", source: compile(fileURLToPath(url), "esm"), shortCircuit: true };
  }
  return next(url, context);
}

module.exports = { initialize, resolve, load };
