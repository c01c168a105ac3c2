// Installs npm packages into the volume at /node_modules.
//
// stdin is a JSON request: packages, optional, pins, deny, max_bytes, index, token, proxy,
// ca_file, allow_scripts.
// stdout is {"resolved": ["name@version"], "bytes": N}. A failure says why, and exits with 1, or
// with 75 if another try may succeed.

const { spawnSync } = require("node:child_process");
const fs = require("node:fs");
const { createRequire } = require("node:module");
const { join } = require("node:path");
const { npmProgram, split } = require("./npm-program.js");

const VOLUME = "/node_modules";
// npm needs a writable folder above its node_modules, so the volume's top holds only links.
const PROJECT = `${VOLUME}/.project`;
const INSTALLED = `${PROJECT}/node_modules`;
const CACHE = `${VOLUME}/.cache`;
const BACKUP = `${VOLUME}/.backup`;
const SETTINGS = "/tmp/npmrc";
const NPM_PREFIX = /^npm (?:ERR!|error)(?: (?:notarget|network|404)\b)?/;
const NPM_ADVICE = /In most cases|Note that you|This is a problem|To correct|If you|A complete log/;
const REASON_LIMIT = 500;
const TEMPORARY_FAILURE = 75;
// Any other failure, such as a download that broke off, may not happen again.
const LASTING_FAILURE =
  /^npm \S+ code (?:E404|E410|ETARGET|ENOVERSIONS|ERESOLVE|EOVERRIDE|EBAD\w+|EUNSUP\w+|\d+)$/m;
// An answer with its status and URL, or an attempt that failed with its URL and reason.
const REQUEST = /^npm http fetch GET (?:(\d+) (\S+)|(\S+) attempt \d+ failed with (\w+))/gm;
const NO_OUTAGE = /^(?:[23]\d\d|404|410)$/;

/** A fault of the package's. An outage is none: the cache would keep its absence for a day. */
class InstallError extends Error {}

function main() {
  const request = JSON.parse(fs.readFileSync(0, "utf8"));
  process.umask(0o022);
  try {
    fs.mkdirSync(INSTALLED, { recursive: true });
    fs.writeFileSync(SETTINGS, settingsFor(request), { mode: 0o600 });
    install(request);
    tidyUp();
    linkPackages();
    const resolved = [...new Set(listPackages(INSTALLED))].sort();
    console.log(JSON.stringify({ resolved, bytes: sizeOf(PROJECT) }));
  } catch (error) {
    tidyUp();
    console.error(withoutSecrets(error.message, request).slice(0, REASON_LIMIT));
    process.exitCode = error instanceof InstallError ? 1 : TEMPORARY_FAILURE;
  }
}

function install(request) {
  const { packages, optional, pins } = request;
  if (pins.length > 0) {
    return installPins(pins, [...packages, ...optional]);
  }
  if (!fs.existsSync(`${PROJECT}/package.json`)) {
    writeManifest({});
    if (isWholeTree(packages)) {
      return allOrNothing(request, () => installWholeTree(packages));
    }
  }
  if (packages.length > 0) {
    allOrNothing(request, () => npmInstall(packages));
  }
  for (const spec of optional.filter((item) => !fs.existsSync(join(INSTALLED, split(item)[0])))) {
    try {
      allOrNothing(request, () => npmInstall([spec]));
    } catch (error) {
      if (!(error instanceof InstallError)) {
        throw error;
      }
    }
  }
}

/** npm says what a package needs only by installing it, so a refusal must undo that. */
function allOrNothing({ deny, max_bytes: maxBytes }, change) {
  const manifest = fs.readFileSync(`${PROJECT}/package.json`);
  fs.rmSync(BACKUP, { recursive: true, force: true });
  linkTree(INSTALLED, BACKUP);
  try {
    change();
    const names = listPackages(INSTALLED).map((spec) => split(spec)[0]);
    const denied = names.find((name) => deny.some((pattern) => matches(name, pattern)));
    if (denied !== undefined) {
      throw new InstallError(`it needs ${denied}, which the operator denies`);
    }
    if (sizeOf(PROJECT) > maxBytes) {
      throw new InstallError(`it is larger than dependencies.cache_mb (${maxBytes / 2 ** 20})`);
    }
  } catch (error) {
    fs.writeFileSync(`${PROJECT}/package.json`, manifest);
    fs.rmSync(INSTALLED, { recursive: true, force: true });
    fs.renameSync(BACKUP, INSTALLED);
    throw error;
  }
}

/** Hard links will do for a copy, since npm replaces a package's folder as a whole. */
function linkTree(source, target) {
  fs.mkdirSync(target);
  for (const entry of fs.readdirSync(source, { withFileTypes: true })) {
    const copy = entry.isDirectory() ? linkTree : fs.linkSync;
    copy(join(source, entry.name), join(target, entry.name));
  }
}

/** A shell pattern, in which case does not count, and "_" and "." equal "-". */
function matches(name, pattern) {
  const fold = (text) => text.replace(/[_.]/g, "-");
  const plain = fold(pattern).replace(/[$()+{|}]/g, "\\$&");
  const source = plain.replaceAll("*", ".*").replaceAll("?", ".").replaceAll("[!", "[^");
  return new RegExp(`^${source}$`, "i").test(fold(name));
}

/** A replay names all that was installed, which can be several versions of one package. */
function isWholeTree(specs) {
  const names = new Set(specs.map((spec) => split(spec)[0]));
  return names.size < specs.length && specs.every((spec) => /.@\d+\.\d+\.\d+/.test(spec));
}

function installWholeTree(pins) {
  installPins(pins, []);
  // A version that no other package asks for must have been the job's own.
  const installed = new Set(listPackages(INSTALLED));
  const own = pins.filter((pin) => !installed.has(pin));
  if (own.length > 0) {
    installPins(pins, [...own, ...pins.map((pin) => split(pin)[0])]);
  }
}

/** An override with a version in its key applies to each dependency whose range allows it. */
function installPins(pins, specs) {
  const semver = createRequire(npmProgram())("semver");
  const newestFirst = pins.map(split).sort((left, right) => semver.rcompare(left[1], right[1]));
  const dependencies = {};
  for (const [name, range] of specs.length > 0 ? specs.map(split) : newestFirst) {
    const versions = newestFirst.filter((pin) => pin[0] === name).map((pin) => pin[1]);
    if (versions.length > 0) {
      dependencies[name] ??= semver.maxSatisfying(versions, range) ?? versions[0];
    }
  }
  const overrides = newestFirst.map(([name, version]) => [`${name}@${version}`, version]);
  writeManifest({ dependencies, overrides: Object.fromEntries(overrides) });
  npmInstall([], specs.length > 0 ? specs : pins);
  // A session may go on to ask for other versions.
  writeManifest({ dependencies });
}

function writeManifest(fields) {
  fs.writeFileSync(`${PROJECT}/package.json`, JSON.stringify({ private: true, ...fields }));
}

function settingsFor({ index, token, proxy, ca_file: caFile, allow_scripts: allowScripts }) {
  const registry = new URL(index || "https://registry.npmjs.org/");
  const place = `//${registry.host}${registry.pathname.replace(/\/?$/, "/")}`;
  const login = decodeURIComponent(`${registry.username}:${registry.password}`);
  const settings = {
    registry: index && registry.protocol + place,
    [`${place}:_auth`]: login !== ":" && Buffer.from(login).toString("base64"),
    [`${place}:_authToken`]: token,
    proxy,
    "https-proxy": proxy,
    cafile: caFile,
    "ignore-scripts": String(!allowScripts),
    // npm runs a Git dependency's `prepare` script whatever ignore-scripts says.
    git: !allowScripts && "/bin/false",
    cache: CACHE,
    "logs-dir": "/tmp/npm-logs",
    "fetch-retry-mintimeout": "1000",
    "fetch-retry-maxtimeout": "5000",
  };
  const given = Object.entries(settings).filter(([, value]) => value);
  return given.map(([key, value]) => `${key}=${JSON.stringify(value)}\n`).join("");
}

function npmInstall(specs, reported = specs) {
  const flags = ["--save-exact", "--no-package-lock", "--no-audit", "--no-fund", "--loglevel=http"];
  flags.push(
    "--no-update-notifier",
    "--no-color",
    `--userconfig=${SETTINGS}`,
    `--prefix=${PROJECT}`,
  );
  const { status, signal, stderr, error } = spawnSync(
    process.execPath,
    [npmProgram(), "install", ...flags, "--", ...specs],
    { cwd: PROJECT, encoding: "utf8", stdio: ["ignore", "ignore", "pipe"], maxBuffer: 16 << 20 },
  );
  const outage = outageIn(stderr ?? "");
  if (status !== 0 || outage) {
    const reason =
      outage || reasonIn(stderr ?? "") || error?.message || `npm ended with ${signal ?? status}`;
    const named = reported.filter((spec) => reason.includes(split(spec)[0]));
    const Kind = !outage && LASTING_FAILURE.test(stderr) ? InstallError : Error;
    throw new Kind(`${(named.length > 0 ? named : reported).join(", ")}: ${reason}`);
  }
}

/** npm leaves out an optional dependency that it cannot fetch, and yet succeeds. */
function outageIn(output) {
  const lastOutcomes = new Map();
  for (const [, status, url, failedUrl, reason] of output.matchAll(REQUEST)) {
    lastOutcomes.set(url ?? failedUrl, status ?? reason);
  }
  const [url, outcome] = [...lastOutcomes].find(([, last]) => !NO_OUTAGE.test(last)) ?? [];
  const what = /^\d/.test(outcome) ? "answered" : "cannot be reached:";
  return url && `the registry ${what} ${outcome} for ${url}`;
}

/** npm's first lines, up to where its general advice begins. */
function reasonIn(output) {
  const errors = output.split("\n").filter((line) => !/^npm (?:http|notice|warn) /i.test(line));
  const lines = errors.map((line) => line.replace(NPM_PREFIX, "").trim());
  const text = lines.filter((line) => !/^(?:code|errno|syscall) /.test(line)).join(" ");
  return text.split(NPM_ADVICE)[0].replace(/ +/g, " ").trim();
}

function withoutSecrets(text, { index, proxy, token }) {
  const logins = [index, proxy].map((url) => /\/\/([^/]*)@/.exec(url ?? "")?.[1]);
  const secrets = [token, ...logins, ...logins.map((login) => login?.split(":").at(-1))];
  return secrets.filter(Boolean).reduce((rest, secret) => rest.replaceAll(secret, "***"), text);
}

/** npm's own record names the registry, and jobs can read the volume. */
function tidyUp() {
  for (const path of [CACHE, BACKUP, SETTINGS, `${INSTALLED}/.package-lock.json`]) {
    fs.rmSync(path, { recursive: true, force: true });
  }
}

function linkPackages() {
  for (const name of fs.readdirSync(INSTALLED)) {
    if (!fs.lstatSync(join(VOLUME, name), { throwIfNoEntry: false })) {
      fs.symlinkSync(`.project/node_modules/${name}`, join(VOLUME, name));
    }
  }
}

function listPackages(folder) {
  const names = fs.existsSync(folder) ? fs.readdirSync(folder) : [];
  return names.flatMap((entry) => {
    const path = join(folder, entry);
    if (entry.startsWith("@")) {
      return listPackages(path);
    }
    if (entry.startsWith(".") || !fs.existsSync(`${path}/package.json`)) {
      return [];
    }
    const manifest = fs.readFileSync(`${path}/package.json`, "utf8").replace(/^\uFEFF/, "");
    const { name, version } = JSON.parse(manifest);
    return [`${name}@${version}`, ...listPackages(`${path}/node_modules`)];
  });
}

function sizeOf(path) {
  const stat = fs.lstatSync(path);
  const inner = stat.isDirectory() ? fs.readdirSync(path) : [];
  return inner.reduce((sum, name) => sum + sizeOf(join(path, name)), stat.blocks * 512);
}

main();
