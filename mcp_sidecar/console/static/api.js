// The query API.

const TOKEN = "mcp-sidecar token";
// The server gives a query 15 s. Past this, it is the server that has stopped.
const TIMEOUT_MS = 20_000;

export const rememberToken = (token) => sessionStorage.setItem(TOKEN, token);
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

/** A list repeats its name, and an empty value is left out. */
export function queryOf(values) {
  const pairs = Object.entries(values).flatMap(([name, value]) => [value].flat().map((each) => [name, each]));
  return String(new URLSearchParams(pairs.filter(([, value]) => value || value === 0)));
}

/** The queries behind one drawing of a page, and what their answers said about the sources. */
export class Reading {
  downSources = new Map();
  silentMs = 0;

  constructor(signal = new AbortController().signal) {
    this.signal = signal;
  }

  ask = async (name, parameters = {}) => {
    const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(TIMEOUT_MS)]);
    let response;
    let body;
    try {
      response = await fetch(`api/${name}?${queryOf({ ...parameters, partial: 1 })}`, { headers, signal });
      body = await response.json();
    } catch {
      throw new Error("The sidecar does not answer.");
    }
    if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
    for (const [source, cause] of new URLSearchParams(response.headers.get("Sidecar-Sources-Down") ?? "")) {
      this.downSources.set(source, cause);
    }
    this.silentMs = Number(response.headers.get("Sidecar-Silent-Ms"));
    return body;
  };
}
