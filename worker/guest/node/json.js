// JSON in and out, digit for digit, for values of any type and size.

const { inspect, types } = require("node:util");

// Taken now, since the program may replace them.
const { parse, stringify } = JSON;

// No broker carries more, so encoding stops there.
const MAX_LENGTH = 16 * 2 ** 20;
const MAX_ITEMS = 2 ** 20;
const MAX_DEPTH = 890;
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** Parses JSON that the worker has validated. An integer that no Number holds is a BigInt. */
function parseJson(text) {
  if (!/\d{16}/.test(text)) {
    return parse(text);
  }
  const tag = `bigint ${Math.random()} `;
  const tagged = text.replace(STRING_OR_NUMBER, (token) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${tag}${token}"` : token,
  );
  return parse(tagged, (_, value) =>
    typeof value === "string" && value.startsWith(tag) ? BigInt(value.slice(tag.length)) : value,
  );
}

function textOf(value) {
  if (typeof value === "string") {
    return value;
  }
  const options = { customInspect: false, maxStringLength: null };
  return types.isNativeError(value) ? String(value) : inspect(value, options);
}

class TooLarge extends Error {}

/** The value's JSON, or null if that is too large to return. */
function toJson(value) {
  try {
    return new Encoder().encode(value);
  } catch (error) {
    return error instanceof TooLarge ? null : quote(textOf(value));
  }
}

// The trip through UTF-8 turns lone surrogates into U+FFFD.
function quote(text) {
  return stringify(/[\ud800-\udfff]/.test(text) ? Buffer.from(text).toString() : text);
}

function scalarJson(value) {
  if (typeof value === "bigint") {
    return String(value);
  }
  if (value === null || ["undefined", "number", "boolean"].includes(typeof value)) {
    return stringify(value ?? null);
  }
  return quote(textOf(value));
}

// What JSON.stringify would reduce to `{}`, such as a Map or an Error, is better as text.
function hasMembers(value) {
  const tag = Object.prototype.toString.call(value);
  return tag === "[object Object]" || tag === "[object Array]" || types.isTypedArray(value);
}

function isList(value) {
  return Array.isArray(value) || types.isTypedArray(value);
}

class Encoder {
  ancestors = new Set();
  length = 0;

  encode(original) {
    if ((typeof original === "string" || isList(original)) && original.length > MAX_LENGTH) {
      throw new TooLarge();
    }
    const value = typeof original?.toJSON === "function" ? original.toJSON() : original;
    if (typeof value !== "object" || !hasMembers(value)) {
      return this.count(scalarJson(value));
    }
    if (this.ancestors.has(value) || this.ancestors.size >= MAX_DEPTH) {
      return this.count('"..."');
    }
    this.count("[]");
    this.ancestors.add(value);
    const json = isList(value) ? this.encodeArray(value) : this.encodeObject(value);
    this.ancestors.delete(value);
    return json;
  }

  encodeArray(items) {
    if (items.length > MAX_ITEMS) {
      throw new TooLarge();
    }
    return `[${Array.from(items, (item) => this.encode(item)).join(",")}]`;
  }

  encodeObject(object) {
    const members = Object.entries(object)
      .filter(([, member]) => member !== undefined)
      .map(([name, member]) => `${this.count(quote(name))}:${this.encode(member)}`);
    return `{${members.join(",")}}`;
  }

  count(json) {
    this.length += json.length;
    if (this.length > MAX_LENGTH) {
      throw new TooLarge();
    }
    return json;
  }
}

module.exports = { parseJson, textOf, toJson };
