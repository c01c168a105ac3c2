// TypeScript: init has compiled the main file, and the job's others are compiled when imported.

const Module = require("node:module");

const RELATIVE_IMPORT = /\b(?:from |import |import\()"\.\.?\//;
// For an image that lacks esbuild, and for a job that sets its own PATH.
const ESBUILD_FOLDERS = "/.sandq-tools:/usr/bin";

function supportTypeScript(program) {
  process.setSourceMapsEnabled(true);
  program.importsTypeScript = RELATIVE_IMPORT.test(program.source);
  Module._extensions[".ts"] = (loading, path) => {
    loading._compile(path === program.path ? program.source : compile(path, "cjs"), path);
  };
}

/** One file as JavaScript with an inline source map; `format` is "cjs" or "esm". */
function compile(path, format) {
  const { spawnSync } = require("node:child_process");
  const { basename, dirname } = require("node:path");
  const flags = ["--sourcemap=inline", "--target=node18", "--log-level=error"];
  if (format === "cjs") {
    flags.push("--format=cjs");
  }
  const { status, stdout, stderr, error } = spawnSync("esbuild", [basename(path), ...flags], {
    cwd: dirname(path),
    encoding: "utf8",
    env: { PATH: `${process.env.PATH}:${ESBUILD_FOLDERS}` },
    maxBuffer: Infinity,
  });
  if (status !== 0) {
    throw error ?? new SyntaxError(stderr.trim());
  }
  return stdout;
}

module.exports = { supportTypeScript, compile };
