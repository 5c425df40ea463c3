// Bytes, DER, SHA-256 and RSA. A browser has `crypto.subtle` only for pages that came by HTTPS.

export const fromText = (text) => new TextEncoder().encode(text);
export const toHex = (bytes) => Array.from(bytes, (b) => b.toString(16).padStart(2, "0")).join("");

export function fromBase64(text) {
  const raw = atob(text ?? "");
  return new Uint8Array(raw.length).map((_, at) => raw.charCodeAt(at));
}

export function joined(parts) {
  const all = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let at = 0;
  for (const part of parts) {
    all.set(part, at);
    at += part.length;
  }
  return all;
}

export function compare(a, b) {
  const at = a.findIndex((byte, index) => byte !== b[index]);
  return at < 0 || at >= b.length ? a.length - b.length : a[at] - b[at];
}

// The DER elements that follow each other in these bytes, up to the first broken one.
export function elements(bytes = []) {
  const found = [];
  for (let at = 0; at + 2 <= bytes.length; ) {
    const tag = bytes[at++];
    let size = bytes[at++];
    if (size > 127) {
      const digits = bytes.subarray(at, (at += size - 128));
      size = digits.reduce((sum, digit) => sum * 256 + digit, 0);
    }
    if (at + size > bytes.length) break;
    found.push({ tag, content: bytes.subarray(at, (at += size)) });
  }
  return found;
}

export const inside = (element) => elements(element?.content);

// SHA-256's constants are the first 32 bits of the fractions of the primes' roots.
function fractionsOfRoots(count, degree) {
  const found = [];
  for (let n = 2n, primes = []; found.length < count; n++) {
    if (primes.some((prime) => n % prime === 0n)) continue;
    primes.push(n);
    let root = 0n;
    for (let bit = 1n << 35n; bit; bit >>= 1n) {
      if ((root | bit) ** degree <= n << (32n * degree)) root |= bit;
    }
    found.push(Number(root & 0xffffffffn));
  }
  return Int32Array.from(found);
}

const START = fractionsOfRoots(8, 2n);
const ROUNDS = fractionsOfRoots(64, 3n);
const turn = (word, bits) => (word >>> bits) | (word << (32 - bits));

export function sha256(...parts) {
  const size = parts.reduce((sum, part) => sum + part.length, 0);
  const padding = new Uint8Array(8 + ((((55 - size) % 64) + 64) % 64));
  const view = new DataView(joined([...parts, [0x80], padding]).buffer);
  view.setBigUint64(view.byteLength - 8, BigInt(size) * 8n);
  const state = START.slice();
  const words = new Int32Array(64);
  for (let block = 0; block < view.byteLength; block += 64) {
    let [a, b, c, d, e, f, g, h] = state;
    for (let n = 0; n < 64; n++) {
      if (n < 16) {
        words[n] = view.getInt32(block + 4 * n);
      } else {
        const [x, y] = [words[n - 15], words[n - 2]];
        const mixed = (turn(x, 7) ^ turn(x, 18) ^ (x >>> 3)) + (turn(y, 17) ^ turn(y, 19) ^ (y >>> 10));
        words[n] = words[n - 16] + words[n - 7] + mixed;
      }
      const first = h + (turn(e, 6) ^ turn(e, 11) ^ turn(e, 25)) + ((e & f) ^ (~e & g)) + ROUNDS[n] + words[n];
      const second = (turn(a, 2) ^ turn(a, 13) ^ turn(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
      [h, g, f, e, d, c, b, a] = [g, f, e, (d + first) | 0, c, b, a, (first + second) | 0];
    }
    [a, b, c, d, e, f, g, h].forEach((word, n) => (state[n] += word));
  }
  return new Uint8Array(32).map((_, at) => state[at >> 2] >>> (24 - 8 * (at % 4)));
}

const SHA256_INFO = "3031300d060960864801650304020105000420";
const toNumber = (bytes) => BigInt(`0x0${toHex(bytes)}`);

// From a SubjectPublicKeyInfo in base64 or PEM. Null if it is no RSA key.
export function rsaKey(text) {
  try {
    const [info] = elements(fromBase64(text.replace(/-----[^-]*-----|\s/g, "")));
    const [numbers] = elements(inside(info)[1].content.subarray(1));
    const [modulus, exponent] = inside(numbers).map((each) => toNumber(each.content));
    return modulus >> 1000n && exponent > 1n ? { modulus, exponent } : null;
  } catch {
    return null;
  }
}

// PKCS #1 v1.5. The whole expected block is compared, so no padding is parsed.
export function isSigned({ modulus, exponent }, message, signature) {
  const size = Math.ceil(modulus.toString(16).length / 2);
  const end = `00${SHA256_INFO}${toHex(sha256(message))}`;
  const expected = BigInt(`0x0001${end.padStart(2 * size - 4, "f")}`);
  if (signature.length !== size) return false;
  let power = 1n;
  for (let rest = exponent, base = toNumber(signature); rest; rest >>= 1n) {
    if (rest & 1n) power = (power * base) % modulus;
    base = (base * base) % modulus;
  }
  return power === expected;
}
