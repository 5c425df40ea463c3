"""Following the map's root, and signing it."""

import asyncio
import logging
from contextlib import suppress
from time import monotonic
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from pymysql import MySQLError

from answers.responder.batching import Batcher
from answers.responder.keys import sign_root
from common.errors import Refused
from db.errors import explain
from db.responding import RootReader, Served, Unprovable
from db.target import Target

_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_TRUSTED = 0.9  # so no root is served a second after the switch from it
_NO_MAP = {1049, 1146}  # no such database, no such table
NO_DATABASE = "the map's database does not answer"

log = logging.getLogger("ingest")


class SignedRoot(NamedTuple):
    served: Served
    signature: bytes


class Roots:
    def __init__(self, target: Target, key: RSAPrivateKey, tells: bool) -> None:
        """`tells`: this worker logs when the map goes and comes back."""
        self._reader, self._key, self._tells = RootReader(target), key, tells
        self._looks = Batcher(self._look, at_once=1)
        self._signed: SignedRoot | None = None
        self._trusted_until = self._failed_until = 0.0
        self._refusal = self._trouble = ""

    @property
    def trusted(self) -> SignedRoot | None:
        """The root, if it was read a moment ago."""
        return self._signed if monotonic() < self._trusted_until else None

    async def read(self) -> SignedRoot:
        """The root as of now. Raises Unprovable."""
        if monotonic() < self._failed_until:  # a crowd of requests must not hammer MySQL
            raise Unprovable(self._refusal)
        return await self._looks.fetch(())

    async def follow(self) -> None:
        while True:
            with suppress(Unprovable):
                await self._looks.fetch(())
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)

    async def _look(self, _: object) -> SignedRoot:
        began = monotonic()
        try:
            served = await asyncio.to_thread(self._reader.read)
        except Unprovable as error:
            raise self._failure(str(error), f"{error}. See `ingest status`.") from None
        except MySQLError as error:
            if error.args and error.args[0] in _NO_MAP:
                advice = "there is no map yet. The first wave of a run or a follower makes it."
                raise self._failure("there is no map yet", advice) from None
            raise self._failure(NO_DATABASE, explain(error)) from None
        except (Refused, ValueError) as error:
            raise self._failure("the map cannot be read", str(error)) from None
        if self._tells and served.root and not (self._signed and self._signed.served.root):
            log.warning(f"Root: {served.root.hex()}")  # only the first, or a follower would flood
        if self._signed and self._signed.served.root == served.root:
            self._signed = SignedRoot(served, self._signed.signature)
        else:
            self._signed = SignedRoot(served, sign_root(self._key, served.root))
        self._trusted_until, self._failed_until = began + _SECONDS_TRUSTED, 0
        self._tell("")
        return self._signed

    def _failure(self, refusal: str, trouble: str) -> Unprovable:
        self._trusted_until, self._failed_until = 0, monotonic() + _SECONDS_BETWEEN_LOOKS
        self._refusal = refusal
        self._tell(trouble)
        return Unprovable(refusal)

    def _tell(self, trouble: str) -> None:
        if self._tells and trouble != self._trouble:
            log.warning(f"Clients get 503: {trouble}" if trouble else "Clients are answered now.")
        self._trouble = trouble
