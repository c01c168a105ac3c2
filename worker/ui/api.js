// Calls to the gateway, and the key that they carry.

// Relative to the page, since a proxy may serve the gateway under any prefix.
const BASE = new URL("../v1/", document.baseURI);
const MAX_CALLS_FOR_PAGE = 5;

/** What the page keeps until its tab is closed. Two gateways behind one proxy keep theirs apart. */
export const stored = {
  get: (name) => sessionStorage.getItem(BASE.pathname + name),
  set: (name, value) => sessionStorage.setItem(BASE.pathname + name, value),
  remove: (name) => sessionStorage.removeItem(BASE.pathname + name),
};

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** The query string of those fields that have a value, with its "?". */
export function queryString(fields) {
  const text = new URLSearchParams(Object.entries(fields).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

async function errorOf(response) {
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `the answer was HTTP ${response.status}; try again`;
  return new ApiError(response.status, message);
}

/**
 * @param {string} path Below /v1/.
 * @param {{method?: string, query?: Object, body?: Object, key?: string, signal?: AbortSignal}} options
 * @returns {Promise<Response>} One that succeeded.
 */
export async function send(path, { method, query = {}, body, key, signal } = {}) {
  const response = await fetch(new URL(path + queryString(query), BASE), {
    method,
    signal,
    headers: { "X-API-Key": key ?? stored.get("key") },
    body: body && JSON.stringify(body),
    // A redirect would take the key along.
    redirect: "error",
  }).catch((error) => {
    if (signal?.aborted) throw error;
    throw new ApiError(0, "the gateway did not answer; check that it runs, and try again");
  });
  if (!response.ok) throw await errorOf(response);
  return response;
}

// A program's data may have integers that a double would round.
function keepDigits(_name, value, context) {
  const isRounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
  return isRounded && context?.source ? JSON.rawJSON(context.source) : value;
}

/** As `send`, and gives the answer's JSON. */
export async function call(path, options) {
  return JSON.parse(await (await send(path, options)).text(), keepDigits);
}

/**
 * A page of /v1/runs, filled from several answers. One may be short or empty, under several filters
 * or with large runs. Only a `next` of null means the end.
 */
export async function readRuns(query, signal) {
  const page = { runs: [], next: query.cursor };
  for (let asked = 0; asked < MAX_CALLS_FOR_PAGE; asked++) {
    const rest = { ...query, cursor: page.next, limit: query.limit - page.runs.length };
    const { runs, next } = await call("runs", { query: rest, signal });
    page.runs.push(...runs);
    page.next = next;
    if (!next || page.runs.length >= query.limit) break;
  }
  return page;
}

/** Yields the server-sent events of a response, each as `{name, data}`. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  let name = "";
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop();
    for (const line of lines) {
      if (line.startsWith("event: ")) name = line.slice("event: ".length);
      if (line.startsWith("data: "))
        yield { name, data: JSON.parse(line.slice("data: ".length), keepDigits) };
    }
  }
}
