"""What a worker is told at its start, and how it divides its memory."""

from dataclasses import dataclass, field

from answers.responder.tls import TlsFiles
from db.target import Target

LEAST_MEMORY, USUAL_MEMORY = 32 << 20, 512 << 20  # for each worker


@dataclass(frozen=True)
class WorkerConfig:
    target: Target
    signing_key: bytes = field(repr=False)  # PEM
    tls: TlsFiles | None
    memory: int
    number: int
    workers: int
    listener: int  # this and the next are file descriptors
    counters: int

    @property
    def cache_size(self) -> int:
        return self.memory * 6 // 16

    @property
    def largest_payload(self) -> int:
        """While one is read and checked, it takes up to three times its size."""
        return self.memory * 2 // 16

    @property
    def large_payloads_size(self) -> int:
        return self.memory * 3 // 16

    @property
    def buffers_size(self) -> int:
        """For long requests, and for replies that their clients have not taken yet."""
        return max(self.memory // 16, 8 << 20)

    @property
    def connections(self) -> int:
        return max(self.memory // 16 // (64 << 10 if self.tls else 8 << 10), 256)

    @property
    def queries_at_once(self) -> int:
        """Of each kind. MySQL allows 151 connections by default, and a run needs its own."""
        return max(1, min(8, 32 // self.workers))
