// Asks the server, and shows only what has passed its checks.

import { rsaKey, toHex } from "./bytes.js";
import { described } from "./certificate.js";
import { checkedHead, checkedPayloads, checkedProofs } from "./checks.js";
import { certificateView, counted, headView, logView, tag } from "./views.js";

const IDS_AT_ONCE = 100; // a proxy may refuse a longer address
const [REFRESH, PATIENCE, OLDEST_STATEMENT] = [30_000, 60_000, 300_000]; // milliseconds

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

// Gives the head, or nothing if there is no verified one.
async function showHead() {
  try {
    const signer = await publicKey();
    const { head, statement, logs } = checkedHead(await getJson("gethead"), signer);
    if (Math.abs(Date.now() - Date.parse(statement.time)) <= OLDEST_STATEMENT) {
      tell("head-verdict", "good", "Verified: the head is signed by the key, just now.");
    } else {
      tell("head-verdict", "warn", `It was signed at ${statement.time}: this is an old reply, or a clock is wrong.`);
    }
    part("head").replaceChildren(headView(head));
    part("logs").replaceChildren(...logs.map(logView));
    part("logs-section").hidden = !logs.length;
    return head;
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

  if (ids.length) await showMore();
  const held = ids.length ? `${counted(ids.length, "certificate")}, issuers included` : "no certificate";
  const alsoHeld = policies.length ? `, and ${counted(policies.length, "policy", "policies")}` : "";
  return tag("div", [tag("h2", name), tag("p", `The map has ${held}${alsoHeld}.`), own, chains, more]);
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
    const host = hostIn(part("name").value);
    const [reply, head] = await Promise.all([getJson(`getproof?domain=${encodeURIComponent(host)}`), showHead()]);
    const { root, domains } = checkedProofs(reply, lookedUpForm(host), await publicKey());
    const views = await Promise.all(domains.reverse().map((domain) => domainView(domain, fail)));
    if (turn !== lookups) return;
    const which = head?.root === root ? `of head ${head.number}` : root.slice(0, 16) || "of an empty map";
    tell("verdict", "good", `Verified: the proof leads to the signed root ${which}.`);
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
