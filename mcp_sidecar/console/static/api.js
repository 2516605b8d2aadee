// The query API, and the address bar, which holds all of the console's state.

const TOKEN = "mcp-sidecar token";

export const rememberToken = (token) => sessionStorage.setItem(TOKEN, token);
export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;

const queryOf = (values) => String(new URLSearchParams(Object.entries(values).filter(([, value]) => value)));

export async function ask(name, parameters = {}) {
  const headers = hasToken() ? { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}` } : {};
  let response;
  try {
    response = await fetch(`api/${name}?${queryOf(parameters)}`, { headers });
  } catch {
    throw new Error("The sidecar does not answer. Trying again…");
  }
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

/** `#/view/subject?name=value` */
export function route() {
  const [, view, subject, query] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s);
  const decoded = new URLSearchParams(`_=${subject.replaceAll("+", "%2B").replaceAll("&", "%26")}`).get("_");
  return { view: view || "overview", subject: decoded, params: Object.fromEntries(new URLSearchParams(query)) };
}

/** A link to a view. The time range and the server carry over. */
export function href(view, subject = "", params = {}) {
  const { range, server } = route().params;
  const query = queryOf({ range, server, ...params });
  return `#/${view}${subject && `/${encodeURIComponent(subject)}`}${query && `?${query}`}`;
}

/** A link to this view with some parameters changed. */
export function hrefWith(changes) {
  const { view, subject, params } = route();
  return href(view, subject, { ...params, ...changes });
}
