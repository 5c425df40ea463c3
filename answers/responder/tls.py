"""The certificate for HTTPS. A renewed one is taken up without a restart."""

import asyncio
import logging
import ssl
from dataclasses import dataclass
from pathlib import Path

from common.errors import Refused
from common.text import printable

_SECONDS_BETWEEN_LOOKS = 2


@dataclass(frozen=True)
class TlsFiles:
    certificate: Path
    key: Path | None  # else it is in the certificate's file

    @property
    def paths(self) -> list[Path]:
        return [each for each in (self.certificate, self.key) if each]

    def load(self) -> ssl.SSLContext:
        context, files = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), " and ".join(map(str, self.paths))
        try:
            context.load_cert_chain(self.certificate, self.key, password="")  # never ask for one
        except ssl.SSLError:
            raise Refused(
                f"TLS cannot use {printable(files)}. tls_certificate must be a certificate chain "
                "in PEM, and tls_key its private key, without a password."
            ) from None
        except OSError as error:
            raise Refused(f"TLS cannot read {printable(files)}: {error.strerror}.") from None
        return context


class Tls:
    def __init__(self, files: TlsFiles) -> None:
        self._files = files
        self._stamps, self.context = self._read_stamps(), files.load()

    async def follow_renewals(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            if (stamps := self._read_stamps()) != self._stamps:
                self._stamps = stamps
                try:
                    self.context = self._files.load()
                except Refused as error:
                    logging.getLogger("ingest").warning(f"{error} The old certificate stays.")

    def _read_stamps(self) -> list[int]:
        try:
            return [path.stat().st_ctime_ns for path in self._files.paths]
        except OSError:
            return []
