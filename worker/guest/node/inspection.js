// Reports facts about a job's source, for the worker to judge. Runs none of it, and asks nothing
// of Node's resolver, which would remember what it failed to find.

const fs = require("node:fs");
const Module = require("node:module");
const { dirname, join, relative, resolve } = require("node:path");
const { Scope } = require("./names.js");
const { parse, parseCompiled } = require("./parser.js");
const { WORK_FOLDER } = require("./request.js");
const { Walker } = require("./statements.js");
const { findOwnFile } = require("./tsconfig.js");

const SOURCE = /\.(?:[cm]?[jt]s|[jt]sx|node)$/;
const PACKAGE = /^(?:@\w[\w.-]*\/)?\w[\w.-]*(?=$|\/)/;
const PACKAGE_KINDS = ["missing", "optional"];
const MAX_FACTS = 5000;
const MAX_LINES_PER_NAME = 10;
const MAX_NAME_LENGTH = 300;
// A syntax tree takes many times its source, out of the job's memory.
const MAX_FILE_BYTES = 1 << 20;
const MAX_TOTAL_BYTES = 8 << 20;
// A later turn may use what this one only imports.
const KEEP_IMPORTS = ['--tsconfig-raw={"compilerOptions":{"verbatimModuleSyntax":true}}'];

/** Inspects one turn of a session after another. */
class Inspector {
  scope = new Scope();
  pendingScope = this.scope;
  // A session may hold a whole repository, and this saves parsing it for each turn.
  known = new Map();
  // By file: its size and time, and the goals for which it has been reported.
  reported = new Map();
  pendingReported = this.reported;

  /** The facts about a turn at that path, and about the session's files, as a JSON array. */
  inspectText(source, options, path) {
    // Every other name is relative, so no file is taken for the turn.
    const file = `/${relative(WORK_FOLDER, path)}`;
    const skipsFiles = options.has("no_files");
    const inspection = new Inspection(options, file, process.env, this.known);
    this.pendingScope = this.scope.copy();
    this.pendingReported = skipsFiles ? this.reported : inspection.reported;
    if (options.has("changed")) {
      inspection.reportedBefore = this.reported;
    }
    inspection.read(file, source.length, () =>
      summarize(parse(source, file, KEEP_IMPORTS), this.pendingScope),
    );
    return skipsFiles ? JSON.stringify(inspection.facts) : inspection.conclude();
  }

  /** The last text runs, so later ones see its names, and its report has been heeded. */
  commit() {
    this.scope = this.pendingScope;
    this.reported = this.pendingReported;
  }
}

function inspectProgram({ argv: [path], options, env }) {
  const file = relative(WORK_FOLDER, path);
  const inspection = new Inspection(options, file, env);
  const compiled = options.get("compiled");
  if (compiled === undefined) {
    inspection.readFile(file);
  } else {
    const parseMain = () => summarize(parseCompiled(fs.readFileSync(compiled, "utf8")));
    inspection.read(file, fs.statSync(path).size, parseMain);
  }
  return inspection.conclude();
}

/** What a text says by itself, with lines in place of offsets, and without its syntax tree. */
function summarize({ tree, lineAt }, scope = new Scope()) {
  const walker = new Walker(scope);
  walker.walk(tree);
  const withLines = (items) => items.map((item) => ({ ...item, at: lineAt(item.at) }));
  return {
    imports: withLines(walker.imports),
    uses: withLines(walker.uses),
    paths: withLines(walker.paths),
    words: new Map([...walker.words].map(([word, at]) => [word, lineAt(at)])),
  };
}

class Inspection {
  facts = [];
  lines = new Map();
  bytesLeft = MAX_TOTAL_BYTES;
  reported = new Map();
  // If this is set, a file is reported once for each goal, until it changes.
  reportedBefore = null;
  // The goals that a file's earlier report has met.
  met = new Map();

  constructor(options, main, env, known = new Map()) {
    this.known = known;
    this.main = main;
    this.reportsCalls = options.has("calls");
    this.goals = ["calls", "packages"].filter((goal) => options.has(goal));
    this.companions = (options.companions ?? []).map((pair) => pair.split(":"));
    this.globalFolders = [...Module.globalPaths, ...(env.NODE_PATH?.split(":") ?? [])];
    this.files = new Set([main]);
  }

  conclude() {
    for (const file of listSources("")) {
      this.files.add(file);
    }
    // The set grows, as `require` takes a file of any name for JavaScript.
    let isOverLimit = false;
    for (const file of this.files) {
      if (file === this.main || !this.isToBeReported(file) || isOverLimit) {
        continue;
      }
      isOverLimit = this.bytesLeft < 0;
      if (isOverLimit) {
        this.add("unreadable", "the job has over 8 MiB of source", file, 1);
      } else if (this.facts.length < MAX_FACTS) {
        this.readFile(file);
      }
    }
    for (const file of this.known.keys()) {
      if (!this.files.has(file)) {
        this.known.delete(file);
      }
    }
    return JSON.stringify(this.facts);
  }

  isToBeReported(file) {
    if (this.reportedBefore === null) {
      return true;
    }
    const status = fs.statSync(`${WORK_FOLDER}/${file}`, { throwIfNoEntry: false });
    const version = `${status?.size} ${status?.mtimeMs}`;
    const old = this.reportedBefore.get(file);
    const met = old?.version === version ? old.goals : [];
    const unmet = this.goals.filter((goal) => !met.includes(goal));
    this.met.set(file, met);
    this.reported.set(file, { version, goals: [...met, ...unmet] });
    return status !== undefined && unmet.length > 0;
  }

  add(kind, name, file, line) {
    if (this.met.get(file)?.includes(PACKAGE_KINDS.includes(kind) ? "packages" : "calls")) {
      return;
    }
    const key = `${kind} ${file} ${name}`;
    const lines = this.lines.get(key) ?? new Set();
    if (this.facts.length >= MAX_FACTS || lines.size >= MAX_LINES_PER_NAME || lines.has(line)) {
      return;
    }
    this.lines.set(key, lines.add(line));
    // Otherwise a flood of harmless names would hide what follows it.
    const isLast = this.facts.length === MAX_FACTS - 1;
    const fact = isLast
      ? { kind: "unreadable", name: "it has too many names" }
      : { kind, name: clean(name) };
    this.facts.push({ ...fact, file: file.startsWith("/") ? "" : file, line });
  }

  readFile(file) {
    const path = join(WORK_FOLDER, file);
    if (file.endsWith(".node")) {
      this.add("unreadable", "it is compiled code", file, 1);
    } else {
      this.read(file, fs.statSync(path).size, () => this.summaryOf(file, path));
    }
  }

  summaryOf(file, path) {
    const source = fs.readFileSync(path, "utf8").replace(/^\uFEFF/, "");
    if (this.known.get(file)?.source !== source) {
      this.known.set(file, { source, summary: summarize(parse(source, file)) });
    }
    return this.known.get(file).summary;
  }

  read(file, size, getSummary) {
    if (size > MAX_FILE_BYTES) {
      return this.add("unreadable", "it is over 1 MiB", file, 1);
    }
    this.bytesLeft -= size;
    try {
      this.report(getSummary(), file, (kind, name, line) => this.add(kind, name, file, line));
    } catch (error) {
      this.add("unreadable", this.reasonFor(error, file), file, error.line ?? 1);
    }
  }

  reasonFor(error, file) {
    if (error instanceof SyntaxError) {
      return file === this.main ? "syntax" : "it has a syntax error";
    }
    return error instanceof RangeError ? "it is nested too deeply" : error.message;
  }

  report(summary, file, add) {
    for (const item of summary.imports) {
      this.reportImport(item, file, add);
    }
    for (const [word, name] of this.companions) {
      if (summary.words.has(word) && !this.isProvided(name, "require", file)) {
        add("optional", name, summary.words.get(word));
      }
    }
    for (const [kind, items] of this.reportsCalls
      ? [
          ["use", summary.uses],
          ["path", summary.paths],
        ]
      : []) {
      for (const { name, at } of items) {
        add(kind, name, at);
      }
    }
  }

  reportImport({ specifier, how, isOptional, at }, file, add) {
    if (/^[./]/.test(specifier)) {
      return this.follow(resolve(join(WORK_FOLDER, dirname(file)), specifier));
    }
    if (this.reportsCalls) {
      add("import", specifier.replace(/^node:/, ""), at);
    }
    const isTypeScript = [this.main, file].some((each) => /\.m?tsx?$/.test(each));
    const aliased = isTypeScript && findOwnFile(specifier, join(WORK_FOLDER, file));
    if (aliased) {
      return this.follow(aliased);
    }
    const name = PACKAGE.exec(specifier)?.[0];
    const isPackage = name !== undefined && !Module.builtinModules.includes(specifier);
    // What a supplied package lacks is mostly what it can do without.
    if (isPackage && !/(?:^|\/)node_modules\//.test(file) && !this.isProvided(name, how, file)) {
      add(isOptional ? "optional" : "missing", name, at);
    }
  }

  follow(path) {
    if (path.startsWith(`${WORK_FOLDER}/`) && !path.endsWith(".json") && isFile(path)) {
      this.files.add(relative(WORK_FOLDER, path));
    }
  }

  isProvided(name, how, file) {
    // Only `require` looks in the global folders.
    const folders = how === "require" ? [...this.globalFolders] : [];
    for (let folder = join(WORK_FOLDER, file); folder !== "/"; ) {
      folder = dirname(folder);
      folders.push(join(folder, "node_modules"));
    }
    const isIn = (folder) =>
      [name, `${name}.js`].some((entry) => fs.existsSync(join(folder, entry)));
    return folders.some(isIn) || name === ownPackageName();
  }
}

/** The job's source files under a folder, relative to /sandbox. Mounted volumes are left out. */
function listSources(folder, device = fs.statSync(WORK_FOLDER).dev) {
  try {
    const path = join(WORK_FOLDER, folder);
    const entries =
      fs.statSync(path).dev === device ? fs.readdirSync(path, { withFileTypes: true }) : [];
    return entries.flatMap((entry) => {
      const file = folder ? `${folder}/${entry.name}` : entry.name;
      if (entry.isDirectory()) {
        return listSources(file, device);
      }
      const leadsToFile = entry.isSymbolicLink() ? isFile(join(WORK_FOLDER, file)) : entry.isFile();
      return leadsToFile && SOURCE.test(file) ? [file] : [];
    });
  } catch {
    return []; // An earlier turn took away the right to read it.
  }
}

function isFile(path) {
  return fs.existsSync(path) && fs.statSync(path).isFile();
}

/** A package with `exports` may import itself by name. */
function ownPackageName() {
  try {
    const { name, exports } = JSON.parse(fs.readFileSync(`${WORK_FOLDER}/package.json`, "utf8"));
    return exports && name;
  } catch {
    return undefined;
  }
}

/** As text that any JSON parser takes: without a NUL or a lone surrogate. */
function clean(name) {
  return Buffer.from(name.slice(0, MAX_NAME_LENGTH)).toString().replaceAll("\0", "?");
}

module.exports = { Inspector, inspectProgram };
