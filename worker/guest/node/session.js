// A session's interpreter: runs the turns that init announces on descriptor 3.

// Taken now, since a turn may replace them.
const { Buffer } = require("node:buffer");
const { closeSync, createReadStream, openSync, readFileSync } = require("node:fs");
const { writeFileSync, writeSync } = require("node:fs");
const { Socket } = require("node:net");
const { createInterface } = require("node:readline");
const { setImmediate } = require("node:timers");
const { inspect } = require("node:util");
const { Inspector } = require("./inspection.js");
const { parseJson } = require("./json.js");
const { describe, report } = require("./reports.js");
const { addPackageCommands, parseRequest, setVariables, splitPair } = require("./request.js");
const { halt, listenForInterrupts } = require("./session-interrupts.js");
const { allowLatePackages, declare, evaluate, result } = require("./session-scope.js");
const { transpile, turnPath } = require("./session-scope.js");
const { trackTimers } = require("./session-timers.js");
const { watchWorkers } = require("./state-work.js");
const { supportTypeScript } = require("./typescript.js");

const CONTROL_FD = 3;
const FOLDER = "/run/sandq/";
const MAX_VALUE_BYTES = 64 * 1024;
const MAX_REMEMBERED = 1000;
const INTERRUPTED = 130;
// In place of a turn's number.
const SAVE = "0";
const TURN_PLACE = /\/turn-(\d+)\.([jt]s):(\d+)/;
const KERNEL_FRAME = /^ +at .*(?:\/\.sandq\/|node:internal\/|\(node:events:).*?( \{)?$/;

// Recent turns by path, for their source lines. That keeps their source maps alive too.
const turns = new Map();
let current = null;
const actingTurn = trackTimers(() => current);
const inspector = new Inspector();
let inspected = null;
let replacedVariables = [];
const forState = { inspector, turns, firstEnvironment: { ...process.env } };

function handleRequest(line) {
  const [number, ...words] = line.trim().split(" ");
  const { options } = parseRequest(words.map((word) => `O${word}`).join("\0"));
  addPackageCommands();
  if (number === SAVE) {
    require("./state.js").save(forState, words[1], words[2] === "names" ? null : Number(words[2]));
  } else if (options.has("load")) {
    const answer = () => writeSync(CONTROL_FD, `${number} 0\n`);
    require("./state.js").load(forState, options).then(answer, answer);
  } else if (options.has("inspect")) {
    writeSync(CONTROL_FD, `${number} ${writeFacts(options) ? 0 : 1}\n`);
  } else {
    begin(number, options);
  }
}

function readCode() {
  return readFileSync(`${FOLDER}turn.code`, "utf8").replace(/^\uFEFF/, "");
}

function readVariables() {
  return readFileSync(`${FOLDER}turn.env`, "utf8").split("\0").slice(0, -1).map(splitPair);
}

function writeFacts(options) {
  try {
    inspected = readCode();
    const path = turnPath(0, options.has("typescript"));
    writeFileSync(`${FOLDER}facts.json`, inspector.inspectText(inspected, options, path));
    return true;
  } catch {
    return false;
  }
}

function begin(number, options) {
  const isTypeScript = options.has("typescript");
  const path = turnPath(number, isTypeScript);
  const turn = { number, path, isTypeScript };
  current = turn;
  replacedVariables = options.has("env") ? setVariables(readVariables()) : [];
  turns.set(path, turn);
  if (turns.size > MAX_REMEMBERED) {
    turns.delete(turns.keys().next().value);
  }
  run(turn).catch((error) => fail(turn, error));
}

async function run(turn) {
  prepare(turn);
  const { code, errorText } = turn.isTypeScript ? transpile(turn) : { code: turn.source };
  if (errorText !== undefined) {
    process.stderr.write(errorText);
    return finish(turn, "1 compile");
  }
  const value = await evaluate(turn, code);
  // Listeners get all of stdin, and a rejection that nothing handles has time to surface.
  await new Promise(setImmediate);
  if (turn.stdin?.readableFlowing && !turn.stdin.readableEnded) {
    await new Promise((resolve) => turn.stdin.once("end", resolve).once("pause", resolve));
    await new Promise(setImmediate);
  }
  if (turn === current && value !== undefined) {
    // By default it cuts a string sooner, where the worker could not find a part of a secret.
    const text = inspect(value, { maxStringLength: MAX_VALUE_BYTES });
    writeFileSync(`${FOLDER}value.txt`, shorten(text));
  }
  finish(turn, process.exitCode & 0xff);
}

function shorten(text) {
  if (Buffer.byteLength(text) <= MAX_VALUE_BYTES) {
    return text;
  }
  const head = Buffer.alloc(MAX_VALUE_BYTES - 3);
  return `${head.toString("utf8", 0, head.write(text))}...`;
}

function prepare(turn) {
  result.isSet = false;
  process.exitCode = undefined;
  turn.source = readCode();
  // Otherwise the turn that was inspected last was rejected, and has defined nothing.
  if (turn.source === inspected) {
    inspector.commit();
  }
  const input = parseJson(readFileSync(`${FOLDER}input.json`, "utf8") || "null");
  declare("INPUT_DATA", { value: input, writable: true });
  if (turn.isTypeScript) {
    supportTypeScript({ source: "" });
  }
  try {
    closeSync(0);
  } catch {
    // An earlier turn has closed it.
  }
  // Node has no dup2, but a new descriptor takes the lowest free number.
  const fd = openSync(`${FOLDER}stdin`, "r");
  const get = () => (turn.stdin ??= createReadStream(null, { fd, autoClose: false }));
  Object.defineProperty(process, "stdin", { get, configurable: true });
}

function finish(turn, outcome) {
  if (turn !== current) {
    return;
  }
  // Cleared first: the value's getters may never return, and then this is called again.
  if (result.isSet) {
    result.isSet = false;
    report("result.json", () => result.value);
  }
  turn.stdin?.pause();
  setVariables(replacedVariables);
  current = null;
  writeSync(CONTROL_FD, `${turn.number} ${outcome}\n`);
}

function abandon(turn, outcome) {
  if (turn !== null) {
    turn.isAbandoned = true;
    setImmediate(finish, turn, outcome);
  }
}

function fail(turn, thrown) {
  if (turn !== current) {
    return;
  }
  const error = thrown?.raisedAt === undefined ? thrown : asSyntaxError(turn, thrown);
  const text = formatError(error);
  const traceback = process.env.SANDQ_TRACEBACK_PRINTS === "0" ? shorten(text) : undefined;
  const program = { path: turn.path, isCompiled: true };
  report("exception.json", () => ({ ...describe(error, program), traceback }));
  if (traceback === undefined) {
    process.stderr.write(text);
  }
  finish(turn, 1);
}

// The parser's error, as V8 would have thrown it.
function asSyntaxError(turn, { message, loc }) {
  const error = new SyntaxError(message.replace(/ \(\d+:\d+\)$/, ""));
  error.stack = `${error}\n    at ${turn.path}:${loc.line}:${loc.column + 1}`;
  return error;
}

function formatError(error) {
  try {
    const text = inspect(error, { maxStringLength: null })
      .split("\n")
      .map((line) => line.replace(KERNEL_FRAME, "$1\0"))
      .join("\n")
      .replace(/\n( \{)?\0/g, "$1");
    const [, number, ending, line] = TURN_PLACE.exec(text) ?? [];
    const path = turnPath(number, ending === "ts");
    const code = turns.get(path)?.source.split("\n")[line - 1];
    return code ? `${path}:${line}\n${code}\n\n${text}\n` : `Uncaught ${text}\n`;
  } catch {
    return "Uncaught exception that cannot be shown\n";
  }
}

/** An error in a callback fails the turn, unless that is an earlier turn's. */
function onUncaught(error) {
  if (process.listenerCount("uncaughtException") > 1) {
    return;
  }
  const stack = typeof error?.stack === "string" ? error.stack : "";
  const hasOldStack = TURN_PLACE.test(stack) && !stack.includes(`${current?.path}:`);
  if (current === null || actingTurn() !== current || hasOldStack) {
    process.stderr.write(formatError(error));
  } else {
    fail(current, error);
  }
}

async function serve() {
  for (const stream of [process.stdout, process.stderr]) {
    // All of a turn's output must be in the pipe before its answer.
    stream._handle?.setBlocking(true);
  }
  allowLatePackages();
  process.on("uncaughtException", onUncaught);
  process.exit = (code = process.exitCode) => {
    abandon(actingTurn(), code & 0xff);
    halt();
  };
  await listenForInterrupts(() => abandon(current, INTERRUPTED));
  createInterface({ input: new Socket({ fd: CONTROL_FD }) })
    // Deferred, so that a late SIGINT for the last turn is handled before this one begins.
    .on("line", (line) => setImmediate(handleRequest, line))
    .on("close", () => process.reallyExit(0));
  watchWorkers();
  writeSync(CONTROL_FD, "R");
}

serve();
