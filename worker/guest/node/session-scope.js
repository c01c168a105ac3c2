// Runs a turn's code in the scope that all turns share: the global object.

const { spawnSync } = require("node:child_process");
const { existsSync } = require("node:fs");
const Module = require("node:module");
const process = require("node:process");
const { rewrite } = require("./session-rewrite.js");

const scope = globalThis;
const { defineProperty } = Object;
const ESBUILD_PATH = `${process.env.PATH}:/.sandq-tools`;

/** The `result` variable, and whether this turn has assigned to it. */
const result = { value: undefined, isSet: false };
defineProperty(scope, "result", {
  get: () => result.value,
  set: (value) => Object.assign(result, { value, isSet: true }),
});

function declare(name, descriptor = { value: scope[name], writable: true }) {
  if (name !== "result") {
    defineProperty(scope, name, { ...descriptor, configurable: true });
  }
}

/** Makes constants of variables, until a turn declares them again. */
function seal(names) {
  for (const name of names) {
    const value = scope[name];
    declare(name, { get: () => value, set: refuseAssignment });
  }
}

function refuseAssignment() {
  throw new TypeError("Assignment to constant variable.");
}

/** Returns the turn's last expression, which is awaited if it is a promise. */
async function evaluate(turn, code) {
  const { names, hoisted, body } = rewrite(code);
  const meta = { url: `file://${turn.path}`, filename: turn.path, dirname: "/sandbox" };
  const helpers = { seal, meta, import: (...args) => importInto(turn, ...args) };
  // As a CommonJS module, for Node's own `require`, import() and source maps.
  turn.module = new Module(turn.path);
  Object.assign(turn.module, { filename: turn.path, paths: Module._nodeModulePaths("/sandbox") });
  const [runHoisted, runBody] = [hoisted, body].map((text) =>
    turn.module._compile(`return async $sandq=>{${text}\n}`, turn.path),
  );
  for (const name of names) {
    declare(name);
  }
  await runHoisted(helpers);
  return runBody(helpers);
}

/** `wanted` pairs each variable with an export's name, or with null for the whole module. */
async function importInto(turn, specifier, wanted, load) {
  // Only `require` compiles the session's own TypeScript files.
  const isRequired = turn.isTypeScript && specifier.startsWith(".");
  const exported = isRequired ? asNamespace(turn.module.require(specifier)) : await load();
  for (const [variable, name] of wanted) {
    // In TypeScript the name may be a type's.
    if (name !== null && !(name in exported) && !turn.isTypeScript) {
      throw new SyntaxError(`The module '${specifier}' has no export named '${name}'`);
    }
    scope[variable] = name === null ? exported : exported[name];
  }
}

function asNamespace(exported) {
  return exported?.__esModule ? exported : { ...exported, default: exported };
}

/** Returns `code`, or `complaint` if esbuild refuses. Unused imports stay, for later turns. */
function transpile({ path, source }) {
  const flags = [
    ...["--loader=ts", "--target=node18", "--sourcemap=inline", "--log-level=error"],
    `--sourcefile=${path}`,
    '--tsconfig-raw={"compilerOptions":{"preserveValueImports":true}}',
  ];
  const { status, stdout, stderr, error } = spawnSync("esbuild", flags, {
    input: source,
    cwd: "/",
    encoding: "utf8",
    env: { PATH: ESBUILD_PATH },
    maxBuffer: Infinity,
  });
  return status === 0 ? { code: stdout } : { complaint: stderr ?? `${error.message}\n` };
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

module.exports = { allowLatePackages, declare, evaluate, result, transpile };
