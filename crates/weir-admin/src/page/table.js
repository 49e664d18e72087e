// One table's card. Its argument is an element of `tables` in GET /status.

import { html, svg } from "./dom.js";
import { bytes, count, counted, rate, span, trouble } from "./format.js";

/** The figure above a chart of rates is the mean over this long. */
const RECENT_MS = 10_000;
/** A young process's charts still span this long. */
const WINDOW_MS_MIN = 60_000;
const [WIDTH, HEIGHT] = [300, 56];

/** @param {object} table @param {{now_ms: number, discard: boolean}} status */
export function tableCard(table, status) {
  return html(
    "section.card",
    html("div.title", html("h2", table.name), chips(table)),
    table.mode === "shadow" && shadow(table.shadow),
    html("div.troubles", table.troubles.map(trouble)),
    books(table.books, status.discard),
    html(
      "div.charts",
      rateChart("Rows in", "rows_in", table.history, status.now_ms),
      rateChart("Parts out", "parts_out", table.history, status.now_ms),
      backlogChart(table, status.now_ms),
    ),
    facts(table),
    kafka(table.kafka),
  );
}

function chips({ key, paused, pin, shard }) {
  return [
    shard && html("span.chip", `shard ${shard}`),
    paused && html("span.chip.warning", "Paused"),
    html("span.chip", key.length ? `key: ${key.join(", ")}` : "no key"),
    pin && html("span.chip", `writes to ${pin}`),
  ];
}

function shadow(verdicts) {
  const { duplicate = 0, stale = 0, conflict = 0, unchecked = 0 } = verdicts ?? {};
  return html(
    "p.banner.shadow",
    html("strong", "Shadow mode: duplicates are stored."),
    `Enforcing would have dropped ${counted(duplicate, "duplicate")} and ` +
      `${counted(stale, "stale row")}, and made ${counted(conflict, "dead letter")}. ` +
      `${counted(unchecked, "row")} went unchecked.`,
  );
}

/** Each received row is in exactly one of the others. */
function books(rows, discard) {
  const fates = [
    ["stored", discard ? "Discarded" : "Stored"],
    ["duplicate", "Duplicates"],
    ["stale", "Stale"],
    ["dead_lettered", "Dead-lettered"],
    ...(rows.rerouted ? [["rerouted", "Rerouted"]] : []),
    ["pending", "Pending"],
  ];
  const figure = ([name, label]) =>
    html(`div.${name}${rows[name] ? "" : ".none"}`, html("dt", label), html("dd", count(rows[name])));
  let start = 0;
  const shares = fates.map(([name]) => {
    const width = (100 * rows[name]) / Math.max(rows.received, 1);
    start += width;
    return svg("rect", { class: name, x: start - width, width, height: 1 });
  });
  const frame = { viewBox: "0 0 100 1", preserveAspectRatio: "none", "aria-hidden": "true" };
  return [
    html("dl.books", [["received", "Rows received"], ...fates].map(figure)),
    svg("svg", { class: "shares", ...frame }, ...shares),
  ];
}

function rateChart(title, field, history, now) {
  const recent = history.filter((sample) => now - sample.at_ms < RECENT_MS);
  const sum = (name) => recent.reduce((total, sample) => total + sample[name], 0);
  const points = history.map((sample) => [sample.at_ms, sample[field] / (sample.seconds || 1)]);
  return chart(field, title, `${rate(sum(field) / (sum("seconds") || 1))}/s`, points, now);
}

function backlogChart({ books, history }, now) {
  const points = history.map((sample) => [sample.at_ms, sample.pending]);
  return chart("pending", "Backlog", counted(books.pending, "row"), points, now);
}

/** @param {[number, number][]} points Each a time and a value. The axis starts at zero. */
function chart(kind, title, figure, points, now) {
  const end = points.at(-1)?.[0] ?? now;
  const length = Math.max(end - (points[0]?.[0] ?? end), WINDOW_MS_MIN);
  const peak = Math.max(0, ...points.map(([, value]) => value));
  const x = (time) => (WIDTH * (1 - (end - time) / length)).toFixed(1);
  const y = (value) => (HEIGHT - 1 - ((HEIGHT - 8) * value) / (peak || 1)).toFixed(1);
  const line = points.map(([time, value]) => `${x(time)},${y(value)}`).join(" ");
  const floor = points.length ? ` ${WIDTH},${HEIGHT} ${x(points[0][0])},${HEIGHT}` : "";
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" };
  return html(
    `figure.${kind}`,
    html("figcaption", html("span", title), html("strong", figure)),
    svg(
      "svg",
      { ...frame, "aria-label": `${title}, with a peak of ${rate(peak)}` },
      svg("polygon", { points: line + floor }),
      svg("polyline", { points: line }),
    ),
    html("div.axis", html("span", `last ${span(length / 1000)}`), html("span", `peak ${rate(peak)}`)),
  );
}

function facts(table) {
  const { backlog, inserts, parts, views } = table;
  const oldest = backlog.oldest_seconds == null ? "" : `, oldest row ${span(backlog.oldest_seconds)}`;
  const counting = backlog.counting ? ", still being counted" : "";
  const tally = (counts) => Object.entries(counts).map(([name, n]) => `${name} (${count(n)})`).join(", ");
  const entries = [
    ["Batching", `${counted(inserts, "INSERT")} became ${counted(parts, "part")}`],
    ["Journal", `${bytes(backlog.bytes)} of ${bytes(backlog.quota_bytes)}${oldest}${counting}`],
    ["Lookups", table.key.length > 0 && `${count(table.lookups)}, for ${counted(table.suspects, "suspect")}`],
    ["Reports", views.groups_waiting > 0 && `${counted(views.groups_waiting, "group")} waiting, the oldest for ${span(views.oldest_seconds ?? 0)}`],
    ["Not batched", tally(table.unbatched)],
    ["Parsed by ClickHouse", tally(table.server_parsed)],
    ["Unknown fields", tally(table.unknown_fields)],
  ];
  const entry = ([name, value]) => value && html("div", html("dt", name), html("dd", value));
  return html("dl.facts", entries.map(entry));
}

function kafka(offsets) {
  const entry = ({ topic, partition, offset }) =>
    html("div", html("dt", `${topic}-${partition}`), html("dd", String(offset)));
  const summary = html("summary", "Kafka offsets to rewind to if this journal is lost");
  return offsets.length > 0 && html("details", summary, html("dl.facts.offsets", offsets.map(entry)));
}
