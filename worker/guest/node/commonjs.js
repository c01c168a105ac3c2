// Runs a CommonJS program whose top-level `result` is a local of its wrapper function.

const Module = require("node:module");
const vm = require("node:vm");

const COMMONJS_PARAMETERS = ["exports", "require", "module", "__filename", "__dirname"];
const STARTS_STRICT = /^(?:\s|\/\/.*\n|\/\*(?:[^*]|\*(?!\/))*\*\/)*(["'])use strict\1/;
const SOURCE_MAP_COMMENT = /^\/\/# sourceMappingURL=.*$/m;

function compileCommonJs(source, options, moreParameters = []) {
  return vm.compileFunction(source, [...COMMONJS_PARAMETERS, ...moreParameters], options);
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
  const expose = (reader) => {
    program.readResult = reader;
  };
  const mayImport = /\bimport\s*\(/.test(program.source);
  if (mayImport && !vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER) {
    // Before Node 20.12 only its own compiler supports import(), so the reader comes last.
    main.sandqExpose = expose;
    const source = `${program.source}\n;module.sandqExpose(() => result)`;
    return main._compile.bind(main, source, program.path);
  }
  // Only Node's own compiler makes the real `require`, and registers a source map.
  const sourceMap = program.isCompiled ? SOURCE_MAP_COMMENT.exec(program.source)?.[0] : "";
  const mainRequire = main._compile(`return require\n${sourceMap}`, program.path);
  const body = compileWithLineZero(program, mayImport ? defaultImporter() : undefined);
  return body.bind(main.exports, main.exports, mainRequire, main, program.path, main.path, expose);
}

function compileWithLineZero({ path, source }, importModuleDynamically) {
  const body = source.replace(/^#!/, "//");
  const directive = STARTS_STRICT.test(body) ? '"use strict";' : "";
  const text = `${directive}sandqExpose(() => result);\n${body}`;
  const options = { filename: path, lineOffset: -1, importModuleDynamically };
  return compileCommonJs(text, options, ["sandqExpose"]);
}

// Makes import() work as in any script, without the warning that this way of asking earns.
function defaultImporter() {
  const { emitWarning } = process;
  process.emitWarning = (warning, ...rest) => {
    if (!String(warning).includes("USE_MAIN_CONTEXT_DEFAULT_LOADER")) {
      emitWarning(warning, ...rest);
    }
  };
  return vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER;
}

module.exports = { COMMONJS_PARAMETERS, compileCommonJs, exposeCommonJsResult };
