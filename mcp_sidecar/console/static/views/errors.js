// Failures and rejections in groups, the largest first.

import { Card, none } from "../parts/blocks.js";
import { ErrorTable } from "../parts/errors.js";
import { html } from "../ui.js";

export const title = () => "Errors";
export const load = (ask, { scope }) => ask("errors", scope);

export const Page = ({ data }) => html`
  <p class="explanation">
    Calls whose error messages differ only in their values make one group. Open a group to see what its calls have in
    common.
  </p>
  <${Card} kind="flush">
    ${data.length ? html`<${ErrorTable} groups=${data} />` : none("No call has failed or been rejected in this period.")}
  <//>
`;
