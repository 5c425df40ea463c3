"""The page at `/`: the files in `static/`, and the public key with which it checks replies."""

from pathlib import Path

from answers.responder.replies import Reply

_TYPES = {".html": b"text/html", ".css": b"text/css", ".js": b"text/javascript"}
# Even if a name did become markup, it could run no script and reach no other host.
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def page_replies(public_key: str) -> dict[str, Reply]:
    """By address. No request's path ever names a file."""
    replies = {"/publickey": Reply(f"{public_key}\n".encode())}
    for file in (Path(__file__).parent / "static").iterdir():
        if kind := _TYPES.get(file.suffix):
            headers = [
                (b"content-type", kind + b"; charset=utf-8"),
                (b"content-security-policy", _POLICY),
                (b"x-content-type-options", b"nosniff"),
                (b"cache-control", b"no-cache"),
            ]
            address = "/" + file.name.removesuffix("index.html")
            replies[address] = Reply(file.read_bytes(), 200, headers)
    return replies
