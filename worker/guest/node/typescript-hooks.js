// Loader hooks for a TypeScript program that imports the job's other files.

const { readFileSync } = require("node:fs");
const { extname } = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");
const { findOwnFile } = require("./tsconfig.js");
const { TYPESCRIPT_ENDINGS, compile } = require("./typescript.js");

const { stringify } = JSON;

let main;

function initialize(data) {
  main = data;
}

function resolve(specifier, context, next) {
  const importer = pathOf(context.parentURL);
  const own = importer && findOwnFile(specifier, importer);
  return next(own ? pathToFileURL(own).href : specifier, context);
}

function load(url, context, next) {
  const source = url === main.url ? main.source : translate(pathOf(url) ?? "");
  return source === undefined
    ? next(url, context)
    : { format: "module", source, shortCircuit: true };
}

function pathOf(url) {
  return url?.startsWith("file:") ? fileURLToPath(url) : undefined;
}

function translate(path) {
  if (TYPESCRIPT_ENDINGS.includes(extname(path))) {
    return compile(path, "esm");
  }
  return path.endsWith(".json") ? jsonAsModule(path) : undefined;
}

/** As under `resolveJsonModule`: the value is the default export, and its keys are named ones. */
function jsonAsModule(path) {
  const names = keysIn(path).filter((key) => key !== "default" && !/\p{Surrogate}/u.test(key));
  const exports = names.map(
    (name, n) => `const v${n} = all[${stringify(name)}]; export { v${n} as ${stringify(name)} };`,
  );
  return `import { createRequire } from "node:module";
const all = createRequire(import.meta.url)(${stringify(path)});
export default all;
${exports.join("\n")}`;
}

function keysIn(path) {
  try {
    const value = JSON.parse(readFileSync(path, "utf8").trim());
    return Array.isArray(value) || typeof value !== "object" ? [] : Object.keys(value ?? {});
  } catch (error) {
    throw new SyntaxError(`${path}: ${error.message}`);
  }
}

module.exports = { initialize, resolve, load };
