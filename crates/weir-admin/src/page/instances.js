// The card of the instances that share a Redis.

import { html } from "./dom.js";
import { bytes, count, span, trouble } from "./format.js";

const COLUMNS = ["Instance", "Table", "Received", "Pending", "Backlog", "Dead letters"];

/** Those of the live instances' journals that have no card of their own. */
export function troublesElsewhere({ instances }) {
  return instances.flatMap(({ name, silent, tables }, at) =>
    tables
      .filter((table) => !silent && (at > 0 || table.adopted))
      .flatMap((table) =>
        table.troubles.map((found) => ({
          ...found,
          message: `${table.name} on ${name}: ${found.message}`,
        })),
      ),
  );
}

/** @param {{instances: object[]}} status */
export function instancesCard(status) {
  const head = html("thead", html("tr", COLUMNS.map((name) => html("th", name))));
  const body = html("tbody", status.instances.map(rows));
  const scroller = html("div.scroller", html("table", head, body));
  scroller.tabIndex = 0;
  return html(
    "section.card",
    html("div.title", html("h2", "Instances")),
    html("div.troubles", troublesElsewhere(status).map(trouble)),
    scroller,
  );
}

function state({ silent, silent_seconds, ready }) {
  if (silent) return html("span.chip.error", `silent for ${span(silent_seconds)}`);
  return ready ? html("span.chip.good", "up") : html("span.chip.warning", "not ready");
}

/** One for each journal of the instance. A silent one shows what it held. */
function rows(instance, number) {
  const name = [
    state(instance),
    html("strong", instance.name),
    html("span.faint", number === 0 ? "this one" : instance.id),
  ];
  if (instance.tables.length === 0) {
    const nothing = html("td.faint", "no rows");
    nothing.colSpan = COLUMNS.length - 1;
    return html("tr", html("td", name), nothing);
  }
  return instance.tables.map((table, at) =>
    html(
      "tr",
      html("td", at === 0 && name),
      html(
        "td",
        table.name,
        table.shard && html("span.chip", `shard ${table.shard}`),
        table.adopted && html("span.chip", "adopted"),
        table.in_redis && html("span.chip", "in Redis"),
        table.paused && html("span.chip.warning", "paused"),
      ),
      html("td", count(table.books.received)),
      html("td", count(table.books.pending)),
      html("td", bytes(table.backlog.bytes)),
      html("td", count(table.dead_letters)),
    ),
  );
}
