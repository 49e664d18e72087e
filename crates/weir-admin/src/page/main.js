// Polls GET /status, and draws it.
/* global AbortSignal, document, fetch, location, setTimeout */

import { html, update } from "./dom.js";
import { counted, span, trouble } from "./format.js";
import { instancesCard, troublesElsewhere } from "./instances.js";
import { servicesCard } from "./services.js";
import { tableCard } from "./table.js";

const INTERVAL_MS = 1000;
const ANSWER_MS_MAX = 5000;

const [about, verdict, silence, report] = ["about", "verdict", "silence", "report"].map((id) =>
  document.getElementById(id),
);
/** @type {Date | undefined} */
let answered;

/** @returns {[string, string]} A tone, and the whole state in a few words. */
function judge(status) {
  const own = status.tables.flatMap((table) => table.troubles);
  const troubles = [...status.troubles, ...own, ...troublesElsewhere(status)];
  const of = (severity) => troubles.filter((found) => found.severity === severity).length;
  if (!status.ready) return ["error", "Not taking rows"];
  if (status.discard) return ["error", "Discarding rows"];
  if (of("error")) return ["error", counted(of("error"), "error")];
  if (of("warning")) return ["warning", counted(of("warning"), "warning")];
  if (status.paused || status.tables.some((table) => table.paused)) return ["warning", "Paused"];
  if (status.tables.some((table) => table.mode === "shadow")) return ["shadow", "Shadow mode"];
  return ["good", "All is well"];
}

/** @param {string} tone @param {string} words */
function announce(tone, words) {
  update(verdict, html(`span.chip.${tone}`, words));
  document.title = `${words} · weir`;
}

function show(status) {
  const up = span((status.now_ms - status.started_ms) / 1000);
  update(about, `${status.version} on ${location.host}, up for ${up}`);
  announce(...judge(status));
  update(
    report,
    status.discard &&
      html(
        "p.banner.error",
        html("strong", "Discard mode: no row is stored."),
        "This weir acknowledges INSERTs and throws their rows away. Send it test load only.",
      ),
    html("div.troubles", status.troubles.filter(({ kind }) => kind !== "discard").map(trouble)),
    status.tables.map((table) => tableCard(table, status)),
    status.tables.length === 0 &&
      html("p.card.faint", "No table has had an INSERT yet. Each appears here with its first."),
    status.instances.length > 0 && instancesCard(status),
    servicesCard(status),
  );
}

/** @param {Error} error */
function showSilence(error) {
  const why = error.name === "TimeoutError" ? "The request timed out" : error.message;
  const age = answered ? ` The figures below are from ${answered.toLocaleTimeString()}.` : "";
  announce("error", "Not answering");
  update(
    silence,
    html(
      "p.banner.error",
      html("strong", "weir does not answer."),
      `${why}.${age} See that the process runs, and read its log. This page keeps trying.`,
    ),
  );
}

async function refresh() {
  try {
    const signal = AbortSignal.timeout(ANSWER_MS_MAX);
    const reply = await fetch("status", { cache: "no-store", signal });
    if (!reply.ok) throw new Error(`GET /status gave ${reply.status}`);
    show(await reply.json());
    answered = new Date();
    update(silence);
  } catch (error) {
    showSilence(error);
  }
  setTimeout(refresh, INTERVAL_MS);
}

refresh();
