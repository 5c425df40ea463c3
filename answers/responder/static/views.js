// Heads, logs and certificates in words. All text goes through `tag`, so it stays text.

import { fromBase64, sha256 } from "./bytes.js";

const NAMES_SHOWN = 20;
const OLDEST_LOG_HEAD = 3 * 86_400_000; // milliseconds
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

// Control characters could hide or reorder the text around them.
const printable = (text) =>
  text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (each) => `\\u{${each.codePointAt(0).toString(16)}}`);

export function tag(name, children = [], properties = {}) {
  const element = Object.assign(document.createElement(name), properties);
  for (const child of [children].flat().filter(Boolean)) {
    element.append(typeof child === "string" ? printable(child) : child);
  }
  return element;
}

export const counted = (count, one, many = `${one}s`) =>
  `${count.toLocaleString("en")} ${Number(count) === 1 ? one : many}`;

const facts = (pairs) =>
  tag("dl", Object.entries(pairs).flatMap(([name, value]) => (value ? [tag("dt", name), tag("dd", value)] : [])));

function timeText(time) {
  const date = new Date(time);
  return Number.isNaN(+date) ? "an unreadable time" : date.toISOString().replace("T", " ").replace(/\.\d+Z/, " UTC");
}

function withAge(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  if (Number.isNaN(seconds)) return timeText(time);
  const [unit, size] = UNITS.find(([, each]) => Math.abs(seconds) >= 2 * each) ?? UNITS.at(-1);
  return `${timeText(time)} (${new Intl.RelativeTimeFormat("en").format(Math.trunc(seconds / size), unit)})`;
}

export const headView = (head) =>
  facts({
    Number: BigInt(head.number).toLocaleString("en"),
    Made: withAge(head.time),
    Holds: `The covered log entries that had not expired at ${timeText(head["as-of"])}`,
    Root: tag("code", head.root || "none: the map is empty"),
    History: `Unbroken since ${timeText(head.since)}`,
  });

const rangesOf = (text) => (text ? text.split(",").map((each) => each.split("-").map(BigInt)) : []);
const sizeOf = (ranges) => ranges.reduce((sum, [first, last]) => sum + last - first + 1n, 0n);
const entries = (count) => counted(count, "entry", "entries");

function lagView(behind, timestamp) {
  const when = withAge(timestamp);
  if (Date.now() - timestamp > OLDEST_LOG_HEAD) {
    const lag = behind > 0n ? `At least ${entries(behind)}` : "Unknown";
    return tag("span", `${lag}: the map's latest head of this log is of ${when}`, { className: "warn" });
  }
  return `${behind > 0n ? `${entries(behind)} behind` : "Level with"} the log's head of ${when}`;
}

export function logView(log) {
  const ranges = rangesOf(log.covered);
  const [covered, end] = [sizeOf(ranges), ranges.length ? ranges.at(-1)[1] + 1n : 0n];
  const gaps = ranges.filter(([first]) => first > 0n).length;
  const [size, timestamp] = log.signed ? log.signed.split(" ", 2).map(BigInt) : [];
  return tag("li", [
    tag("h3", log.url || log.log),
    size && tag("progress", [], { max: Number(size), value: Number(covered), ariaLabel: "Covered" }),
    facts({
      Covered: entries(covered) + (size ? ` of ${size.toLocaleString("en")}` : ""),
      Proved: `${entries(sizeOf(rangesOf(log.proved)))}, as the log's own`,
      Gaps: gaps && `${entries(end - covered)}, in ${counted(gaps, "gap")}`,
      Lag: log.signed ? lagView(size - end, Number(timestamp)) : "Unknown: the map has no head of this log",
      "Log id": log.key && tag("code", btoa(String.fromCharCode(...sha256(fromBase64(log.key))))),
    }),
  ]);
}

export function certificateView(certificate) {
  const { names, notBefore, notAfter } = certificate;
  const kind = certificate.isPrecertificate ? "Precertificate" : "Certificate";
  const state = notAfter < Date.now() ? ", expired" : notBefore > Date.now() ? ", not yet valid" : "";
  const rest = names.slice(NAMES_SHOWN);
  return tag("li", [
    tag("h3", `${kind} from ${certificate.issuer || "an unnamed issuer"}${state}`),
    facts({
      For: [
        names.slice(0, NAMES_SHOWN).join(", ") || certificate.subject || "no name",
        rest.length && tag("details", [tag("summary", counted(rest.length, "more name")), rest.join(", ")]),
      ],
      Valid: `From ${timeText(notBefore)} to ${timeText(notAfter)}`,
      Serial: tag("code", certificate.serial),
      "SHA-256": tag("code", certificate.id),
    }),
  ]);
}
