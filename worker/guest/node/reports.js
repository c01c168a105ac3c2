// The job's input, and what it leaves for init: its `result` and an uncaught exception.

// Taken now, since the program may replace them.
const { closeSync, ftruncateSync, openSync, readFileSync, writeFileSync } = require("node:fs");
const { parseJson, textOf, toJson } = require("./json.js");

const FOLDER = "/run/sandq/";
// So many characters fit in a report, however they are escaped.
const SAFE_LENGTH = 2 * 2 ** 20;
const MESSAGE_BYTES = 16 * 2 ** 20 - 4096;
// The length of a sparse file that stands for a report too large to return.
const OVERSIZE = 2 ** 30;
// A turn lies in its interpreter's folder, which can be any.
const OWN_PLACE =
  /^(?: +at .*?|file:\/\/)?(\/(?:(?:sandbox|home)\/|(?=[^:\n]*turn-\d))[^:\n]+):(\d+)/gm;

function defineInput(isPresent) {
  const value = isPresent ? parseJson(readFileSync(`${FOLDER}input.json`, "utf8")) : null;
  Object.defineProperty(globalThis, "INPUT_DATA", { value, writable: true, configurable: true });
}

function reportAtExit(program) {
  process.on("uncaughtExceptionMonitor", (error) => {
    const isHandled =
      process.listenerCount("uncaughtException") > 0 ||
      process.hasUncaughtExceptionCaptureCallback();
    if (!isHandled) {
      report("exception.json", () => describe(error, program));
    }
  });
  process.on("exit", () => report("result.json", program.readResult));
}

/** Writes a report, unless there is no value or the program has written its own. Never fails. */
function report(name, readValue) {
  try {
    const value = readValue();
    if (value !== undefined) {
      const json = toJson(value);
      const fd = openSync(FOLDER + name, "wx");
      writeOrMarkOversize(fd, json);
      closeSync(fd);
    }
  } catch {
    // No `result` was declared, or the file is there already.
  }
}

function writeOrMarkOversize(fd, json) {
  try {
    if (json !== null) {
      return writeFileSync(fd, json);
    }
  } catch {
    // The folder is full.
  }
  ftruncateSync(fd, OVERSIZE);
}

function describe(error, program) {
  if (typeof error?.stack !== "string") {
    return { type: typeof error, message: fit(textOf(error)), line: null };
  }
  // A class that extends Error and sets no name still prints under its own.
  const type = error.name === "Error" ? error.constructor.name || "Error" : textOf(error.name);
  const line = innermostLine(error.stack, program) ?? moduleSyntaxErrorLine(error, program);
  return { type, message: fit(textOf(error.message)), line };
}

// The worker cuts a message to output_bytes, after masking. This only keeps it sendable.
function fit(message) {
  const json = message.length <= SAFE_LENGTH ? "" : toJson(message);
  const fits = json !== null && Buffer.byteLength(json) < MESSAGE_BYTES;
  return fits ? message : `${message.slice(0, SAFE_LENGTH)}...`;
}

// A syntax error's stack begins with its place, and any other's frames name theirs.
function innermostLine(stack, program) {
  const places = [...stack.matchAll(OWN_PLACE)];
  const place =
    places.find(([, path]) => path === program.path) ??
    places.find(([, path]) => !path.includes("/node_modules/"));
  return place ? Number(place[2]) : null;
}

// Node prints where a module's syntax is wrong, but keeps that from the error object.
function moduleSyntaxErrorLine(error, program) {
  if (error.name !== "SyntaxError" || program.isCompiled) {
    return null;
  }
  const { spawnSync } = require("node:child_process");
  const flags = ["--input-type=module", "--check"];
  const { stderr } = spawnSync(process.execPath, flags, { input: program.source });
  return Number(/^\[stdin\]:(\d+)/.exec(stderr)?.[1]) || null;
}

module.exports = { defineInput, describe, report, reportAtExit };
