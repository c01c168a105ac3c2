// Keeps a function or a class as its source. That is right only if it sees nothing but globals,
// which shows in where a turn has it.

const { loadParser } = require("./parser.js");

const MAX_UNREAD_BYTES = 4 << 20;
const MAX_READ_BYTES = 16 << 20;
const MAY_HAVE_FUNCTION = /\bfunction\b|\bclass\b|=>|\)\s*\{/;
const GRAMMAR = {
  ecmaVersion: "latest",
  allowAwaitOutsideFunction: true,
  allowReturnOutsideFunction: true,
};
const sourceOf = Function.prototype.call.bind(Function.prototype.toString);

// The code of turns that no save has parsed yet.
const unread = [];
let unreadBytes = 0;
// By a function's text: how to make it again, or null if some function with that text is a closure.
const recipes = new Map();
let readBytes = 0;
// For those that a load has made.
const restored = new WeakMap();

/** `text` is as it is compiled, after session-rewrite.js. */
function noteCode(path, text, hasShadows) {
  if (MAY_HAVE_FUNCTION.test(text)) {
    unread.push({ path, text, hasShadows });
    unreadBytes += text.length;
  }
  while (unreadBytes > MAX_UNREAD_BYTES) {
    readNext();
  }
}

function readNext() {
  const code = unread.shift();
  unreadBytes -= code.text.length;
  readBytes += code.text.length;
  if (readBytes > MAX_READ_BYTES) {
    recipes.clear();
    readBytes = 0;
  }
  readCode(code, false);
}

function readCode(code, isRestored) {
  try {
    const program = loadParser().parse(code.text, GRAMMAR);
    const isStrict = program.body[0]?.directive === "use strict";
    visit({ ...code, isStrict, isRestored, line: 0, lineAt: 0 }, program, null, true);
  } catch {
    // Its functions are not kept.
  }
}

function visit(code, node, parent, isGlobal) {
  const isFunction = /^(?:Arrow)?Function(?:Expression|Declaration)$/.test(node.type);
  const isClass = /^Class(?:Expression|Declaration)$/.test(node.type);
  const isMethod = isFunction && (parent.method || /^[gs]et$/.test(parent.kind));
  if (isFunction || isClass) {
    const whole = isMethod ? parent : node;
    const text = code.text.slice(whole.start, whole.end);
    const isPlain = isGlobal && !(isMethod && (parent.computed || /\bsuper\b/.test(text)));
    const recipe = isPlain ? recipeFor(code, whole, text, isMethod) : null;
    if (recipe === null || !(recipes.has(text) || code.isRestored)) {
      recipes.set(text, recipe);
    }
  }
  const staysGlobal = isGlobal && !isFunction && !isClass && !hasOwnNames(node);
  for (const child of Object.values(node).flat()) {
    if (typeof child?.type === "string") {
      visit(code, child, node, staysGlobal);
    }
  }
}

/** A turn's own declarations have become assignments by now. */
function hasOwnNames(node) {
  const statements = [node.body, node.init, node.left, node.cases?.map((each) => each.consequent)];
  return (
    Boolean(node.param) ||
    node.type === "WithStatement" ||
    (node.type !== "Program" && statements.flat(2).some((each) => /Declaration$/.test(each?.type)))
  );
}

function recipeFor(code, node, text, isMethod) {
  for (; code.lineAt < node.start; code.lineAt++) {
    code.line += code.text[code.lineAt] === "\n" ? 1 : 0;
  }
  const { path, line, isStrict, hasShadows } = code;
  const recipe = { path, line, isStrict, hasShadows, isMethod, text };
  return node.body?.type === "ClassBody" ? forClass(recipe, node) : recipe;
}

/** Making a class again must run none of its code. Its static fields are saved as properties. */
function forClass(recipe, node) {
  const members = node.body.body;
  const isPrivate = (member) => member.key?.type === "PrivateIdentifier";
  const hasFixedKey = ({ computed, key }) =>
    !computed || key.type === "Literal" || key.object?.name === "Symbol";
  const isStaticState = (member) => member.static && isPrivate(member) && !member.kind;
  if (!members.every(hasFixedKey) || members.some(isStaticState)) {
    return null;
  }
  const edits = [
    [node.superClass, "$sandq.parent"],
    ...members.filter((each) => each.type === "StaticBlock").map((each) => [each, ""]),
    ...members.filter((each) => each.static && !each.kind).map((each) => [each.value, "void 0"]),
  ].filter(([part]) => part);
  let { text } = recipe;
  for (const [{ start, end }, other] of edits.sort(([a], [b]) => b.start - a.start)) {
    const [from, to] = [start - node.start, end - node.start];
    const lineBreaks = text.slice(from, to).replace(/[^\n]/g, "");
    text = text.slice(0, from) + other + lineBreaks + text.slice(to);
  }
  return { ...recipe, text, isClass: true, hasPrivateMembers: members.some(isPrivate) };
}

/** Undefined unless the function can be made again. `pause` is called between slices of work. */
function recipeOf(value, pause) {
  while (unread.length > 0) {
    pause();
    readNext();
  }
  return restored.get(value) ?? recipes.get(sourceOf(value)) ?? undefined;
}

/** `scope` is session-scope.js, which needs this file. */
function makeFunction(recipe, parent, scope) {
  const { path, line, text } = recipe;
  const { module, meta } = scope.moduleFor(path);
  const expression = recipe.isMethod ? `{${text}}` : text;
  const body = `${recipe.isStrict ? '"use strict";' : ""}${"\n".repeat(line)}return(${expression})`;
  const prefix = recipe.hasShadows ? "with(module.shadows)" : "";
  let made = module._compile(`${prefix}return $sandq=>{${body}\n}`, path)({ meta, parent });
  if (recipe.isMethod) {
    const { value, get, set } = Object.getOwnPropertyDescriptor(made, Reflect.ownKeys(made)[0]);
    made = value ?? get ?? set;
  }
  restored.set(made, recipe);
  // The closures that it makes must not pass for a later turn's functions.
  readCode({ path, text: `(${expression})` }, true);
  return made;
}

module.exports = { makeFunction, noteCode, recipeOf, sourceOf };
