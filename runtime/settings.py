"""The one model of all settings. `flows.settings` fills it."""

import os
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Any

import platformdirs
from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    PrivateAttr,
    SecretStr,
)

from planning.settings import PlanSettings
from runtime.setting_types import (
    Address,
    Domains,
    Duration,
    Engine,
    Folder,
    Load,
    Names,
    OnDuplicate,
    Place,
    Size,
    TimeOrNow,
)

SETTINGS_FILE = "ingest.toml"


def cores() -> int:
    return len(os.sched_getaffinity(0))


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    source: Place | None = Field(None, description="Folder of server folders, or host:path.")
    store: Folder | None = Field(None, description="Folder that receives the copies.")
    scratch: Folder | None = Field(
        None, description="Folder for sorted runs. Default: scratch in the data folder."
    )
    data_dir: Folder | None = Field(
        None,
        description="Folder for the private MySQL and run records. "
        "Default: beside the store, else in the user's data folder.",
    )
    db: SecretStr | None = Field(
        None, description="SQLAlchemy URL of the map's database. Default: a private MySQL."
    )
    mysql_folder: Folder | None = Field(
        None,
        description="Where this machine sees MySQL's data folder, for an import. "
        "Default: where MySQL says it is.",
    )
    as_of: TimeOrNow = Field(
        None, description="Certificates that expired before this time are left out. Default: now."
    )
    workers: int | None = Field(
        None,
        ge=1,
        description="Bundles or logs' replies read at once. Default: one a core.",
    )
    db_workers: int | None = Field(
        None,
        ge=1,
        description="Processes that talk to MySQL. Default: cores + 2, at most 128. "
        "A number above both is lowered.",
    )
    engine: Engine | None = Field(
        None, description="Table engine of a new map: innodb (default) or myisam."
    )
    on_duplicate: OnDuplicate = Field(
        "keep",
        description="What happens to a certificate that is stored: keep (default) or overwrite.",
    )
    link_looked_up: bool | None = Field(
        None,
        description="Also link a certificate to its names as clients look them up: in lower case, "
        "without `*.` and `www.`. The map keeps this setting. Default: true.",
    )
    load: Load = Field(
        "auto",
        description="How rows reach MySQL: sql, import (of table files that we build), "
        "or auto (default), which imports when that is safe and cheaper.",
    )
    limit_bundles: int | None = Field(None, ge=1, description="Take each log's first N bundles.")
    wave_bundles: int | None = Field(
        None, ge=1, description="Bundles in a wave. Default: as many as fit the scratch space."
    )
    pieces_from: Size = Field(
        ByteSize(100 * 10**6),
        description="A wave with this much in bundles keeps its finished jobs through a stop. "
        "A smaller one is done again. Default: 100MB.",
    )
    compact_from: Size = Field(
        ByteSize(10**9),
        description="What the map may take beyond 1.3 times its size in full pages. "
        "Default: 1GB, which is what InnoDB reserves in its files.",
    )
    loose: bool = Field(False, description="Also read loose FIRST-LAST.csv files.")
    strict: bool = Field(False, description="Exit with 3 when a row was rejected.")
    delete_copies: bool = Field(False, description="Delete each copy once it is in the map.")
    copy_streams: int | None = Field(
        None, ge=1, description="Parallel copy streams. Default: 1 for a spinning disk."
    )
    keep_free: Size = Field(
        ByteSize(10**9), description="Space that a run leaves on each disk. Default: 1GB."
    )
    map_server_unit: str | None = Field(
        None, description="The map server's systemd unit, which is stopped for the switch."
    )
    map_server_stopped: bool = Field(
        False, description="Go on despite signs of a running F-PKI map server that has no unit."
    )
    sole_writer: bool | None = Field(
        None,
        description="Refuse the map server's own updates. The map keeps this setting. "
        "Default: true.",
    )
    listen: Address | None = Field(
        None,
        description="HOST:PORT where the responder answers. With it, `serve` runs the responder, "
        "and `status` asks it. Default for `respond`: 127.0.0.1:8443.",
    )
    signing_key: Folder | None = Field(
        None,
        description="The RSA key that signs roots, in PEM. Default: one made in the data folder.",
    )
    tls_certificate: Folder | None = Field(
        None, description="PEM file of a certificate chain. With it, the responder speaks HTTPS."
    )
    tls_key: Folder | None = Field(
        None, description="PEM file of that certificate's key. Default: the certificate's file."
    )
    responder_workers: int | None = Field(
        None, ge=1, description="Processes that answer. Default: one for each core, at most 32."
    )
    responder_memory: Size | None = Field(
        None,
        description="What all those processes use for caches and buffers. "
        "Default: 512MiB for each, within a quarter of the machine's memory.",
    )
    dask: str | None = Field(None, description="Address of a Dask scheduler to do the work.")
    buffer_pool: Size | None = Field(
        None, description="The private MySQL's buffer pool. Default: 40% of memory."
    )
    unsafe_no_doublewrite: bool = Field(
        False,
        description="Run the private MySQL without doublewrite: a power cut can destroy the map.",
    )
    fetch: Names = Field(
        (),
        description="Logs that `follow` and a scheduled pick-up fetch: "
        "names, patterns such as `xenon*`, or all.",
    )
    log_list: str | None = Field(
        None, description="File or URL of the list of logs and their keys. Default: Chrome's."
    )
    contact: str | None = Field(
        None, description="Your e-mail address, sent to the logs. Without one, some limit you more."
    )
    fetch_connections: int = Field(
        16, ge=1, le=256, description="Requests at once to one log's host. Default: 16."
    )
    notify: SecretStr | None = Field(
        None, description="Apprise URLs, with spaces between, that hear of failures and staleness."
    )
    watch: Domains = Field(
        (), description="Domains whose new certificates are kept, and told to those receivers."
    )
    stale_after: Duration = Field(
        timedelta(hours=36),
        description="The map is stale when no run has succeeded for so long. Default: 36h.",
    )
    metrics_file: Folder | None = Field(
        None, description="File that is kept up to date with Prometheus metrics."
    )
    storage: dict[str, Any] | None = Field(None, description="The disk layout.")

    _origins: dict[str, str] = PrivateAttr(default_factory=dict)
    _configured_source: str | None = PrivateAttr(None)

    @property
    def configured_source(self) -> str | None:
        """The source in ingest.toml or in its variable, even if a flag names another."""
        return self._configured_source

    def origin(self, name: str) -> str:
        """Where a setting came from: a flag, a variable, a file or `default`."""
        return self._origins.get(name, "default")

    @property
    def data_folder(self) -> Path:
        if self.data_dir:
            return self.data_dir
        if self.store:
            # Beside a mount point would be another disk.
            beside = self.store if self.store.is_mount() else self.store.parent
            return beside / "ct-ingest-data"
        return platformdirs.user_data_path("ct-ingest")

    @property
    def scratch_folder(self) -> Path:
        return self.scratch or self.data_folder / "scratch"

    @property
    def for_planning(self) -> PlanSettings:
        return PlanSettings(
            **{each.name: getattr(self, each.name) for each in fields(PlanSettings)}
        )

    @property
    def parse_processes(self) -> int:
        return self.workers or cores()

    @property
    def db_processes(self) -> int:
        # Two more than the cores keep them busy while workers wait for MySQL and the disk.
        # MySQL allows 151 connections by default. More than 128 help only with as many cores.
        most = max(128, cores() + 2) if self.db_workers else 128
        return min(most, self.db_workers or cores() + 2)
