// The card of the replicas and Redis.

import { html } from "./dom.js";
import { count, counted, span } from "./format.js";

const COLUMNS = ["Replica", "Table", "Most parts", "Queue", "Delay", "Log used", "Keeper requests"];

/** @param {{replicas: object[], redis: object | null}} status */
export function servicesCard({ replicas, redis }) {
  const head = html("thead", html("tr", COLUMNS.map((name) => html("th", name))));
  const scroller = html("div.scroller", html("table", head, html("tbody", replicas.map(rows))));
  scroller.tabIndex = 0;
  return html(
    "section.card",
    html("div.title", html("h2", "Replicas"), filter(redis)),
    replicas.length ? scroller : html("p.faint", "None has answered yet."),
  );
}

function filter(redis) {
  if (!redis) return html("span.chip", "filter in the process");
  const state = redis.up ? "up" : "down";
  return html(`span.chip.${redis.up ? "good" : "error"}`, `Redis ${state}: ${redis.namespace}`);
}

/** One for each table of the replica. */
function rows(replica) {
  const episodes = replica.read_only_episodes;
  const name = [
    html(`span.chip.${replica.up ? "good" : "error"}`, replica.up ? "up" : "down"),
    html("strong", replica.name),
    replica.shard && html("span.chip", `shard ${replica.shard}`),
    html("span.faint", replica.version),
    episodes > 0 && html("span.chip.warning", counted(episodes, "read-only episode")),
  ];
  if (!replica.up) {
    const why = html("td.why", replica.error);
    why.colSpan = COLUMNS.length - 1;
    return html("tr", html("td", name), why);
  }
  return (replica.tables.length ? replica.tables : [{}]).map((table, at) =>
    html(
      "tr",
      html("td", at === 0 && name),
      html("td", table.name, table.read_only && html("span.chip.error", "read-only")),
      cell(table.parts, count),
      cell(table.queue, count),
      cell(table.delay_seconds, (seconds) => `${count(seconds)} s`),
      cell(table.log_used, (used) => `${(100 * used).toFixed(1)}%${left(table.log_days_left)}`),
      at === 0 ? cell(replica.keeper_requests, count) : html("td"),
    ),
  );
}

const left = (days) => (days == null || days > 3650 ? "" : `, ${span(days * 86400)} left`);

/** A figure is null where the server lacks it, or hides it from weir. */
const cell = (value, show) => (value == null ? html("td.faint", "–") : html("td", show(value)));
