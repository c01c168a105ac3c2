// Finds the file that an import names as the TypeScript compiler does, by the job's tsconfig.json.
// It asks nothing of Node's resolver, so an inspection can use it too.

const fs = require("node:fs");
const Module = require("node:module");
const { dirname, join, resolve } = require("node:path");

const ENDINGS = [".ts", ".tsx", ".js"];
const STRING = /"(?:[^"\\]|\\.)*"/.source;
const COMMENT = new RegExp(`(${STRING})|//.*|/\\*[^]*?\\*/`, "g");
const TRAILING_COMMA = new RegExp(`(${STRING})|,(?=\\s*[\\]}])`, "g");

/** The path of the job's own file, or undefined if the specifier is Node's to resolve. */
function findOwnFile(specifier, importer) {
  if (importer.includes("/node_modules/") || Module.isBuiltin(specifier)) {
    return undefined;
  }
  const folder = dirname(importer);
  const isPath = /^(?:\.\.?(?:\/|$)|\/)/.test(specifier);
  const stems = isPath ? [resolve(folder, specifier)] : expand(specifier, findConfig(folder));
  return stems.flatMap(candidates).find((path) => !path.endsWith(".d.ts") && isFile(path));
}

function candidates(stem) {
  const source = stem.replace(/\.(m?)js(x?)$/, ".$1ts$2");
  const completed = [stem, `${stem}/index`].flatMap((start) => ENDINGS.map((end) => start + end));
  return [source, stem, ...completed];
}

/** Where `paths` and `baseUrl` lead. An exact pattern wins, and then the longest prefix. */
function expand(specifier, config) {
  const { paths, pathsFolder, baseUrl } = config ? readOptions(config) : {};
  const [best] = Object.entries(paths ?? {})
    .map(([pattern, targets]) => ({ targets, ...match(pattern, specifier) }))
    .filter(({ rank }) => rank !== undefined)
    .sort((left, right) => right.rank - left.rank);
  const targets = [best?.targets].flat().filter((target) => typeof target === "string");
  const filled = targets.map((target) => target.split("*").join(best.middle));
  const stems = filled.map((target) => resolve(baseUrl ?? pathsFolder, target));
  return baseUrl ? [...stems, resolve(baseUrl, specifier)] : stems;
}

function match(pattern, specifier) {
  const [start, end] = pattern.split("*");
  if (end === undefined) {
    return pattern === specifier ? { rank: Infinity, middle: "" } : {};
  }
  const rest = specifier.slice(start.length);
  const fits = specifier.startsWith(start) && rest.endsWith(end);
  return fits ? { rank: start.length, middle: rest.slice(0, rest.length - end.length) } : {};
}

/** The nearest tsconfig.json in the folder or above it. */
function findConfig(folder) {
  const path = join(folder, "tsconfig.json");
  if (isFile(path)) {
    return path;
  }
  return folder === dirname(folder) ? undefined : findConfig(dirname(folder));
}

/** Each option is relative to the file that sets it. `children` are the files that extend this one. */
function readOptions(path, children = []) {
  const folder = dirname(path);
  const config = readLenientJson(path);
  const bases = [config?.extends]
    .flat()
    .filter((base) => typeof base === "string")
    .map((base) => [resolve(folder, base), resolve(folder, `${base}.json`)].find(isFile))
    .filter((base) => base && !children.includes(base));
  const { baseUrl, paths } = config?.compilerOptions ?? {};
  return Object.assign(
    {},
    ...bases.map((base) => readOptions(base, [...children, path])),
    typeof baseUrl === "string" && { baseUrl: resolve(folder, baseUrl) },
    paths && { paths, pathsFolder: folder },
  );
}

function readLenientJson(path) {
  const text = fs.readFileSync(path, "utf8").replace(COMMENT, "$1").replace(TRAILING_COMMA, "$1");
  try {
    return JSON.parse(text.trim());
  } catch {
    return undefined; // esbuild says what is wrong with it.
  }
}

function isFile(path) {
  return fs.existsSync(path) && fs.statSync(path).isFile();
}

module.exports = { findConfig, findOwnFile };
