// Decides how Node is to load the program, and opens a way to its top-level `result`.

const fs = require("node:fs");
const Module = require("node:module");
const { COMMONJS_PARAMETERS, compileCommonJs, exposeCommonJsResult } = require("./commonjs.js");

const MAY_NEED_HELP = /\b(?:result|import|export|await)\b/;
const MODULE_SYNTAX =
  /import statement outside|token 'export'|'import\.meta' outside|await is only valid/;

/**
 * Returns the program: its path and source, whether it is an ES module, and `readResult`,
 * which throws or gives undefined if there is no such variable.
 */
function prepareProgram(path, compiledPath, hasDependencies) {
  const isCompiled = compiledPath !== undefined;
  let source = fs.readFileSync(compiledPath ?? path, "utf8").replace(/^\uFEFF/, "");
  if (isCompiled && hasDependencies) {
    source = require("./typescript.js").suitPackages(path, source);
  }
  const program = {
    path,
    source,
    isCompiled,
    isModule: false,
    readResult: () => globalThis.result,
  };
  const shape = shapeOf(source);
  if (isCompiled) {
    require("./typescript.js").supportTypeScript(program);
  }
  if (shape.startsWith("module") || isInModulePackage()) {
    program.isModule = true;
    require("./esm.js").prepareModule(program, shape === "module that Node misses");
  } else if (shape === "script with result") {
    exposeCommonJsResult(program);
  }
  if (path !== "/sandbox/main.js" && !program.isModule) {
    Module.runMain = Module._load.bind(Module, path, null, true);
  }
  return program;
}

// V8 is the only parser at hand: a second declaration of `result` fails if there is a first.
function shapeOf(source) {
  if (!MAY_NEED_HELP.test(source) || syntaxError(`${source}\n;let result`) === null) {
    return "script";
  }
  const error = syntaxError(source);
  if (error === null) {
    return "script with result";
  }
  if (isModuleError(error)) {
    return "module";
  }
  return awaitsInExpression(source) ? "module that Node misses" : "script";
}

function isModuleError(error) {
  return (
    MODULE_SYNTAX.test(error) || COMMONJS_PARAMETERS.some((name) => error.includes(`'${name}'`))
  );
}

// Inside an expression, a top-level `await` gives errors that do not name it.
function awaitsInExpression(source) {
  const error = syntaxError(`async () => {${source.replace(/^#!/, "//")}\n}`);
  return /\bawait\b/.test(source) && (error === null || MODULE_SYNTAX.test(error));
}

function syntaxError(source) {
  try {
    compileCommonJs(source);
    return null;
  } catch (error) {
    return error.message;
  }
}

function isInModulePackage() {
  try {
    return (
      fs.existsSync("package.json") && JSON.parse(fs.readFileSync("package.json")).type === "module"
    );
  } catch {
    return false;
  }
}

module.exports = { prepareProgram };
