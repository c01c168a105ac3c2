// Reads init's request from the control socket. This process is a spare: it waits for one job.

const fs = require("node:fs");

// A session's `home` takes the place of /sandbox.
const WORK_FOLDER = process.env.SANDQ_WORK_FOLDER ?? "/sandbox";
const CONTROL_FD = 3;
const PACKAGE_COMMANDS = "/node_modules/.bin";
const LENGTH_SIZE = 4;
// Carries the job's options into a second process.
const HANDED_OVER = "SANDQ_COLD_OPTIONS";

/** Says that we are ready, and waits for the job: its argv, env and options. Inspections come first. */
function receiveRequest() {
  const options = process.env[HANDED_OVER];
  if (options !== undefined) {
    delete process.env[HANDED_OVER];
    const argv = process.argv.slice(1);
    return { argv, env: {}, options: new Map(JSON.parse(options)), isCold: true };
  }
  fs.writeSync(CONTROL_FD, "R");
  for (;;) {
    const request = parseRequest(readExactly(readExactly(LENGTH_SIZE).readUInt32LE()).toString());
    if (!request.options.has("inspect")) {
      // Before any of the job's code could write to it.
      fs.closeSync(CONTROL_FD);
      return request;
    }
    answer(Buffer.from(require("./inspection.js").inspectProgram(request)));
  }
}

function answer(body) {
  const length = Buffer.alloc(LENGTH_SIZE);
  length.writeUInt32LE(body.length);
  fs.writeFileSync(CONTROL_FD, Buffer.concat([length, body]));
}

function readExactly(size) {
  const buffer = Buffer.alloc(size);
  for (let filled = 0; filled < size; ) {
    const count = fs.readSync(CONTROL_FD, buffer, filled, size - filled);
    if (count === 0) {
      process.exit(0);
    }
    filled += count;
  }
  return buffer;
}

function parseRequest(body) {
  const request = { argv: [], env: {}, options: new Map(), isCold: false };
  // The one option that repeats.
  request.options.companions = [];
  for (const field of body.split("\0")) {
    const text = field.slice(1);
    if (field[0] === "A") {
      request.argv.push(text);
    } else if (field[0] === "E") {
      const [name, value] = splitPair(text);
      request.env[name] = value;
    } else if (field.startsWith("Ocompanion=")) {
      request.options.companions.push(splitPair(text)[1]);
    } else if (field[0] === "O") {
      request.options.set(...splitPair(text));
    }
  }
  return request;
}

function splitPair(text) {
  const at = text.indexOf("=");
  return at < 0 ? [text, ""] : [text.slice(0, at), text.slice(at + 1)];
}

/** Takes pairs of a name and a value, which is undefined to unset it. Returns those that undo that. */
function setVariables(pairs) {
  const before = pairs.map(([name]) => [name, process.env[name]]);
  for (const [name, value] of pairs) {
    if (value === undefined) {
      delete process.env[name];
    } else {
      process.env[name] = value;
    }
  }
  return before;
}

/** A session calls it for every turn. */
function addPackageCommands() {
  if (!process.env.PATH?.split(":").includes(PACKAGE_COMMANDS)) {
    process.env.PATH = `${PACKAGE_COMMANDS}:${process.env.PATH}`;
  }
}

/** Node looked for a package.json before the job's files came, and remembers finding none. */
function needsNewProcess(request) {
  if (request.isCold || request.options.has("runner") || !fs.existsSync("package.json")) {
    return false;
  }
  try {
    const { type, imports, exports } = JSON.parse(fs.readFileSync("package.json", "utf8"));
    return Boolean(type || imports || exports);
  } catch {
    return true;
  }
}

/** Runs the job in a child and ends as that does: Node has no exec. */
function runInNewProcess(request) {
  const { spawnSync } = require("node:child_process");
  if (request.options.has("live")) {
    leaveSignalsToProgram();
  }
  const { status, signal } = spawnSync(process.execPath, [...process.execArgv, ...request.argv], {
    env: { ...process.env, [HANDED_OVER]: JSON.stringify([...request.options]) },
    stdio: "inherit",
  });
  if (signal) {
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
  process.exit(status ?? 1);
}

// A sender's signal reaches both processes, and this one must outlive a program that handles it.
function leaveSignalsToProgram() {
  for (const name of Object.keys(require("node:os").constants.signals)) {
    if (name !== "SIGKILL" && name !== "SIGSTOP") {
      process.on(name, () => undefined);
    }
  }
}

module.exports = {
  WORK_FOLDER,
  addPackageCommands,
  parseRequest,
  receiveRequest,
  needsNewProcess,
  runInNewProcess,
  setVariables,
  splitPair,
};
