// TypeScript: init has compiled the main file, and the job's others are compiled when imported.

const fs = require("node:fs");
const Module = require("node:module");

const RELATIVE_IMPORT = /\b(?:from |import |import\()"\.\.?\//;
const PACKAGE_IMPORT = /^(?:import .*|\}) from "((?:@[^/"]+\/)?\w[^/":]*)/gm;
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
  const { basename, dirname } = require("node:path");
  const flags = format === "cjs" ? ["--format=cjs"] : [];
  return esbuild([basename(path), ...flags], { cwd: dirname(path) });
}

/**
 * TypeScript is written for a compiler that turns `import { chunk } from "lodash"` into `require`.
 * An ES module cannot take names from most CommonJS packages, so such a program is compiled again.
 */
function suitPackages(path, source) {
  const names = [...source.matchAll(PACKAGE_IMPORT)].map((match) => match[1]);
  const kinds = new Set(names.map(packageKind));
  const needsModule = kinds.has("module") && !process.features.require_module;
  if (!kinds.has("commonjs") || needsModule || source.includes("import.meta")) {
    return source;
  }
  try {
    return `"use strict";${compile(path, "cjs").replace(/^#!/, "//")}`;
  } catch {
    return source; // It has a top-level await.
  }
}

function packageKind(name) {
  try {
    return JSON.parse(fs.readFileSync(`/node_modules/${name}/package.json`)).type ?? "commonjs";
  } catch {
    return "none";
  }
}

function esbuild(args, options) {
  const { spawnSync } = require("node:child_process");
  const flags = ["--sourcemap=inline", "--target=node18", "--log-level=error"];
  const { status, stdout, stderr, error } = spawnSync("esbuild", [...args, ...flags], {
    encoding: "utf8",
    env: { PATH: `${process.env.PATH}:${ESBUILD_FOLDERS}` },
    maxBuffer: Infinity,
    ...options,
  });
  if (status !== 0) {
    throw error ?? new SyntaxError(stderr.trim());
  }
  return stdout;
}

module.exports = { supportTypeScript, suitPackages, compile, esbuild };
