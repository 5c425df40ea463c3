// Checks of the server's replies, by docs/formats.md and docs/heads.md. Each throws if it fails.

import { compare, fromBase64, fromText, isSigned, joined, sha256, toHex } from "./bytes.js";

const EMPTY = new Uint8Array(1);
const SEQUENCE = 0x30;
const same = (a, b) => compare(a, b) === 0;
const bit = (key, depth) => (key[depth >> 3] >> (7 - (depth % 8))) & 1;

function demand(condition, fault) {
  if (!condition) throw new Error(fault);
}

function idsIn(text) {
  const all = fromBase64(text);
  demand(all.length % 32 === 0, "A list of ids is cut short.");
  return Array.from({ length: all.length / 32 }, (_, n) => all.subarray(32 * n, 32 * n + 32));
}

// Gives the root, the ids of each name from the registrable domain down, and the parent above them.
export function checkedProofs(reply, name, key) {
  demand(Array.isArray(reply) && reply.length, "The reply holds no proof.");
  const root = fromBase64(reply[0].PoI.Root);
  // A signed statement about a head must not pass for a signed root.
  demand([0, 32].includes(root.length), "The root is malformed.");
  const domains = reply.map(({ DomainEntry: entry, PoI: path, TreeHeadSig: signature }, n) => {
    const wanted = name.split(".").slice(reply.length - 1 - n).join(".");
    demand(entry.DomainName === wanted, "The reply is about another name.");
    demand(isSigned(key, root, fromBase64(signature)), "The root is not signed by the key.");
    const [certificates, policies] = [idsIn(entry.CertIDs), idsIn(entry.PolicyIDs)];
    const top = topOf(path, sha256(fromText(wanted)), [...certificates, ...policies]);
    demand(same(top, root.length ? root : EMPTY), "The proof does not lead to the signed root.");
    return { name: wanted, certificates, policies };
  });
  // Only a list of public suffixes could tell whether a parent of two labels or more was owed.
  const above = domains[0].name.split(".").slice(1);
  const mayBeOwed = above.length > 1 && !/^[\d.]+$/.test(name);
  return { root: toHex(root), domains, unshown: mayBeOwed ? above.join(".") : "" };
}

function topOf(path, key, ids) {
  const siblings = (path.Proof ?? []).map(fromBase64);
  const isHash = (each) => each.length === 32 || same(each, EMPTY);
  demand(siblings.length <= 256 && siblings.every(isHash), "The proof is malformed.");
  const height = [(256 - siblings.length) % 256];
  const [other, value] = [fromBase64(path.ProofKey), fromBase64(path.ProofValue)];
  let node = EMPTY;
  if (ids.length) {
    node = sha256(key, sha256(joined(ids.sort(compare))), height);
  } else if (other.length) {
    const isOnPath = siblings.every((_, depth) => bit(other, depth) === bit(key, depth));
    const isLeaf = other.length === 32 && value.length === 32;
    demand(isLeaf && isOnPath && !same(other, key), "The proof does not show that the name is absent.");
    node = sha256(other, value, height);
  }
  siblings.forEach((sibling, n) => {
    node = bit(key, siblings.length - 1 - n) ? sha256(sibling, node) : sha256(node, sibling);
  });
  return node;
}

export function checkedPayloads(reply, ids) {
  return ids.map((id, n) => {
    demand(reply[n], "The server lacks a certificate that its proof names. Look the name up again.");
    const der = fromBase64(reply[n]);
    demand(same(sha256(der), id), "A certificate does not match its id.");
    return der;
  });
}

// A proof covers a name's ids as one list, so it does not say which are policies.
export function checkPolicies(reply, ids) {
  const arePolicies = checkedPayloads(reply, ids).every((each) => each[0] !== SEQUENCE);
  demand(arePolicies, "The server passes a certificate off as a policy.");
}

function linesOf(text) {
  const pairs = Array.from(text.matchAll(/^(\S+) (.*)$/gm));
  return Object.fromEntries(pairs.map(([, name, value]) => [name, value === "-" ? "" : value]));
}

export function checkedHead(reply, key) {
  const [head, statement] = [linesOf(reply.head), linesOf(reply.statement)];
  const hashOf = (text) => toHex(sha256(fromText(text)));
  const signature = fromBase64(reply.signature);
  demand(isSigned(key, fromText(reply.statement), signature), "The head is not signed by the key.");
  const versions = [head["ct-ingest-head"], statement["ct-ingest-statement"]];
  demand(versions.every((each) => each === "1"), "The head has an unknown format.");
  const isWhole = statement.head === hashOf(reply.head) && head.logs === hashOf(reply.logs);
  demand(isWhole, "The head is not the one that was signed.");
  demand(statement.serving === head.number, "The head is not that of the served root.");
  return { head, statement, logs: reply.logs.split(/^(?=log )/m).filter(Boolean).map(linesOf) };
}
