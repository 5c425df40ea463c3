"""The responder's address, as it listens and as this machine reaches it."""

from runtime.setting_types import host_and_port
from runtime.settings import Settings

_DEFAULT = "127.0.0.1:8443"


def address_of(settings: Settings) -> tuple[str, int]:
    return host_and_port(settings.listen or _DEFAULT)


def url_of(settings: Settings, port: int | None = None) -> str:
    """`port` is the one that the kernel chose for port 0."""
    host, named_port = address_of(settings)
    scheme = "https" if settings.tls_certificate else "http"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port or named_port}"


def reachable(url: str) -> str:
    return url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
