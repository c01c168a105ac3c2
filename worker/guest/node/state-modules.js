// Keeps what comes from Node or from a module as the way to get it again.

const { Buffer } = require("node:buffer");
const Module = require("node:module");
const { types } = require("node:util");
const { WORK_FOLDER } = require("./request.js");
const { sourceOf } = require("./state-functions.js");

// As compilers write for a module's exports. Any other getter might change something.
const PLAIN_GETTER =
  /^(?:\(\) ?=> ?[\w$.]+|(?:function ?\w*|get)\(\) ?\{\s*return [\w$.]+;?\s*\})$/;
const DATA_PROTOTYPES = [Object, Array, Map, Set, Date].map((kind) => kind.prototype);
// Not all of them, since Node loads many when they are first looked at.
const GLOBALS = `globalThis Object Function Array Number Boolean String Symbol BigInt Date RegExp
  Promise Proxy Reflect JSON Math Intl Map Set WeakMap WeakSet ArrayBuffer DataView Int8Array
  Uint8Array Uint8ClampedArray Int16Array Uint16Array Int32Array Uint32Array Float16Array
  Float32Array Float64Array BigInt64Array BigUint64Array Error AggregateError EvalError RangeError
  ReferenceError SyntaxError TypeError URIError parseInt parseFloat isNaN isFinite console fetch
  structuredClone setTimeout setInterval setImmediate URL URLSearchParams`.split(/\s+/);

// What `import` has given to turns, by specifier.
const imported = new Map();

function noteImport(specifier, namespace) {
  if (types.isModuleNamespaceObject(namespace) && !specifier.endsWith(".json")) {
    imported.set(specifier, namespace);
  }
}

const isObject = (value) => Object(value) === value;

/** A module's data is saved as it is now, since a turn may have changed it. */
function isData(value) {
  return (
    typeof value !== "function" &&
    !types.isProxy(value) &&
    (Array.isArray(value) ||
      ArrayBuffer.isView(value) ||
      (DATA_PROTOTYPES.includes(Object.getPrototypeOf(value)) &&
        !Object.values(Object.getOwnPropertyDescriptors(value)).some(
          (each) => each.get || typeof each.value === "function",
        )))
  );
}

function* membersOf(holder) {
  if (types.isProxy(holder) || Array.isArray(holder) || ArrayBuffer.isView(holder)) {
    return;
  }
  for (const key of Object.getOwnPropertyNames(holder)) {
    try {
      const { value, get } = Object.getOwnPropertyDescriptor(holder, key);
      const isPlain = get && PLAIN_GETTER.test(sourceOf(get));
      yield [key, isPlain ? get.call(holder) : value];
    } catch {
      // An export that is not set yet.
    }
  }
}

/** Each is [how, name, exports, whether it is Node's own]. */
function* sources() {
  for (const name of GLOBALS) {
    yield ["global", name, Object.getOwnPropertyDescriptor(globalThis, name)?.value, true];
  }
  yield ["global", "process", process, true];
  yield ["global", "Buffer", Buffer, true];
  const loaded = new Set(process.moduleLoadList);
  for (const name of Module.builtinModules.map((each) => each.replace(/^node:/, ""))) {
    if (loaded.has(`NativeModule ${name}`)) {
      yield ["require", `node:${name}`, require(`node:${name}`), true];
    }
  }
  for (const [specifier, namespace] of imported) {
    yield ["import", specifier, namespace, Module.isBuiltin(specifier)];
  }
  for (const [path, module] of Object.entries(Module._cache)) {
    if (!path.startsWith(__dirname) && !path.endsWith(".json")) {
      yield ["require", path, module.exports, false];
    }
  }
}

/** Maps each such object to [how, name, ...keys]. */
function findOrigins(pause) {
  const origins = new Map();
  const add = (value, origin, isNodes) => {
    const isNew = isObject(value) && !origins.has(value) && (isNodes || !isData(value));
    if (isNew) {
      origins.set(value, origin);
    }
    return isNew;
  };
  const all = [...sources()].filter(([how, name, value, isNodes]) => {
    return add(value, [how, name], isNodes || types.isModuleNamespaceObject(value));
  });
  // The members of globalThis are the session's variables.
  for (const [how, name, exports, isNodes] of all.filter((each) => each[2] !== globalThis)) {
    pause();
    for (const [key, member] of membersOf(exports)) {
      add(member, [how, name, key], isNodes || key === "prototype");
    }
  }
  return origins;
}

/** For what import() has given, if that is a CommonJS module or one of Node's. */
function originOfNamespace(value, origins) {
  try {
    const origin = types.isModuleNamespaceObject(value) && origins.get(value.default);
    return origin?.length === 2 && origin[0] === "require" ? ["import", origin[1]] : undefined;
  } catch {
    return undefined; // It has not finished loading.
  }
}

/** `scope` is as for makeFunction. */
async function fetchOrigin([how, name, ...keys], scope, refusesOwnModules) {
  const { module } = scope.moduleFor(scope.turnPath(0));
  const { resolve } = Module.createRequire(module.filename);
  if (refusesOwnModules && how !== "global" && resolve(name).startsWith(`${WORK_FOLDER}/`)) {
    throw new Error("the policy refuses the session's files");
  }
  let value;
  if (how === "import") {
    value = await module._compile("return name => import(name)", module.filename)(name);
    imported.set(name, value);
  } else {
    value = how === "require" ? module.require(name) : globalThis[name];
  }
  value = keys.reduce((holder, key) => holder[key], value);
  if (!isObject(value)) {
    throw new TypeError("its module no longer has it");
  }
  // In a box, or one that has a `then` would be awaited.
  return { value };
}

module.exports = { fetchOrigin, findOrigins, isObject, noteImport, originOfNamespace };
