// Ties timers to the turn that set them. An interrupted turn's never fire: otherwise a loop that
// sleeps would run on, and print into later turns.

const timers = require("node:timers");
const promises = require("node:timers/promises");

const { clearInterval, setImmediate } = timers;

// The turn whose timer has just fired. The promises that it settled act for that turn too.
let acting = null;

function actFor(turn) {
  if (acting === null) {
    setImmediate(() => {
      acting = null;
    });
  }
  acting = turn;
}

/** Returns a function that gives the turn for which code is running now, or null. */
function trackTimers(currentTurn) {
  const owner = () => acting ?? currentTurn();
  const apply = (set, _, [callback, ...rest]) => {
    const turn = owner();
    function fire(...args) {
      if (turn?.isAbandoned) {
        return clearInterval(this);
      }
      actFor(turn);
      callback.apply(this, args);
    }
    return set(typeof callback === "function" ? fire : callback, ...rest);
  };
  for (const name of ["setTimeout", "setInterval", "setImmediate"]) {
    globalThis[name] = new Proxy(timers[name], { apply });
  }
  const sleep = promises.setTimeout;
  promises.setTimeout = async (...args) => {
    const turn = owner();
    const value = await sleep(...args);
    actFor(turn);
    return turn?.isAbandoned ? new Promise(() => {}) : value;
  };
  return owner;
}

module.exports = { trackTimers };
