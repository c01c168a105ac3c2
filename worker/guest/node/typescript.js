// TypeScript: init has compiled the main file, and the job's others are compiled when imported.

const fs = require("node:fs");
const Module = require("node:module");
const { basename, dirname } = require("node:path");
const { WORK_FOLDER } = require("./request.js");
const { findConfig, findOwnFile } = require("./tsconfig.js");

const TYPESCRIPT_ENDINGS = [".ts", ".mts", ".tsx"];
const DYNAMIC_IMPORT = /\bimport\(/;
const FILE_IMPORT = /\b(?:from|import) "(?:[./]|[^"]*\.json")/;
const STATIC_IMPORT = /^(?:(?:import .*|export .*|\}) from|import) "([^"]+)"/gm;
const PACKAGE_IMPORT = /^(?:import .*|export .*|\}) from "((?:@[^/"]+\/)?\w[^/":]*)/gm;
// For an image that lacks esbuild, and for a job that sets its own PATH.
const ESBUILD_FOLDERS = "/.sandq-tools:/usr/bin";

let resolvesOwnFiles = false;
let hasHooks = false;

function supportTypeScript(program) {
  process.setSourceMapsEnabled(true);
  program.importsTypeScript =
    FILE_IMPORT.test(program.source) ||
    DYNAMIC_IMPORT.test(program.source) ||
    findConfig(program.path ? dirname(program.path) : WORK_FOLDER) !== undefined;
  for (const ending of TYPESCRIPT_ENDINGS) {
    Module._extensions[ending] = (loading, path) => {
      const source = path === program.path ? program.source : compile(path, "cjs");
      supportDynamicImport(source);
      loading._compile(source, path);
    };
  }
  if (!resolvesOwnFiles) {
    resolvesOwnFiles = true;
    resolveOwnFiles();
  }
}

/** Has `require` find what the TypeScript compiler would. */
function resolveOwnFiles() {
  const resolveFilename = Module._resolveFilename;
  Module._resolveFilename = (request, parent, ...rest) => {
    const own = parent?.filename && findOwnFile(request, parent.filename);
    if (own && !request.startsWith(".")) {
      return resolveFilename(own, parent, ...rest);
    }
    try {
      return resolveFilename(request, parent, ...rest);
    } catch (error) {
      if (!own) {
        throw error;
      }
      return resolveFilename(own, parent, ...rest);
    }
  };
}

/** import() in CommonJS code goes to the loader of ES modules. */
function supportDynamicImport(source) {
  if (!hasHooks && DYNAMIC_IMPORT.test(source)) {
    registerHooks({});
  }
}

/** `main` has the `url` and `source` of a program that is an ES module. */
function registerHooks(main) {
  hasHooks = true;
  Module.register?.("./typescript-hooks.js", `file://${__filename}`, { data: main });
}

/** One file as JavaScript with an inline source map; `format` is "cjs" or "esm". */
function compile(path, format) {
  const flags = format === "cjs" ? ["--format=cjs"] : [];
  return esbuild([basename(path), ...flags], { cwd: dirname(path) });
}

/**
 * TypeScript is written for a compiler that turns `import { chunk } from "lodash"` into `require`.
 * An ES module cannot take names from most CommonJS packages, so such a program is compiled again.
 */
function suitPackages(path, source) {
  const others = ownImports(path, source);
  const texts = [source, ...others.values()];
  const names = texts.flatMap((text) => [...text.matchAll(PACKAGE_IMPORT)].map((each) => each[1]));
  const kinds = new Set(names.map(packageKind));
  const needsModule = kinds.has("module") && !process.features.require_module;
  if (!kinds.has("commonjs") || needsModule || texts.some((text) => text.includes("import.meta"))) {
    return source;
  }
  try {
    for (const other of [...others.keys()].filter((file) => /\bawait\b/.test(others.get(file)))) {
      compile(other, "cjs");
    }
    // From the compiler's output, since only that has had the job's `compile_args`.
    const converted = esbuild(["--format=cjs"], { input: source });
    return `"use strict";${converted.replace(/^#!/, "//")}`;
  } catch {
    return source; // One of them has a top-level await.
  }
}

/** The job's TypeScript files that the source leads to, each as an ES module's text. */
function ownImports(path, source, found = new Map()) {
  for (const [, specifier] of source.matchAll(STATIC_IMPORT)) {
    const file = findOwnFile(specifier, path);
    if (TYPESCRIPT_ENDINGS.some((ending) => file?.endsWith(ending)) && !found.has(file)) {
      try {
        found.set(file, compile(file, "esm"));
      } catch {
        continue; // Loading it reports the error.
      }
      ownImports(file, found.get(file), found);
    }
  }
  return found;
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

module.exports = {
  TYPESCRIPT_ENDINGS,
  supportTypeScript,
  supportDynamicImport,
  registerHooks,
  suitPackages,
  compile,
  esbuild,
};
