// Makes a saved state's objects again. One that fails costs only those that hold it.

const { types } = require("node:util");
const { makeFunction } = require("./state-functions.js");
const { Losses } = require("./state-losses.js");
const { fetchOrigin } = require("./state-modules.js");
const { makeObject } = require("./state-objects.js");

const PRIMITIVES = { number: Number, bigint: BigInt, undefined: () => undefined };

class Loader {
  // By id.
  values = new Map();
  losses = new Losses();
  holder = 0;
  lastId = 0;

  constructor(scope, refusesOwnModules) {
    this.scope = scope;
    this.refusesOwnModules = refusesOwnModules;
  }

  decode = (item) => {
    if (!Array.isArray(item)) {
      return item;
    }
    if (item.length === 2) {
      return PRIMITIVES[item[0]](item[1]);
    }
    if (!this.values.has(item[0])) {
      throw new Error("it holds something that is lost");
    }
    this.losses.link(item[0], this.holder);
    return this.values.get(item[0]);
  };

  /** Returns the first line that is about no object. */
  async readObjects(reader) {
    for (;;) {
      const line = reader.line();
      const [kind, id, how, ...parts] = line;
      if (kind !== "make" && kind !== "fill" && kind !== "bytes") {
        this.holder = 0;
        return line;
      }
      this.holder = id;
      this.lastId = Math.max(this.lastId, id);
      if (kind === "bytes") {
        this.values.set(id, reader.bytes(how));
        continue;
      }
      try {
        if (kind === "fill") {
          this.fill(id, how, parts[0]);
        } else if (how === "origin") {
          this.values.set(id, (await fetchOrigin(parts, this.scope, this.refusesOwnModules)).value);
        } else {
          this.values.set(id, this.make(how, parts.map(this.decode)));
        }
      } catch {
        this.losses.lost.add(id);
      }
    }
  }

  make(type, parts) {
    const [first, second, third] = parts;
    switch (type) {
      case "string":
        return "";
      case "symbol":
        return first ? Symbol[first] : second === undefined ? Symbol(third) : Symbol.for(second);
      case "function":
        return makeFunction(JSON.parse(first), second, this.scope);
      case "prototype":
        return first.prototype;
      default:
        return makeObject(type, ...parts);
    }
  }

  fill(id, how, items) {
    const target = this.decode([id]);
    if (how === "text") {
      this.values.set(id, target + items);
      return;
    }
    for (const item of items) {
      FILLERS[how](target, how in WITH_LISTS ? item.map(this.decode) : this.decode(item));
    }
  }
}

const WITH_LISTS = { entries: true, properties: true, methods: true };
const FILLERS = {
  elements: (array, value) => Array.prototype.push.call(array, value),
  entries: (target, [key, value]) =>
    types.isMap(target)
      ? Map.prototype.set.call(target, key, value)
      : Set.prototype.add.call(target, key),
  properties: defineProperty,
  methods: (owner, item) => defineProperty(owner.prototype, item),
  heritage: (owner, parent) => Object.setPrototypeOf(owner.prototype, parent),
  lock: (target) => Object.preventExtensions(target),
};

function defineProperty(target, item) {
  const [key, value, flags = 0, set] = item;
  const content = item.length === 4 ? { get: value, set } : { value, writable: !(flags & 4) };
  const descriptor = { ...content, enumerable: !(flags & 1), configurable: !(flags & 2) };
  Object.defineProperty(target, key, descriptor);
}

module.exports = { Loader };
