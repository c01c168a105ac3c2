// Walks a session's objects, and runs none of their code. v8.serialize would run getters and drop
// classes, and can neither stream nor stop. state.js has the format.

const { types } = require("node:util");
const { recipeOf, sourceOf } = require("./state-functions.js");
const { Losses } = require("./state-losses.js");
const { findOrigins, isObject, originOfNamespace } = require("./state-modules.js");
const objects = require("./state-objects.js");
const { PIECE } = require("./state-pipes.js");

const { stringify } = JSON;
const { getOwnPropertyDescriptor, getPrototypeOf, ownKeys } = Reflect;

const ITEMS_PER_LINE = 1024;
const WORK_BETWEEN_CHECKS = 1024;
// A table that grows takes its new size at once.
const RESERVE_PER_OBJECT = 80;
const BYTES_PER_LISTED_INDEX = 64;

class Saver {
  ids = new Map();
  // Pairs of an object, or a function that fills one, and its id.
  pending = [];
  losses = new Losses();
  work = 0;
  // The id of the object whose parts are being written. 0 is the session itself.
  holder = 0;

  constructor(writer) {
    this.writer = writer;
    this.origins = findOrigins(() => this.pause());
  }

  pause(extraBytes = 0) {
    this.writer.check(extraBytes + this.ids.size * RESERVE_PER_OBJECT);
  }

  line(...parts) {
    this.writer.line(parts);
  }

  encode(value) {
    if (++this.work % WORK_BETWEEN_CHECKS === 0) {
      this.pause();
    }
    const type = typeof value;
    if (type === "number") {
      const isPlain = Number.isFinite(value) && !Object.is(value, -0);
      return isPlain ? `${value}` : `["number","${value === 0 ? "-0" : value}"]`;
    }
    if (value === null || type === "boolean" || (type === "string" && value.length < PIECE)) {
      return stringify(value);
    }
    if (type === "undefined" || type === "bigint") {
      return `["${type}","${value}"]`;
    }
    const id = this.ids.get(value) ?? this.add(value);
    this.losses.link(id, this.holder);
    return `[${id}]`;
  }

  add(value) {
    const id = this.ids.size + 1;
    const { holder } = this;
    this.ids.set(value, id);
    this.holder = id;
    if (!this.make(value, id)) {
      this.losses.lost.add(id);
    }
    this.holder = holder;
    return id;
  }

  emit(id, type, ...parts) {
    this.line('"make"', id, `"${type}"`, ...parts.map((part) => this.encode(part)));
    return true;
  }

  /** Returns whether it can be kept. */
  make(value, id) {
    if (!isObject(value)) {
      return typeof value === "string" ? this.makeString(value, id) : this.makeSymbol(value, id);
    }
    const isFunction = typeof value === "function" && !types.isProxy(value);
    const recipe = isFunction && recipeOf(value, () => this.pause());
    if (recipe) {
      return this.makeFunction(value, id, recipe);
    }
    const origin = this.origins.get(value) ?? originOfNamespace(value, this.origins);
    if (origin) {
      return this.emit(id, "origin", ...origin);
    }
    if (objects.isOpaque(value)) {
      return false;
    }
    const owner = objects.ownerOf(value);
    return owner ? this.emit(id, "prototype", owner) : this.makeObject(value, id);
  }

  makeString(text, id) {
    this.pause(2 * text.length); // One that was joined from parts is now copied.
    this.emit(id, "string");
    for (let at = 0; at < text.length; at += PIECE) {
      this.line('"fill"', id, '"text"', stringify(text.slice(at, at + PIECE)));
    }
    return true;
  }

  makeSymbol(symbol, id) {
    const name = Object.getOwnPropertyNames(Symbol).find((each) => Symbol[each] === symbol);
    return this.emit(id, "symbol", name, Symbol.keyFor(symbol), symbol.description);
  }

  makeFunction(value, id, recipe) {
    const parent = recipe.isClass ? getPrototypeOf(value) : undefined;
    this.emit(id, "function", stringify(recipe), parent === Function.prototype ? null : parent);
    this.pending.push(() => this.fillFunction(value, id, recipe), id);
    return true;
  }

  fillFunction(value, id, recipe) {
    // A class's own methods come back with it, and so does a prototype's `constructor`.
    const isOwn = (member) =>
      member === undefined ||
      member === value ||
      (recipe.isClass && objects.isFunction(member) && recipe.text.includes(sourceOf(member)));
    const isAdded = ({ value: member, get, set }) =>
      (get ?? set ?? member) === undefined || ![member, get, set].every(isOwn);
    const prototype = getOwnPropertyDescriptor(value, "prototype")?.value;
    const hasOwnPrototype = isObject(prototype) && objects.ownerOf(prototype) === value;
    const implied = ["arguments", "caller", "length"];
    if (hasOwnPrototype || types.isGeneratorFunction(value)) {
      implied.push("prototype");
    }
    const isWanted = recipe.isClass ? isAdded : undefined;
    const own = this.properties(value, (key) => !implied.includes(key), isWanted);
    this.fillItems(id, "properties", own);
    if (hasOwnPrototype) {
      this.fillItems(id, "heritage", [this.encode(getPrototypeOf(prototype))]);
      const added = this.properties(prototype, () => true, isAdded);
      this.fillItems(id, "methods", added);
    }
  }

  makeObject(value, id) {
    const prototype = getPrototypeOf(value);
    if (types.isArrayBuffer(value)) {
      return prototype === ArrayBuffer.prototype && !value.resizable && this.makeBytes(value, id);
    }
    const [type, ...parts] = objects.describe(value);
    if (!objects.canRebuild(type, prototype, (owner) => recipeOf(owner, () => this.pause()))) {
      return false;
    }
    if (!type.startsWith("URL")) {
      this.pending.push(value, id);
    }
    return this.emit(id, type, prototype, ...parts);
  }

  makeBytes(buffer, id) {
    this.line('"bytes"', id, buffer.byteLength);
    this.writer.flush();
    this.writer.write(buffer.byteLength > 0 ? new Uint8Array(buffer) : []);
    return true;
  }

  fillItems(id, how, items) {
    let parts = [];
    let bytes = 0;
    const send = () => {
      this.line('"fill"', id, `"${how}"`, `[${parts.join(",")}]`);
      [parts, bytes] = [[], 0];
    };
    for (const item of items) {
      parts.push(item);
      bytes += item.length;
      if (parts.length === ITEMS_PER_LINE || bytes > PIECE) {
        send();
      }
    }
    if (parts.length > 0) {
      send();
    }
  }

  *properties(value, hasWantedKey, isWanted = () => true) {
    for (const key of ownKeys(value)) {
      const descriptor = hasWantedKey(key) && getOwnPropertyDescriptor(value, key);
      if (descriptor && isWanted(descriptor)) {
        yield this.property(this.encode(key), descriptor);
      }
    }
  }

  property(key, { value, get, set, writable, enumerable, configurable }) {
    const flags = (enumerable ? 0 : 1) | (configurable ? 0 : 2) | (writable === false ? 4 : 0);
    const parts = writable === undefined ? [get, flags, set] : flags ? [value, flags] : [value];
    return `[${key},${parts.map((part) => this.encode(part)).join(",")}]`;
  }

  *entries(iterator) {
    for (const [key, value] of iterator) {
      yield `[${this.encode(key)},${this.encode(value)}]`;
    }
  }

  /** Up to the first that is missing or unusual. */
  *elements(array, done) {
    for (; done.count < array.length; done.count++) {
      const each = getOwnPropertyDescriptor(array, done.count);
      if (!each?.writable || !each.enumerable || !each.configurable) {
        return;
      }
      yield this.encode(each.value);
    }
  }

  fill(value, id) {
    if (types.isMap(value)) {
      this.fillItems(id, "entries", this.entries(Map.prototype.entries.call(value)));
    } else if (types.isSet(value)) {
      this.fillItems(id, "entries", this.entries(Set.prototype.entries.call(value)));
    }
    const done = { count: 0 };
    if (Array.isArray(value)) {
      this.fillItems(id, "elements", this.elements(value, done));
    }
    const isSequence = types.isTypedArray(value) || types.isStringObject(value);
    const length = isSequence || Array.isArray(value) ? objects.lengthOf(value) : 0;
    const written = isSequence ? length : done.count;
    if (written < length || objects.mayHaveNamedProperties(value, length)) {
      this.fillProperties(value, id, written, length);
    }
    if (!Object.isExtensible(value)) {
      this.fillItems(id, "lock", ["0"]);
    }
  }

  /** Of the `length` indexes, the first `written` are left out. */
  fillProperties(value, id, written, length) {
    if (length > ITEMS_PER_LINE) {
      this.pause(Math.min(length, 2 ** 20 + written) * BYTES_PER_LISTED_INDEX);
    }
    const isWhole = written > 0 && written === length;
    const implied = types.isNativeError(value) ? "stack" : isWhole && "length";
    const isWanted = (key) =>
      typeof key !== "string" || (key !== implied && !(`${key >>> 0}` === key && key < written));
    this.fillItems(id, "properties", this.properties(value, isWanted));
  }

  /** Writes all that the values so far lead to. */
  drain() {
    while (this.pending.length > 0) {
      this.holder = this.pending.pop();
      const value = this.pending.pop();
      if (typeof value === "function") {
        value();
      } else {
        this.fill(value, this.holder);
      }
    }
    this.holder = 0;
  }
}

module.exports = { Saver };
