// Runs a program that has `import`, `export` or a top-level `await` as an ES module.

const fs = require("node:fs");
const Module = require("node:module");
const { dirname } = require("node:path");

const START = "sandq.start";

function prepareModule(program, isMissedByNode) {
  defineCommonJsGlobals(program.path);
  // Node takes a .js file for a module by its syntax since 20.19, and a .ts file never.
  const needsStandIn = program.isCompiled || isMissedByNode || !process.features.require_module;
  if (!needsStandIn && program.path !== "/sandbox/main.js") {
    Module.runMain = Module.runMain.bind(Module, program.path);
  }
  if (!needsStandIn && !/\bresult\b/.test(program.source)) {
    return;
  }
  const path = needsStandIn ? `${program.path}.mjs` : program.path;
  const removeStandIn = needsStandIn ? runThroughStandIn(path) : undefined;
  globalThis[Symbol.for(START)] = (start) => {
    delete globalThis[Symbol.for(START)];
    removeStandIn?.();
    program.readResult = start({ url: `file://${program.path}`, filename: program.path });
  };
  const url = `file://${path}`;
  // So that stack traces name the program, and not its stand-in. TypeScript has a source map.
  const name = needsStandIn && !program.isCompiled ? `\n//# sourceURL=file://${program.path}` : "";
  const source = program.source + epilogue(url) + name;
  if (program.importsTypeScript) {
    require("./typescript.js").registerHooks({ url, source });
  } else {
    substituteSource(url, source);
  }
}

/** Has Node run an empty .mjs file, whose source we supply. Returns what removes the file. */
function runThroughStandIn(path) {
  fs.writeFileSync(path, "");
  Module.runMain = Module.runMain.bind(Module, path);
  const remove = () => {
    process.off("exit", remove);
    fs.unlinkSync(path);
  };
  process.on("exit", remove);
  return remove;
}

// As globals, so that the program may still declare these names itself.
function defineCommonJsGlobals(path) {
  const main = new Module(".");
  main.filename = path;
  main.path = dirname(path);
  const mainRequire = Object.assign(Module.createRequire(path), { main });
  const globals = { require: mainRequire, module: main, exports: main.exports };
  Object.assign(globals, { __filename: path, __dirname: main.path });
  for (const [name, value] of Object.entries(globals)) {
    Object.defineProperty(globalThis, name, { value, writable: true, configurable: true });
  }
}

// Text to follow the program. Imports and function declarations are hoisted, so a reader for
// `result` is handed over before the first line runs, and no line or column moves.
function epilogue(url) {
  const starter = `import {sandqStart} from '${url}'; globalThis[Symbol.for('${START}')](sandqStart)`;
  return `
import "data:text/javascript,${starter}";
export function sandqStart(meta) {
  import.meta.url = meta.url;
  import.meta.filename &&= meta.filename;
  return () => result;
}`;
}

// Module.register would do this everywhere, but starts a thread, which takes 30 ms.
function substituteSource(url, source) {
  if (Module.registerHooks) {
    const hooks = Module.registerHooks({
      load(wanted, context, next) {
        if (wanted !== url || ![...context.conditions].includes("import")) {
          return next(wanted, context);
        }
        hooks.deregister();
        return { format: "module", source, shortCircuit: true };
      },
    });
    return;
  }
  const { readFile } = fs.promises;
  fs.promises.readFile = async (file, ...rest) => {
    if (String(file) !== url) {
      return readFile(file, ...rest);
    }
    fs.promises.readFile = readFile;
    return Buffer.from(source);
  };
}

module.exports = { prepareModule };
