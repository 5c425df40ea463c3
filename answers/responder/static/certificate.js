// A certificate's fields as text. Logs hold broken ones, so a field that cannot be read is empty.

import { elements, inside, toHex } from "./bytes.js";

const [COMMON_NAME, ORGANIZATION] = ["550403", "55040a"];
const [ALTERNATIVE_NAMES, POISON] = ["551d11", "2b06010401d679020403"];
const [VERSION, EXTENSIONS, DNS_NAME, UTC_TIME, BMP_STRING] = [0xa0, 0xa3, 0x82, 0x17, 0x1e];

const textOf = (element) =>
  new TextDecoder(element?.tag === BMP_STRING ? "utf-16be" : "utf-8").decode(element?.content);

// The last element of each of these sequences that begins with the object id.
const valuesOf = (sequences, id) =>
  sequences.map(inside).filter(([first]) => first && toHex(first.content) === id).map((each) => each.at(-1));

const attribute = (name, id) => textOf(valuesOf(inside(name).flatMap(inside), id).at(-1));

const titleOf = (name) =>
  [ORGANIZATION, COMMON_NAME].map((id) => attribute(name, id)).filter(Boolean).join(", ");

function timeOf(element) {
  const text = textOf(element);
  const century = element?.tag !== UTC_TIME ? "" : text < "50" ? "20" : "19";
  const parts = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)?(?:[.,]\d+)?([+-]\d\d)?(\d\d)?/.exec(century + text);
  if (!parts) return NaN;
  const [, year, month, day, hour, minute, second = "00", hours = "+00", minutes = "00"] = parts;
  return Date.parse(`${year}-${month}-${day}T${hour}:${minute}:${second}${hours}:${minutes}`);
}

export function described(der) {
  const fields = inside(inside(elements(der)[0])[0]);
  const [serial, , issuer, validity, subject] = fields.slice(fields[0]?.tag === VERSION ? 1 : 0);
  const extensions = inside(inside(fields.find((field) => field.tag === EXTENSIONS))[0]);
  const alternatives = valuesOf(extensions, ALTERNATIVE_NAMES).flatMap(inside).flatMap(inside);
  const dnsNames = alternatives.filter((each) => each.tag === DNS_NAME).map(textOf);
  return {
    serial: toHex(serial?.content ?? []),
    issuer: titleOf(issuer),
    subject: titleOf(subject),
    names: [...new Set([attribute(subject, COMMON_NAME), ...dnsNames])].filter(Boolean),
    notBefore: timeOf(inside(validity)[0]),
    notAfter: timeOf(inside(validity)[1]),
    isPrecertificate: valuesOf(extensions, POISON).length > 0,
  };
}
