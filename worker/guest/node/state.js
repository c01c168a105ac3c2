// Saves and loads a session's variables. guest/save_frames.h has the protocol.
//
// Each line of the state is a JSON array:
//   "make", id, type, ...parts   an object, after those that making it needs
//   "fill", id, how, items       some of its elements, entries or properties
//   "bytes", id, length          an ArrayBuffer, whose bytes follow the line
//   "settings", value            first, since a module may depend on them as it is loaded
//   "variable", name, value, isConstant, enumerable
//   "end"
// A value is itself, [id], or [type, text].

const { closeSync, existsSync, openSync, writeFileSync, writeSync } = require("node:fs");
const { setVariables } = require("./request.js");
const scope = require("./session-scope.js");
const { Loader } = require("./state-load.js");
const { NoMemory, Reader, Writer } = require("./state-pipes.js");
const { Saver } = require("./state-save.js");
const { countWork } = require("./state-work.js");
const { supportTypeScript } = require("./typescript.js");

const { memoryUsage } = process;

const MAX_GARBAGE_BYTES = 16 << 20;
const FOLDER = "/run/sandq/";
const MAX_NAME_LENGTH = 200;
const MAX_LENGTH_OF_NAMES = 100_000;

function field(tag, text) {
  const cut = text.length > MAX_NAME_LENGTH ? `${text.slice(0, MAX_NAME_LENGTH)}...` : text;
  return `${tag}${cut.replaceAll("\0", "?")}\0`;
}

function reportDone(notKept) {
  let fields = "";
  for (const name of notKept) {
    if (fields.length > MAX_LENGTH_OF_NAMES) {
      return `${fields}N...\0D\0`;
    }
    fields += field("N", name);
  }
  return `${fields}D\0`;
}

const reportFailure = (error) => (error instanceof NoMemory ? "B\0" : field("F", `${error}`));

/**
 * `kernel` has the `inspector`, the `turns` and the `firstEnvironment`.
 * If `spareBytes` is null, the variables are only named.
 */
function save(kernel, path, spareBytes) {
  const fds = [];
  const bytesBefore = memoryUsage.rss();
  let fields = "";
  try {
    fds.push(openSync(`${path}.report`, "r+"));
    fds.push(openSync(`${path}.state`, "r+"));
    const notKept =
      spareBytes === null
        ? nameVariables()
        : writeState(kernel, new Writer(fds[1], `${path}.state`, spareBytes));
    fields = field("W", `${countWork()}`) + reportDone(notKept);
  } catch (error) {
    fields = reportFailure(error);
  }
  // A turn that waits pays for this only if the garbage could get in its way.
  const leftBytes = existsSync(`${path}.state`) ? MAX_GARBAGE_BYTES : spareBytes / 4;
  if (memoryUsage.rss() - bytesBefore > leftBytes) {
    collectGarbage();
  }
  if (fds.length > 0) {
    writeSync(fds[0], `${fields}\0`);
  }
  for (const fd of fds) {
    closeSync(fd);
  }
}

function nameVariables() {
  const isSet = ({ name, value }) => name !== "result" || value !== undefined;
  return scope
    .listVariables()
    .filter(isSet)
    .map(({ name }) => name);
}

/** V8 does not know the container's limit, so it might keep this garbage until that is met. */
function collectGarbage() {
  const { setFlagsFromString } = require("node:v8");
  setFlagsFromString("--expose-gc");
  const gc = require("node:vm").runInNewContext("gc");
  setFlagsFromString("--no-expose-gc");
  gc({ type: "major", execution: "sync", flavor: "last-resort" });
}

/** Returns the names that are not kept. */
function writeState(kernel, writer) {
  writer.check(0);
  const saver = new Saver(writer);
  const write = (value) => {
    const item = saver.encode(value);
    saver.drain();
    return item;
  };
  writer.line(['"settings"', write(readSettings(kernel))]);
  const variables = scope.listVariables().map((each) => ({ ...each, item: write(each.value) }));
  const lost = saver.losses.spread(saver.ids.size + 1);
  const notKept = [];
  for (const { name, value, item, isAccessor, isConstant, enumerable } of variables) {
    if (isAccessor || lost.has(saver.ids.get(value))) {
      notKept.push(name);
    } else {
      writer.line(['"variable"', write(name), item, isConstant, enumerable]);
    }
  }
  writer.line(['"end"']);
  writer.flush();
  return notKept;
}

function readSettings({ inspector, turns, firstEnvironment }) {
  const names = new Set([...Object.keys(firstEnvironment), ...Object.keys(process.env)]);
  const environment = [...names]
    .filter((name) => process.env[name] !== firstEnvironment[name])
    .map((name) => [name, process.env[name]]);
  // TypeScript's would need their source maps.
  const sources = [...turns.values()]
    .filter((turn) => !turn.isTypeScript)
    .map(({ path, source }) => ({ path, source }));
  // As copies, since some are frozen and shared.
  const meanings = [...inspector.scope.names].map(([name, each]) => [name, [...each]]);
  return { environment, folder: workingFolder(), start: { ...scope.start }, sources, meanings };
}

function workingFolder() {
  try {
    return process.cwd();
  } catch {
    return "";
  }
}

async function load(kernel, options) {
  if (options.has("typescript")) {
    supportTypeScript({ source: "" });
  }
  let fields;
  const bytesBefore = memoryUsage.rss();
  // As a writer too at first, or it would wait for one, and init may have written all and gone.
  const writerFd = openSync(`${FOLDER}load`, "r+");
  const fd = openSync(`${FOLDER}load`, "r");
  closeSync(writerFd);
  try {
    const loader = new Loader(scope, options.has("no-own-modules"));
    fields = reportDone(await readState(kernel, loader, new Reader(fd)));
  } catch (error) {
    fields = reportFailure(error);
  }
  closeSync(fd);
  if (memoryUsage.rss() - bytesBefore > 4 * MAX_GARBAGE_BYTES) {
    collectGarbage();
  }
  writeFileSync(`${FOLDER}facts.json`, fields);
}

/** Returns the names that do not load. */
async function readState(kernel, loader, reader) {
  const notKept = [];
  let lost;
  for (;;) {
    const [kind, ...parts] = await loader.readObjects(reader);
    if (kind === "settings") {
      notKept.push(...applySettings(kernel, loader.decode(parts[0])));
    } else if (kind === "variable") {
      lost ??= loader.losses.spread(loader.lastId + 1);
      const [name, item, isConstant, enumerable] = parts;
      if (Array.isArray(item) && lost.has(item[0])) {
        notKept.push(loader.decode(name));
      } else {
        const value = loader.decode(item);
        scope.bind({ name: loader.decode(name), value, isConstant, enumerable });
      }
    } else if (kind === "end") {
      return notKept;
    } else {
      throw new Error("a line is of no known kind");
    }
  }
}

function applySettings({ inspector, turns }, { environment, folder, start, sources, meanings }) {
  Object.assign(scope.start, start);
  setVariables(environment);
  turns.clear();
  for (const turn of sources) {
    turns.set(turn.path, turn);
  }
  inspector.scope.names = new Map(meanings);
  try {
    process.chdir(folder);
    return [];
  } catch {
    return ["process.cwd()"];
  }
}

module.exports = { load, save };
