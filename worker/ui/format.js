// Numbers and times as text. Times are in UTC, as all that sandq prints. Null gives "".

const WHOLE = new Intl.NumberFormat("en-US");
const SHORT = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const PERCENT = new Intl.NumberFormat("en-US", { style: "percent", maximumFractionDigits: 2 });

export function count(number) {
  return number == null ? "" : WHOLE.format(number);
}

export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

export function percent(share) {
  return Number.isFinite(share) ? PERCENT.format(share) : "";
}

/** @param {[string, number][]} units Each name and size, the smallest first. */
function inUnits(amount, units) {
  if (amount == null) return "";
  const [name, size] = units.findLast((unit) => amount >= unit[1]) ?? units[0];
  return `${SHORT.format(amount / size)} ${name}`;
}

export function duration(ms) {
  return inUnits(ms, Object.entries({ ms: 1, s: 1e3, min: 6e4, h: 36e5, d: 864e5 }));
}

export function size(bytes) {
  return inUnits(bytes, Object.entries({ B: 1, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 }));
}

export function memory(kb) {
  return kb == null ? "" : size(kb * 1024);
}

/** As "2030-01-31 09:30:00". */
export function time(when) {
  return when == null ? "" : new Date(when).toISOString().slice(0, 19).replace("T", " ");
}

export function cut(text, length) {
  return text.length > length ? `${text.slice(0, length)}…` : text;
}
