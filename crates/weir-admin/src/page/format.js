// Numbers and troubles, as people read them.

import { html } from "./dom.js";

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString("en-US");

/** @param {number} value @param {string} noun */
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} value */
export const rate = (value) => (value > 0 && value < 10 ? value.toFixed(1) : count(value));

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  return `${Number((value / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 10) return `${seconds.toFixed(1)} s`;
  if (seconds < 120) return `${count(seconds)} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  if (seconds < 172800) return `${count(seconds / 3600)} h`;
  return `${count(seconds / 86400)} days`;
}

/** @param {string} text */
const sentence = (text) => (/[.!?]$/.test(text) ? text : `${text}.`);

/**
 * What stands in backticks is set as code.
 * @param {string} text
 */
function withCode(text) {
  const pieces = text.split("`");
  return pieces.length % 2 ? pieces.map((piece, at) => (at % 2 ? html("code", piece) : piece)) : text;
}

const SEVERITIES = { error: "Error", warning: "Warning", notice: "Notice" };

/** @param {{severity: string, message: string, next_step: string}} trouble */
export function trouble({ severity, message, next_step }) {
  const level = Object.hasOwn(SEVERITIES, severity) ? severity : "warning";
  return html(
    `div.trouble.${level}`,
    html("strong", SEVERITIES[level]),
    html("p", withCode(sentence(message))),
    next_step && [html("span", "Next"), html("p", withCode(sentence(next_step)))],
  );
}
