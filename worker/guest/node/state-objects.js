// Tells what kind of object something is, with none of its getters or traps, and makes one again.

const { Buffer } = require("node:buffer");
const { URL, URLSearchParams } = require("node:url");
const { inspect, types } = require("node:util");
const { sourceOf } = require("./state-functions.js");

const { getOwnPropertyDescriptor, getPrototypeOf } = Reflect;

// Listing an array's keys makes a string of each index.
const MAX_LISTED_LENGTH = 100;
const WITHOUT_ITEMS = { maxArrayLength: 0, depth: 0, customInspect: false, breakLength: Infinity };
const TYPED_ARRAY = getPrototypeOf(Uint8Array.prototype);
const KNOWN_PROTOTYPES = new Set([Object, Array, Buffer].map((each) => each.prototype));
const BOXES = { Number, String, Boolean, BigInt, Symbol };
const OPAQUE = [
  ...["Proxy", "Promise", "WeakMap", "WeakSet", "GeneratorObject", "MapIterator", "SetIterator"],
  ...["ModuleNamespaceObject", "SharedArrayBuffer", "External", "ArgumentsObject"],
].map((name) => types[`is${name}`]);

/** By the built-in getter, whatever the object's class has put in its place. */
const read = (prototype, key, value) => getOwnPropertyDescriptor(prototype, key).get.call(value);
const ownValue = (object, key) => getOwnPropertyDescriptor(object, key)?.value;
const isFunction = (value) => typeof value === "function" && !types.isProxy(value);
const isOpaque = (value) => typeof value === "function" || OPAQUE.some((is) => is(value));

/** The function whose `prototype` it is, if any. */
function ownerOf(prototype) {
  const owner = types.isProxy(prototype) ? undefined : ownValue(prototype, "constructor");
  return isFunction(owner) && ownValue(owner, "prototype") === prototype ? owner : undefined;
}

/** Its type, and what makeObject needs. */
function describe(value) {
  const prototype = getPrototypeOf(value);
  if (Array.isArray(value)) {
    return ["Array"];
  }
  if (types.isMap(value) || types.isSet(value)) {
    return [types.isMap(value) ? "Map" : "Set"];
  }
  if (types.isDate(value)) {
    return ["Date", Date.prototype.getTime.call(value)];
  }
  if (types.isRegExp(value)) {
    const copy = RegExp.prototype.compile.call(/^/, value);
    return ["RegExp", copy.source, copy.flags];
  }
  if (ArrayBuffer.isView(value)) {
    return describeView(value);
  }
  if (types.isNativeError(value)) {
    return ["Error", hasPlainStack(value) ? value.stack : undefined];
  }
  if (types.isBoxedPrimitive(value)) {
    const name = Object.keys(BOXES).find((each) => types[`is${each}Object`](value));
    return ["Box", BOXES[name].prototype.valueOf.call(value)];
  }
  const kind = [URL, URLSearchParams].find((each) => each.prototype === prototype);
  return kind ? [kind.name, prototype.toString.call(value)] : ["Object"];
}

function describeView(view) {
  const isTyped = types.isTypedArray(view);
  const from = isTyped ? TYPED_ARRAY : DataView.prototype;
  const keys = ["buffer", "byteOffset", isTyped ? "length" : "byteLength"];
  const name = isTyped ? read(from, Symbol.toStringTag, view) : "DataView";
  return ["View", name, ...keys.map((key) => read(from, key, view))];
}

/** It is formatted when it is first read, from the error's name and message. */
function hasPlainStack(error) {
  for (let each = error; each !== null; each = getPrototypeOf(each)) {
    const hasGetter = (key) => getOwnPropertyDescriptor(each, key)?.get;
    if (types.isProxy(each) || ["name", "message", "code"].some(hasGetter)) {
      return false;
    }
  }
  const { get, value } = getOwnPropertyDescriptor(Error, "prepareStackTrace") ?? {};
  const isNodes = isFunction(value) && ownValue(value, "name") === "ErrorPrepareStackTrace";
  return !get && (value === undefined || isNodes) && hasBuiltInStack(error);
}

function hasBuiltInStack(error) {
  const get = getOwnPropertyDescriptor(error, "stack")?.get;
  return !get || (isFunction(get) && isNative(get));
}

const isNative = (value) => /\{\s*\[native code\]\s*\}$/.test(sourceOf(value));

/** An instance of a module's class, or of one with private members, has state out of sight. */
function canRebuild(type, prototype, recipeOf) {
  for (let each = prototype; each !== null; each = getPrototypeOf(each)) {
    if (KNOWN_PROTOTYPES.has(each) || type.startsWith("URL")) {
      return true;
    }
    const owner = ownerOf(each);
    const recipe = owner && recipeOf(owner);
    if (owner && !recipe) {
      return type !== "Object" && isNative(owner);
    }
    // One with a tag and no class is such as an array's iterator.
    const isHidden = owner ? recipe.hasPrivateMembers : types.isProxy(each) || isTagged(each);
    if (isHidden) {
      return false;
    }
  }
  return true;
}

const isTagged = (prototype) => Boolean(getOwnPropertyDescriptor(prototype, Symbol.toStringTag));

function lengthOf(sequence) {
  return types.isTypedArray(sequence) ? read(TYPED_ARRAY, "length", sequence) : sequence.length;
}

/** Only `inspect` can tell without a list of the indexes. */
function mayHaveNamedProperties(value, length) {
  const owner = length > MAX_LISTED_LENGTH && ownerOf(getPrototypeOf(value) ?? {});
  const isPlain = owner && (owner === Buffer || isNative(owner));
  return !isPlain || !/\[ \.\.\. \d+ more items \]$/.test(inspect(value, WITHOUT_ITEMS));
}

const MAKERS = {
  Object: () => ({}),
  Array: () => [],
  Map: () => new Map(),
  Set: () => new Set(),
  Date: (time) => new Date(time),
  RegExp: (source, flags) => new RegExp(source, flags),
  View: (name, ...layout) => new globalThis[name](...layout),
  Error: (stack) => Object.assign(new Error(), { stack }),
  Box: (value) => Object(value),
  URL: (text) => new URL(text),
  URLSearchParams: (text) => new URLSearchParams(text),
};

function makeObject(type, prototype, ...parts) {
  return Object.setPrototypeOf(MAKERS[type](...parts), prototype);
}

module.exports = {
  canRebuild,
  describe,
  isFunction,
  isOpaque,
  lengthOf,
  makeObject,
  mayHaveNamedProperties,
  ownerOf,
};
