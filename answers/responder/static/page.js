// Asks the server, and shows only what has passed its checks.

import { rsaKey, toHex } from "./bytes.js";
import { described } from "./certificate.js";
import { checkedHead, checkedPayloads, checkedProofs, checkPolicies } from "./checks.js";
import { certificateView, counted, headView, logView, tag } from "./views.js";

const IDS_AT_ONCE = 100; // a proxy may refuse a longer address
const [REFRESH, PATIENCE, OLDEST_STATEMENT] = [30_000, 60_000, 300_000]; // milliseconds
const PAUSES = [200, 1000, 1000]; // a responder's processes take up a new root within a second

const part = (id) => document.getElementById(id);
let key = null;
let lookups = 0; // an answer that comes after the next question is dropped

class NoAnswer extends Error {}

async function get(address) {
  const reply = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) }).catch(() => {
    throw new NoAnswer("The server does not answer.");
  });
  if (!reply.ok) throw new NoAnswer(`The server says: ${(await reply.text()).trim().slice(0, 300)}.`);
  return reply;
}

const getJson = async (address) => (await get(address)).json();

function tell(id, kind, text) {
  part(id).replaceChildren(tag("span", text, { className: kind }));
}

function tellFailure(id, error) {
  if (error instanceof NoAnswer) tell(id, "warn", error.message);
  else tell(id, "bad", `Not verified. ${error.name === "Error" ? error.message : "The reply is malformed."}`);
}

async function publicKey() {
  if (!part("key").value) part("key").value = (await (await get("publickey")).text()).trim();
  key ??= rsaKey(part("key").value);
  if (!key) throw new NoAnswer("The public key below is no RSA key in base64 or PEM.");
  return key;
}

// Gives the head, or nothing unless it is verified as the present one.
async function showHead() {
  try {
    const signer = await publicKey();
    const { head, statement, logs } = checkedHead(await getJson("gethead"), signer);
    const isFresh = Math.abs(Date.now() - Date.parse(statement.time)) <= OLDEST_STATEMENT;
    if (isFresh) {
      tell("head-verdict", "good", "Verified: the head is signed by the key, just now.");
    } else {
      tell("head-verdict", "warn", `It was signed at ${statement.time}: this is an old reply, or a clock is wrong.`);
    }
    part("head").replaceChildren(headView(head));
    part("logs").replaceChildren(...logs.map(logView));
    part("logs-section").hidden = !logs.length;
    return isFresh ? head : undefined;
  } catch (error) {
    tellFailure("head-verdict", error);
    part("head").replaceChildren();
    part("logs-section").hidden = true;
  }
}

const lookedUpForm = (name) => name.toLowerCase().replace(/\.$/, "").replace(/^(\*\.)?(www\.)?(?=.)/, "");

// People paste whole addresses, and names in other scripts.
function hostIn(typed) {
  try {
    return new URL(`http://${typed.trim().replace(/^(\w+:\/\/)?(\*\.)?/, "")}`).hostname.replace(/\.$/, "");
  } catch {
    throw new NoAnswer("That is no domain name.");
  }
}

async function certificatesOf(ids) {
  const ders = checkedPayloads(await getJson(`getcertpayloads?ids=${ids.map(toHex).join("")}`), ids);
  return ders.map((der, n) => ({ ...described(der), id: toHex(ids[n]) }));
}

async function domainView({ name, certificates: ids, policies }, onFailure) {
  const [own, issuers] = [tag("ul"), tag("ul")];
  const chains = tag("details", [tag("summary", "Their issuers"), issuers], { hidden: true });
  const more = tag("button", [], { hidden: true, onclick: () => showMore().catch(onFailure) });
  let shown = 0;

  async function showMore() {
    const found = await certificatesOf(ids.slice(shown, (shown += IDS_AT_ONCE)));
    for (const each of found.sort((a, b) => b.notAfter - a.notAfter)) {
      const isOwn = each.names.some((other) => other === name || lookedUpForm(other) === name);
      (isOwn ? own : issuers).append(certificateView(each));
    }
    chains.hidden = !issuers.children.length;
    more.hidden = shown >= ids.length;
    more.textContent = `Show more (${(ids.length - shown).toLocaleString("en")} left)`;
  }

  for (let at = 0; at < policies.length; at += IDS_AT_ONCE) {
    const some = policies.slice(at, at + IDS_AT_ONCE);
    checkPolicies(await getJson(`getpayloads?ids=${some.map(toHex).join("")}`), some);
  }
  if (ids.length) await showMore();
  const held = ids.length ? `${counted(ids.length, "certificate")}, issuers included` : "no certificate";
  const alsoHeld = policies.length ? `, and ${counted(policies.length, "policy", "policies")}` : "";
  return tag("div", [tag("h2", name), tag("p", `The map has ${held}${alsoHeld}.`), own, chains, more]);
}

// The map can switch between the two replies, so it asks again while their roots differ.
async function proofAndHead(host, [pause, ...later] = PAUSES) {
  const [reply, head] = await Promise.all([getJson(`getproof?domain=${encodeURIComponent(host)}`), showHead()]);
  const proof = checkedProofs(reply, lookedUpForm(host), await publicKey());
  if (!head || head.root === proof.root || !pause) return { ...proof, head };
  await new Promise((resolve) => setTimeout(resolve, pause));
  return proofAndHead(host, later);
}

function tellVerdict({ root, head, unshown }) {
  const isPresent = head?.root === root;
  const doubt = head ? `is not that of head ${head.number}` : "has no present head";
  const ofRoot = isPresent
    ? `Verified: the proof leads to the signed root of head ${head.number}.`
    : `This answer may be old: its root is signed, but ${doubt}.`;
  const ofParent = unshown && ` The server did not show ${unshown}. Unless that is a public suffix, certificates may be missing.`;
  tell("verdict", isPresent && !unshown ? "good" : "warn", ofRoot + ofParent);
}

async function lookUp() {
  const turn = ++lookups;
  const fail = (error) => {
    if (turn !== lookups) return;
    tellFailure("verdict", error);
    part("answer").replaceChildren();
  };
  tell("verdict", "", "Looking it up…");
  part("answer").replaceChildren();
  try {
    const found = await proofAndHead(hostIn(part("name").value));
    const views = await Promise.all(found.domains.reverse().map((domain) => domainView(domain, fail)));
    if (turn !== lookups) return;
    tellVerdict(found);
    part("answer").replaceChildren(...views);
  } catch (error) {
    fail(error);
  }
}

part("lookup").onsubmit = (event) => {
  event.preventDefault();
  lookUp();
};
part("pin").onsubmit = (event) => {
  event.preventDefault();
  key = null;
  if (part("name").value) lookUp();
  else showHead();
};
showHead();
setInterval(() => document.hidden || showHead(), REFRESH);
