// The views. Each exports `title(context)`, `load(ask, context)` and the component `Page`, and may export:
//   period   null if it has none, or the parameter and default for its length
//   section  the entry of the navigation that it belongs to
//   Filters  more filter fields, which are then always shown; `chips` lists its filters that have no field

import * as calls from "./calls.js";
import * as clients from "./clients.js";
import * as error from "./error.js";
import * as errors from "./errors.js";
import * as overview from "./overview.js";
import * as releases from "./releases.js";
import * as runs from "./runs.js";
import * as servers from "./servers.js";
import * as tool from "./tool.js";
import * as tools from "./tools.js";
import * as trace from "./trace.js";
import * as usage from "./usage.js";

const LISTED = new Map(Object.entries({ servers, overview, calls, errors, tools, releases, runs, usage, clients }));
const WITH_SUBJECT = new Map(Object.entries({ errors: error, tools: tool }));

export const firstView = ({ params }, about) => (about?.servers.length > 1 && !params.server ? "servers" : "overview");

export function viewOf(route, about) {
  if (route.view === "trace") return trace;
  return (route.subject && WITH_SUBJECT.get(route.view)) || LISTED.get(route.view || firstView(route, about));
}

export const navigation = (current, about) =>
  [...LISTED]
    .filter(([, view]) => view !== servers || view === current || about?.servers.length > 1)
    .map(([name, view]) => ({ name, label: view.title({}), isCurrent: view === current || name === current?.section }));
