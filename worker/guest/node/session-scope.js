// Runs a turn's code in the scope that all turns share: the global object.

const { existsSync } = require("node:fs");
const Module = require("node:module");
const { dirname, join } = require("node:path");
const { pathToFileURL } = require("node:url");
const { forgetReplacedPackages } = require("./session-packages.js");
const { rewrite } = require("./session-rewrite.js");
const { noteCode } = require("./state-functions.js");
const { noteImport } = require("./state-modules.js");
const { findOwnFile } = require("./tsconfig.js");
const { esbuild, supportDynamicImport } = require("./typescript.js");

// A turn's own `process` or `URL` must not replace the one that packages use, so it is kept here.
// Node's `crypto` module can stand in for the global, and sessions often declare it.
const builtIns = new Set(Object.getOwnPropertyNames(globalThis).filter((n) => n !== "crypto"));
const shadows = Object.create(null);
const scopeOf = (name) => (builtIns.has(name) ? shadows : globalThis);

/** The `result` variable, and whether this turn has assigned to it. */
const result = { value: undefined, isSet: false };
Object.defineProperty(globalThis, "result", {
  get: () => result.value,
  set: (value) => Object.assign(result, { value, isSet: true }),
});

function declare(name, descriptor = { value: scopeOf(name)[name], writable: true }) {
  if (name !== "result") {
    Object.defineProperty(scopeOf(name), name, { ...descriptor, configurable: true });
  }
}

/** Makes constants of variables, until a turn declares them again. */
function seal(names) {
  for (const name of names) {
    const value = scopeOf(name)[name];
    declare(name, { get: () => value, set: refuseAssignment });
  }
}

function refuseAssignment() {
  throw new TypeError("Assignment to constant variable.");
}

/** The session's variables, for a save. It calls no getter of a turn's. */
function listVariables() {
  const globals = Object.getOwnPropertyNames(globalThis).filter((name) => !builtIns.has(name));
  return [...globals, ...Object.getOwnPropertyNames(shadows)].flatMap((name) => {
    const { value, get, set, enumerable } = Object.getOwnPropertyDescriptor(scopeOf(name), name);
    const isConstant = set === refuseAssignment;
    const isKnown = isConstant || name === "result";
    const isAccessor = !isKnown && Boolean(get ?? set);
    if (name === "INPUT_DATA" || (name === "crypto" && isAccessor)) {
      return [];
    }
    return [{ name, value: isKnown ? get() : value, isConstant, isAccessor, enumerable }];
  });
}

/** Takes one of those, in a load. */
function bind({ name, value, isConstant, enumerable }) {
  if (name === "result") {
    result.value = value;
  }
  declare(name, { value, writable: true, enumerable });
  if (isConstant) {
    seal([name]);
  }
}

/** Turns import from the folder that the interpreter began in. A load sets it. */
const start = { folder: process.cwd() };

function turnPath(number, isTypeScript = false) {
  return join(start.folder, `turn-${number}.${isTypeScript ? "ts" : "js"}`);
}

/** Code is compiled as a CommonJS module, for Node's own `require`, import() and source maps. */
function moduleFor(path) {
  const module = new Module(path);
  Object.assign(module, { filename: path, paths: Module._nodeModulePaths(dirname(path)), shadows });
  const meta = { url: pathToFileURL(path).href, filename: path, dirname: dirname(path) };
  return { module, meta };
}

/** Returns the turn's last expression, which is awaited if it is a promise. */
async function evaluate(turn, code) {
  forgetReplacedPackages();
  const { names, hoisted, body } = rewrite(code);
  const { module, meta } = moduleFor(turn.path);
  const helpers = { seal, meta, import: (...args) => importInto(turn, ...args) };
  turn.module = module;
  for (const name of names) {
    declare(name);
  }
  // `with` slows the look-up of every global, so only a session that needs it gets it.
  const prefix = Object.getOwnPropertyNames(shadows).length > 0 ? "with(module.shadows)" : "";
  const [runHoisted, runBody] = [hoisted, body].map((text) =>
    turn.module._compile(`${prefix}return async $sandq=>{${text}\n}`, turn.path),
  );
  for (const text of [hoisted, body]) {
    noteCode(turn.path, text, prefix !== "");
  }
  await runHoisted(helpers);
  return runBody(helpers);
}

/** `wanted` pairs each variable with an export's name, or with null for the whole module. */
async function importInto(turn, specifier, wanted, load) {
  // Only `require` compiles the session's own TypeScript files.
  const isRequired =
    turn.isTypeScript && (/^\.|\.json$/.test(specifier) || findOwnFile(specifier, turn.path));
  const exported = isRequired ? asNamespace(turn.module.require(specifier)) : await load();
  noteImport(specifier, exported);
  for (const [variable, name] of wanted) {
    // Node cannot list the exports of most CommonJS packages.
    const holder = name === null || name in exported ? exported : Object(exported.default);
    // In TypeScript the name may be a type's.
    if (name !== null && !(name in holder) && !turn.isTypeScript) {
      throw new SyntaxError(`The module '${specifier}' has no export named '${name}'`);
    }
    scopeOf(variable)[variable] = name === null ? exported : holder[name];
  }
}

function asNamespace(exported) {
  return exported?.__esModule ? exported : { ...exported, default: exported };
}

/** Returns `code`, or `errorText` if esbuild refuses. Unused imports stay, for later turns. */
function transpile({ path, source }) {
  const keepImports = '--tsconfig-raw={"compilerOptions":{"preserveValueImports":true}}';
  const flags = ["--loader=ts", `--sourcefile=${path}`, keepImports];
  try {
    const code = esbuild(flags, { input: source, cwd: "/" });
    supportDynamicImport(code);
    return { code };
  } catch (error) {
    return { errorText: `${error.message}\n` };
  }
}

/** Node never forgets that a package.json was missing, so it must not look before one arrives. */
function allowLatePackages() {
  const findPath = Module._findPath;
  Module._findPath = (request, folders, ...rest) => {
    const name = /^(?:@[^/]+\/)?[^./][^/]*/.exec(request)?.[0];
    const hasIt = (folder) =>
      ["", ".js", ".json", ".node"].some((ending) => existsSync(`${folder}/${name}${ending}`));
    return findPath(request, name ? folders?.filter(hasIt) : folders, ...rest);
  };
}

module.exports = {
  allowLatePackages,
  bind,
  declare,
  evaluate,
  listVariables,
  moduleFor,
  result,
  start,
  transpile,
  turnPath,
};
