// Calls to the agent's API, and the timing of calls.

export class ApiError extends Error {
  /** @param {number} status 0 if nothing answered. @param {import("./types.js").Problem} problem */
  constructor(status, { error, remedy }) {
    super(error);
    this.status = status;
    this.remedy = remedy;
  }
}

/** @param {unknown} error @returns {import("./types.js").Problem} */
export function problemOf(error) {
  if (error instanceof ApiError) return { error: error.message, remedy: error.remedy };
  return { error: String(error) };
}

/** @param {unknown} error @param {number} status */
export const hasStatus = (error, status) => error instanceof ApiError && error.status === status;

/** A 64-bit integer would lose digits as a number. @param {string} text */
function parse(text) {
  /** @type {(key: string, value: unknown, context?: {source?: string}) => unknown} */
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;
  return /\d{16}/.test(text) ? JSON.parse(text, exact) : JSON.parse(text);
}

/** @param {string} path @param {RequestInit} options @returns {Promise<any>} */
export async function call(path, options) {
  let reply, text;
  try {
    reply = await fetch(`/api/${path}`, options);
    text = await reply.text();
  } catch (error) {
    if (options.signal?.aborted) throw error;
    const remedy = "Check that `agent serve` is running.";
    throw new ApiError(0, { error: "The agent does not answer", remedy });
  }
  const isJson = reply.headers.get("content-type")?.includes("json");
  const body = isJson ? parse(text) : null;
  if (reply.ok) return body;
  if (reply.status === 401 && path !== "session") dispatchEvent(new Event("signed-out"));
  throw new ApiError(reply.status, body ?? { error: `The server answered ${reply.status}` });
}

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

/** @param {Query} query Blank values are left out. */
export function queryText(query) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/** @param {string} path @param {Query} query @param {AbortSignal} [signal] */
export const get = (path, query = {}, signal) => call(path + queryText(query), { signal });

/** @param {string} path @param {object} body @param {AbortSignal} [signal] */
export const post = (path, body = {}, signal) =>
  call(path, { method: "POST", body: JSON.stringify(body), signal });

/** @param {string} path @param {object} body */
export const put = (path, body) => call(path, { method: "PUT", body: JSON.stringify(body) });

/**
 * A template tag that keeps each name within its own part of a path.
 * @param {TemplateStringsArray} texts
 * @param {(string | number)[]} names
 */
export const at = (texts, ...names) => String.raw(texts, ...names.map(encodeURIComponent));

/**
 * Repeats `step`, which says in how many milliseconds, or `false` for no more. Rests while the tab
 * is hidden. Returns a function that makes the next step happen at once.
 * @param {AbortSignal} signal
 * @param {() => Promise<number | false>} step
 * @param {(error: unknown) => void} failed
 */
export function poll(signal, step, failed) {
  let wake = () => {};
  let isDue = false;
  const now = () => {
    isDue = true;
    wake();
  };
  document.addEventListener("visibilitychange", now, { signal });
  (async () => {
    while (!signal.aborted) {
      isDue = false;
      const wait = await step().catch((error) => {
        if (!signal.aborted) failed(error);
        return 3000;
      });
      if (isDue) continue;
      await new Promise((resolve) => {
        wake = () => resolve(null);
        if (wait !== false && !document.hidden) setTimeout(resolve, wait);
      });
    }
  })();
  return now;
}

/**
 * For work of which only the latest matters: each call aborts the one before.
 * @param {AbortSignal} outer
 */
export function latest(outer) {
  let current = new AbortController();
  return () => {
    current.abort();
    current = new AbortController();
    return AbortSignal.any([outer, current.signal]);
  };
}

/**
 * Waits, and rejects if the signal has fired by then.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 */
export async function pause(milliseconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, milliseconds));
  signal.throwIfAborted();
}
