"""Logs on loopback: made-up ones in both protocols, their archives, and the two recordings."""

import json
import re
import zipfile
from base64 import b64decode, b64encode
from functools import cache, cached_property
from hashlib import sha256
from pathlib import Path
from urllib.parse import parse_qsl

from cryptography.hazmat.primitives.asymmetric import ec, rsa
from isal import igzip

from synthetic.static_log import TILE, SyntheticLog, Tree, sized
from tests.support.log_entries import small_entry
from tests.support.log_server import NOT_FOUND, Reply, Server, json_reply

KINDS = ("rfc6962", "static")
RECORDINGS = Path(__file__).parents[1] / "recorded_logs"
_TILE_PATH = re.compile(r"tile/(\d|data)/((?:x\d{3}/)*\d{3})(?:\.p/(\d{1,3}))?")
_BAD_REQUEST = Reply(b"Bad Request\n", 400)


@cache
def _rsa_key():
    return rsa.generate_private_key(65537, 2048)


def _text(data):
    return b64encode(data).decode()


def write_log_list(path, *logs):
    operator = {"name": "Test", "email": ["ct@example.org"], "logs": [], "tiled_logs": []}
    for log in logs:
        operator["tiled_logs" if log.kind == "static" else "logs"].append(log.item)
    path.write_text(json.dumps({"version": "1.0", "operators": [operator]}))
    return path


def _listed(log, description):
    both = {"submission_url": log.url, "monitoring_url": log.address}
    key = {"key": _text(log.public_key), "log_id": _text(sha256(log.public_key).digest())}
    urls = both if log.kind == "static" else {"url": log.url}
    return {"description": description, "mmd": 60, **key, **urls}


def folder_name(url):
    return url.rstrip("/").replace("/", "_")


class LiveLog(Server, SyntheticLog):
    """It is as strict as the protocols allow: it knows only the sizes that it has signed.

    `special` maps an index to the entry that stands there in place of `entries(index)`.
    """

    def __init__(
        self, kind, size=600, *, key="ecdsa", name="test2036", special=None, entries=small_entry,
        page=64, indexed=None,
    ):  # fmt: skip
        assert kind in KINDS
        Server.__init__(self, name)
        self.kind, self.special, self._entries = kind, dict(special or {}), entries
        self.indexed = kind == "static" if indexed is None else indexed
        self.page = page
        self.refuses_over = None  # 403 for a request of more entries
        self.gzip_data = True
        self._signed = set()
        # A static log's name is not where it is read. Nothing listens under /submit/.
        url = self.address.replace(f"/{name}/", f"/submit/{name}/") if kind == "static" else None
        private = _rsa_key() if key == "rsa" else ec.generate_private_key(ec.SECP256R1())
        SyntheticLog.__init__(self, url or self.address, self._entry, private)
        self.folder = folder_name(self.url)
        self.item = _listed(self, f"Test '{name}'")
        self.grow(size)

    def _entry(self, index):
        return self.special.get(index) or self._entries(index)

    def extensions(self, index):
        return super().extensions(index) if self.indexed else b""

    def grow(self, count):
        self._signed.add(len(self.tree.levels[0]) + count)
        super().grow(count)

    def show(self, size):
        """Serve a head of this size, as a frontend that lags does. `grow(0)` ends that."""
        self._signed.add(size)
        self.size = size

    def fork(self, at, size=None):
        """Sign another history, with other entries from this index on."""
        before, size = self._entries, size or self.size
        self._entries = lambda index: before(index) if index < at else small_entry(index, "forked")
        self.tree = Tree()
        self.grow(size)

    def columns(self, index):
        """Columns 0 to 4 of the entry's row."""
        entry = self.entry(index)
        chain = [b64encode(der) for der in entry.chain]
        start = self.url.rstrip("/").encode(), b"%d" % index
        chain_hash = sha256(b"".join(chain)).hexdigest().encode()
        return [*start, chain_hash, b64encode(entry.certificate), b";".join(chain)]

    def row(self, index):
        return b",".join([*self.columns(index), b"a.example.com,0.0,0.0\n"])

    def write_bundle(self, source, first, last, rows=None):
        """As the old downloader would. Gives the file."""
        path = source / self.folder / "bundled" / f"{first}-{last}.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = map(self.row, range(first, last + 1)) if rows is None else rows
        path.write_bytes(igzip.compress(b"".join(rows), 1))
        return path

    def answer(self, path):
        if self.kind == "static":
            content = self.file(path)
            packed = self.gzip_data and path.startswith("tile/data/")
            return NOT_FOUND if content is None else Reply(content, gzip=packed)
        request, _, query = path.partition("?")
        method = {
            "ct/v1/get-sth": self._get_sth,
            "ct/v1/get-entries": self._get_entries,
            "ct/v1/get-proof-by-hash": self._get_proof,
            "ct/v1/get-sth-consistency": self._get_consistency,
        }.get(request)
        try:
            return method(**dict(parse_qsl(query))) if method else NOT_FOUND
        except (TypeError, ValueError):
            return _BAD_REQUEST

    def file(self, path):
        """What stands at this path under the monitoring URL."""
        if path == "checkpoint":
            return self.checkpoint()
        if tile := _TILE_PATH.fullmatch(path):
            return self.tile(tile[1], int(re.sub(r"\D", "", tile[2])), int(tile[3] or TILE))
        return self.issuers.get(path.removeprefix("issuer/"))

    def tile(self, level, number, width):
        """A partial tile exists for a signed size, until the full one does."""
        shift = 0 if level == "data" else 8 * int(level)
        if width < TILE:
            signed = any(size >> shift == number * TILE + width for size in [*self._signed])
            if not signed or len(self.tree.levels[0]) >> shift >= (number + 1) * TILE:
                return None
        return super().tile(level, number, width)

    def _get_sth(self):
        size, timestamp = self.size, self.timestamp
        return json_reply({
            "tree_size": size,
            "timestamp": timestamp,
            "sha256_root_hash": _text(self.tree.root(0, size)),
            "tree_head_signature": _text(self.signature(size, timestamp)),
        })  # fmt: skip

    def _get_entries(self, start, end):
        start, end, size = int(start), int(end), len(self.tree.levels[0])
        if not 0 <= start <= end or start >= size:
            return _BAD_REQUEST
        if self.refuses_over and end - start >= self.refuses_over:
            return Reply(b"Forbidden\n", 403)
        stop = min(end + 1, size, (start // self.page + 1) * self.page)
        return json_reply({"entries": [self._served(index) for index in range(start, stop)]})

    def _served(self, index):
        entry = self.entry(index)
        chain = sized(3, b"".join(sized(3, der) for der in entry.chain))
        return {
            "leaf_input": _text(b"\0\0" + self.timestamped(index, entry)),
            "extra_data": _text(entry.precertificate + chain),
        }

    def _get_proof(self, hash, tree_size):
        if int(tree_size) not in self._signed:
            return _BAD_REQUEST
        leaf = b64decode(hash, validate=True)
        try:
            index = self.tree.levels[0].index(leaf, 0, int(tree_size))
        except ValueError:
            return NOT_FOUND
        path = audit_path(self.tree, index, 0, int(tree_size))
        return json_reply({"leaf_index": index, "audit_path": [*map(_text, path)]})

    def _get_consistency(self, first, second):
        first, second = int(first), int(second)
        if not (0 < first < second and {first, second} <= self._signed):
            return _BAD_REQUEST
        return json_reply({"consistency": [*map(_text, consistency(self.tree, first, 0, second))]})

    def files(self, issuers=True, gzip=False):
        """Each path and content of the static layout, at the present head."""
        yield "log.v3.json", json.dumps(self.item).encode()
        for path, content in self.tiles("data"):
            yield path, igzip.compress(content) if gzip else content
        for path, content in self.files_beside_data():
            if issuers or not path.startswith("issuer/"):
                yield path, content

    def write_folder(self, folder, **options):
        for path, content in self.files(**options):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
        return folder

    def write_zips(self, folder, entries_each=1 << 24, **options):
        """Each zip has its own data and level 0 tiles, and all the other files."""
        folder.mkdir(parents=True, exist_ok=True)
        files = list(self.files(**options))
        for number in range(max(1, -(-self.size // entries_each))):
            with zipfile.ZipFile(folder / f"{number:03}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                for path, content in files:
                    if path.startswith(("tile/data/", "tile/0/")):
                        digits = path.split("/", 2)[2].partition(".")[0]
                        tile = int(digits.replace("x", "").replace("/", ""))
                        if tile * TILE // entries_each != number:
                            continue
                    archive.writestr(path, content, compresslevel=1)
        return folder


def audit_path(tree, index, start, end):
    if end - start == 1:
        return []
    middle = _split(start, end)
    if index < middle:
        return [*audit_path(tree, index, start, middle), tree.root(middle, end)]
    return [*audit_path(tree, index, middle, end), tree.root(start, middle)]


def consistency(tree, old, start, end):
    if old == end:
        return [tree.root(start, end)] if start else []
    middle = _split(start, end)
    if old <= middle:
        return [*consistency(tree, old, start, middle), tree.root(middle, end)]
    return [*consistency(tree, old, middle, end), tree.root(start, middle)]


def _split(start, end):
    return start + (1 << (end - start - 1).bit_length() - 1)


class RecordedLog(Server):
    """What a real `sunlight` or `trillian` served for 600 entries. `show` picks an earlier head."""

    def __init__(self, name):
        super().__init__(name)
        self.files, self.size = RECORDINGS / name, 600
        self.kind = "static" if name == "sunlight" else "rfc6962"
        self.public_key = (self.files / "key.der").read_bytes()
        self.expected = self.files / "expected.tsv"
        self.url = "https://127.0.0.1/sun/" if self.kind == "static" else self.address
        self.item = _listed(self, name)
        self.folder = folder_name(self.url)

    def show(self, size):
        self.size = size

    def answer(self, path):
        if self.kind == "static":
            earlier = path == "checkpoint" and self.size != 600
            return self._file(f"checkpoint.{self.size}" if earlier else path)
        request, _, query = path.removeprefix("ct/v1/").partition("?")
        asked = dict(parse_qsl(query))
        if request == "get-sth":
            return self._file("get-sth.json" if self.size == 600 else f"get-sth_{self.size}.json")
        if request == "get-entries":
            start, end = int(asked["start"]), int(asked["end"])
            page = self._entries[start : min(end + 1, (start // 64 + 1) * 64)]
            return json_reply({"entries": page}) if page else _BAD_REQUEST
        if request == "get-proof-by-hash":
            return self._proof(b64decode(asked["hash"]), int(asked["tree_size"]))
        return self._file(f"{request}_{asked.get('first')}_{asked.get('second')}.json")

    def _proof(self, leaf, size):
        """The recorded one, or else one computed from the recorded leaves."""
        tree = Tree()
        for entry in self._entries[:size]:
            tree.append(b64decode(entry["leaf_input"]))
        if leaf not in tree.levels[0]:
            return NOT_FOUND
        index = tree.levels[0].index(leaf)
        recorded = self._file(f"get-proof-by-hash_{index}_{size}.json")
        path = [*map(_text, audit_path(tree, index, 0, size))]
        computed = json_reply({"leaf_index": index, "audit_path": path})
        return computed if recorded is NOT_FOUND else recorded

    @cached_property
    def _entries(self):
        pages = (self.files / f"get-entries_{start}_599.json.gz" for start in range(0, 600, 64))
        texts = (igzip.decompress(page.read_bytes()) for page in pages)
        return [entry for text in texts for entry in json.loads(text)["entries"]]

    def _file(self, name):
        if ".." in name or name.startswith("/") or not (self.files / name).is_file():
            return NOT_FOUND
        content, packed = (self.files / name).read_bytes(), name.startswith("tile/data/")
        return Reply(igzip.decompress(content) if packed else content, gzip=packed)
