// Runs a CommonJS program whose top-level `result` is a local of its wrapper function.

const Module = require("node:module");
const vm = require("node:vm");

const COMMONJS_PARAMETERS = ["exports", "require", "module", "__filename", "__dirname"];
const STARTS_STRICT = /^(?:\s|\/\/.*\n|\/\*[\s\S]*?\*\/)*(["'])use strict\1/;
const SOURCE_MAP_COMMENT = /^\/\/# sourceMappingURL=.*$/m;

function compileCommonJs(source, options) {
  return vm.compileFunction(source, COMMONJS_PARAMETERS, options);
}

/** Has the main module compiled with a line 0 that hands over a reader for `result`. */
function exposeCommonJsResult(program) {
  const compile = Module.prototype._compile;
  // A getter, because it can return the program's own function: no frame of ours stays.
  Object.defineProperty(Module.prototype, "_compile", {
    configurable: true,
    get() {
      Object.defineProperty(Module.prototype, "_compile", { value: compile, writable: true });
      return bindMain(program, this);
    },
  });
}

function bindMain(program, main) {
  // Only Node's own compiler makes the real `require`, and registers a source map.
  const sourceMap = program.isCompiled ? SOURCE_MAP_COMMENT.exec(program.source)?.[0] : "";
  const mainRequire = main._compile(`return require\n${sourceMap}`, program.path);
  const source = program.source.replace(/^#!/, "//");
  const directive = STARTS_STRICT.test(source) ? '"use strict";' : "";
  const body = compileCommonJs(`${directive}module.sandqExpose(() => result);\n${source}`, {
    filename: program.path,
    lineOffset: -1,
    importModuleDynamically: /\bimport\b/.test(source) ? defaultImporter() : undefined,
  });
  main.sandqExpose = (reader) => {
    delete main.sandqExpose;
    program.readResult = reader;
  };
  return body.bind(main.exports, main.exports, mainRequire, main, program.path, main.path);
}

// Makes import() work as in any script, without the warning that this way of asking earns.
function defaultImporter() {
  const { emitWarning } = process;
  process.emitWarning = (warning, ...rest) => {
    if (!String(warning).includes("USE_MAIN_CONTEXT_DEFAULT_LOADER")) {
      emitWarning(warning, ...rest);
    }
  };
  const importFromMain = (name) => import(name[0] === "." ? `/sandbox/${name}` : name);
  return vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER ?? importFromMain;
}

module.exports = { COMMONJS_PARAMETERS, compileCommonJs, exposeCommonJsResult };
