"""The one record of a run. `--json` prints it, and every report is drawn from it."""

from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from report.following import Following
from report.outage import Outage

RECORD_VERSION = 2

RunStatus = Literal["running", "done", "incomplete", "failed", "interrupted"]
ServerStatus = Literal[
    "pending", "running", "done", "incomplete", "unchanged", "skipped", "copied", "failed"
]

# The steps around the work. They have lines like any stage, so that a report shows all the time.
OVERHEAD = ("start-up", "storage", "checks", "plan", "measure", "stop map server", "wind up")


class DiskLimits(BaseModel):
    """Measured sequential speeds, in bytes a second. None where nothing was measured."""

    source_read: float | None = None
    array_read: float | None = None
    array_write: float | None = None


class StageRecord(BaseModel):
    """One stage of one wave: copy, parse, load, coalesce, tree, commit, or a rarer one."""

    name: str
    server: str | None = None
    wave: int | None = None
    start: float = 0  # seconds since the run began
    seconds: float = 0
    spread_seconds: float = 0  # of those, with jobs on the workers
    cpu_seconds: float = 0  # ours, workers included
    mysql_cpu_seconds: float | None = None  # None when MySQL runs elsewhere
    idle_seconds: float = 0  # of all the machine's cores together, waits for a disk included
    peak_memory: int = 0  # the largest of our processes
    workers: int = 1
    rows: int = 0
    bytes: int = 0  # the stage's own data: bundles copied or read, rows sent
    disk_read: int = 0  # what our processes and a local MySQL moved from and to disks
    disk_written: int = 0
    running: bool = False
    reused_jobs: int = 0  # that an earlier run had finished


class Counts(BaseModel):
    """rows = ingested + expired + rejected."""

    rows: int = 0
    ingested: int = 0
    expired: int = 0
    rejected: int = 0
    warnings: int = 0
    unfindable: int = 0  # of the ingested: no query for the leaf's names finds it
    unreadable_bundles: int = 0


class ServerRecord(Counts):
    name: str
    status: ServerStatus = "pending"
    bundles: int = 0  # read in this run
    bytes: int = 0  # their size


class RemainingLog(BaseModel):
    """What the source still held for the map when the run ended."""

    name: str
    bundles: int
    bytes: int
    # The planner's forecast. A record of version 1 has none.
    seconds: float | None = None
    database_bytes: int | None = None


class RunRecord(Counts):
    version: int = RECORD_VERSION
    id: str
    command: str
    status: RunStatus = "running"
    error: str | None = None
    started: datetime
    seconds: float = 0
    cores: int = 1
    as_of: datetime | None = None
    root: str | None = None
    load: Literal["sql", "import"] | None = None  # `import` if any of its waves was imported
    database_growth: int | None = None  # bytes
    scratch_peak: int = 0  # bytes
    sightings: int = 0  # new certificates for watched domains
    work_per_byte: float = 1  # of its bundles, as planned; 1 for live rows in an empty map
    limits: DiskLimits = DiskLimits()
    servers: list[ServerRecord] = []
    stages: list[StageRecord] = []
    remaining: list[RemainingLog] = []
    notes: list[str] = []  # what the operator should know: gaps, unreadable bundles, advice
    outcome: str | None = None  # one sentence, where the counts do not say it
    outage: Outage | None = None  # if it stopped or started the map server
    following: Following | None = None
    killed: bool = False  # its status stays `running`. Whoever reads the record finds that out
    idle: bool = False  # it found nothing to do
    refused_at_terminal: bool = False  # nothing was changed, and a person has seen why

    @property
    def ended(self) -> datetime:
        """Or when it was last heard of."""
        return self.started + timedelta(seconds=self.seconds)

    @property
    def work(self) -> list[StageRecord]:
        return [stage for stage in self.stages if stage.name not in OVERHEAD]
