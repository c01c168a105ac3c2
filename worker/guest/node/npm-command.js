// The sandbox's npm and npx. It finds what `npm install` names and the sandbox lacks, and asks the
// worker, which decides. Other commands, such as `run`, go to the real npm. So does what is refused
// here, if the image has an npm of its own on the PATH that could do it.

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const Module = require("node:module");
const { constants } = require("node:os");
const { dirname } = require("node:path");
const { npmProgram, split } = require("./npm-program.js");

const REFUSED = 77;
const PROJECT = "/node_modules/.project";
const INSTALL = /^(?:install|i|add|ci|clean-install)$/;
const CHANGE = /^(?:uninstall|remove|rm|r|un|unlink|update|up|upgrade|link|ln|prune|dedupe)$/;
const LIST = /^(?:ls|list|ll|la)$/;
const QUIET = /^(?:-s|--silent|--loglevel=silent)$/;
const WITHOUT_DEVELOPMENT = /^--(?:production|omit=dev|only=prod(?:uction)?)$/;
// None of these changes what a program can load afterwards.
const OTHER_FLAG =
  /^(?:-[DSPEgqfy]+|--(?:no-)?(?:save(?:-dev|-prod|-exact)?|global|quiet|verbose|force|yes|audit|fund|progress|color|package-lock|legacy-peer-deps|prefer-offline|ignore-scripts|update-notifier|loglevel|location)(?:=\w+)?)$/;
const NAME_AND_RANGE = /^(?:@[\w.-]+\/)?\w[\w.-]*(?:@(?!\.)[^/:#]*)?$/;

/** Only a real npm could do it. */
class UnsupportedError extends Error {}

function main(program, words) {
  const own = process.env.PATH.split(":")
    .map((folder) => `${folder}/${program}`)
    .find((path) => !path.startsWith("/.sandq/") && fs.existsSync(path));
  const joined = words.join("\0").replace(/(--(?:loglevel|omit|only|location))\0/g, "$1=");
  const all = joined ? joined.split("\0") : [];
  const [command = "", ...specs] = all.filter((word) => !word.startsWith("-"));
  const flags = all.filter((word) => word.startsWith("-"));
  try {
    if (program === "npx" || !(INSTALL.test(command) || CHANGE.test(command))) {
      return own ? run(own, words) : runOffline(program, words, LIST.test(command));
    }
    if (CHANGE.test(command)) {
      throw new UnsupportedError(
        `\`npm ${command}\` is not supported here; install another version, or open a new session`,
      );
    }
    const { status, stderr } = install(specs, flags);
    if (status === REFUSED && own && hasNetwork()) {
      return run(own, words);
    }
    process.stderr.write(stderr ?? "");
    return status === 0 ? 0 : 1;
  } catch (error) {
    if (own && error instanceof UnsupportedError) {
      return run(own, words);
    }
    console.error(`sandq: ${error.message}`);
    return 1;
  }
}

function run(path, words, env = process.env) {
  const { status, signal } = spawnSync(path, words, { stdio: "inherit", env });
  return status ?? 128 + (constants.signals[signal] ?? 0);
}

function runOffline(program, words, listsPackages) {
  const script = `${dirname(npmProgram())}/${program}-cli.js`;
  const place = listsPackages && fs.existsSync(PROJECT) ? [`--prefix=${PROJECT}`] : [];
  const env = { ...process.env, npm_config_offline: "true", npm_config_update_notifier: "false" };
  return run(process.execPath, [script, ...place, ...words], env);
}

function hasNetwork() {
  const routes = fs.readFileSync("/proc/net/route", "utf8").trim();
  return "HTTP_PROXY" in process.env || routes.includes("\n");
}

/** Returns the worker's answer. */
function install(named, flags) {
  const odd = flags.find((flag) => ![QUIET, WITHOUT_DEVELOPMENT, OTHER_FLAG].some(matches(flag)));
  if (odd) {
    throw new UnsupportedError(
      `npm's option ${odd.split("=")[0]} is not supported here; leave it out`,
    );
  }
  const specs = named.length > 0 ? named : specsInManifest(flags);
  const foreign = specs.find((spec) => !NAME_AND_RANGE.test(spec) || spec.endsWith(".tgz"));
  if (foreign) {
    throw new UnsupportedError(
      `"${foreign}" is not a name with an optional version, and npm cannot install a URL or a ` +
        "path here. Name a package of the registry, here or in `dependencies`",
    );
  }
  const missing = specs.filter((spec) => !isMet(spec));
  const request = ["--install", "npm", "install", ...missing];
  const answer = missing.length > 0 ? spawnSync("/.sandq/init", request) : { status: 0 };
  if (answer.status === 0) {
    save(named, flags);
    // The same whether they arrived now or before the turn, as they do in a replay.
    for (const [name] of flags.some((flag) => QUIET.test(flag)) ? [] : specs.map(split)) {
      console.log(`+ ${name}@${versionOf(name)}`);
    }
  }
  return answer;
}

function matches(flag) {
  return (pattern) => pattern.test(flag);
}

function readJson(path) {
  return JSON.parse(fs.readFileSync(path, "utf8").replace(/^\uFEFF/, ""));
}

/** The nearest one, from the working folder up. */
function findManifest() {
  const folders = Module._nodeModulePaths(process.cwd()).map(dirname);
  return folders.map((folder) => `${folder}/package.json`).find(fs.existsSync);
}

function specsInManifest(flags) {
  const path = findManifest();
  if (path === undefined) {
    throw new Error("there is no package.json here; write one, or name the packages");
  }
  const { dependencies, devDependencies } = readJson(path);
  const omits = flags.some((flag) => WITHOUT_DEVELOPMENT.test(flag));
  const ranges = { ...(omits ? {} : devDependencies), ...dependencies };
  return Object.entries(ranges).map(([name, range]) => (range ? `${name}@${range}` : name));
}

function versionOf(name) {
  const folders = [...Module._nodeModulePaths(process.cwd()), ...Module.globalPaths];
  const path = folders.map((folder) => `${folder}/${name}/package.json`).find(fs.existsSync);
  return path ? readJson(path).version : name === "npm" ? "latest" : undefined;
}

function isMet(spec) {
  const [name, range] = split(spec);
  const version = versionOf(name);
  if (version === undefined || name === "npm") {
    return version !== undefined;
  }
  // A job cannot look for a later one, and what it has was the latest.
  if (range === "*" || (range === "latest" && !process.env.SANDQ_SESSION)) {
    return true;
  }
  return Module.createRequire(npmProgram())("semver").satisfies(version, range);
}

function save(specs, flags) {
  const has = (pattern) => flags.some((flag) => pattern.test(flag));
  const path = findManifest();
  if (!path || specs.length === 0 || has(/^(?:-\w*g\w*|--global|--location=global|--no-save)$/)) {
    return;
  }
  const manifest = readJson(path);
  const prefix = has(/^(?:-\w*E\w*|--save-exact)$/) ? "" : "^";
  for (const [name] of specs.map(split)) {
    const isForDevelopment = has(/^(?:-\w*D\w*|--save-dev)$/) || manifest.devDependencies?.[name];
    const section = isForDevelopment ? "devDependencies" : "dependencies";
    delete manifest.dependencies?.[name];
    manifest[section] = { ...manifest[section], [name]: prefix + versionOf(name) };
  }
  fs.writeFileSync(path, `${JSON.stringify(manifest, null, 2)}\n`);
}

process.exitCode = main(process.argv[2], process.argv.slice(3));
