// Links from a figure or a name to what lies behind it.

import { href, route } from "../route.js";
import { html } from "../ui.js";
import { toolName } from "./vocabulary.js";

/** The API's word for the calls that have no value in a field. */
export const NO_VALUE = "(none)";

export const callsHref = (params = {}) => href("calls", "", params);

export const violationHref = ({ keyword, path }, params) => callsHref({ ...params, violation: `${keyword} ${path}` });

export const idLink = (id, label = html`<code>${id}</code>`, params = {}) =>
  html`<a href=${href("trace", id, params)}>${label}</a>`;

/** A row of the list of calls: a call, or another request within its trace. */
export const rowLink = ({ kind, id, trace_id }, label) =>
  kind === "call" ? idLink(id, label) : idLink(trace_id, label, { call: id });

export const toolLink = ({ tool, server }) =>
  html`<a class="name" href=${href("tools", tool, { of: server, tool: "" })}>${toolName(tool)}</a>`;

export const errorLink = (ref, summary, params = {}) =>
  html`<a href=${href("errors", ref, params)}>${summary || html`<code>${ref}</code>`}</a>`;

/** A figure that leads to its calls. A zero has none. */
export const figureLink = (count, text, params, tone) =>
  count ? html`<a class="plain ${tone ? `toned ${tone}` : ""}" href=${callsHref(params)}>${text}</a>` : text;

/** The parameter that keeps a link to one server, where there are several. */
export const ofServer = (server, about) => (about.servers.length > 1 ? { server } : { server: route().params.server });

/** Whether a page mixes several servers, and so must name each row's. */
export const namesServers = (about) => about.servers.length > 1 && !route().params.server;
