"""The tables whose files we can write: their records, and their definitions as MySQL shows them."""

from dataclasses import dataclass
from typing import NamedTuple

from ctmap.ids import SHARDS

_TYPES = {
    "id": "varbinary(32)",
    "label": "varchar(300) CHARACTER SET ascii COLLATE ascii_bin",
    "blob": "longblob",
    "time": "datetime",
    "shard": "tinyint unsigned GENERATED ALWAYS AS ((ord(left({},1)) >> 3)) STORED",
    "serial": "bigint",
}


class Field(NamedTuple):
    name: str
    kind: str = "id"
    nullable: bool = False

    def definition(self, first: str) -> str:
        words = [self.name, _TYPES[self.kind].format(first)]
        if not self.nullable:
            words.append("NOT NULL AUTO_INCREMENT" if self.kind == "serial" else "NOT NULL")
        elif self.kind != "blob":
            words.append("DEFAULT NULL")
        return " ".join(words)


@dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...]
    primary: tuple[str, ...]
    secondary: str | None = None  # the one column of its other index

    @property
    def is_sharded(self) -> bool:
        return "shard" in self.primary

    @property
    def given(self) -> list[str]:
        """The columns that rows come with. The writer fills in the others."""
        return [field.name for field in self.fields if field.kind not in ("shard", "serial")]

    @property
    def order(self) -> list[str]:
        """The first of the given columns, by which rows are sorted and told apart."""
        return [name for name in self.given if name in self.primary] or self.given[:1]

    @property
    def form(self) -> tuple[list[tuple[str, bool]], list[tuple[list[int], int]]]:
        """As the native core takes it."""
        names = [field.name for field in self.fields]

        def numbers(*chosen: str) -> list[int]:
            return [names.index(name) for name in dict.fromkeys(chosen)]

        indexes = [(numbers(*self.primary, *names), len(self.primary))]
        if self.secondary:
            entry = numbers(self.secondary, *self.primary)
            indexes.append((entry, len(entry) if self.is_sharded else 1))
        return [(field.kind, field.nullable) for field in self.fields], indexes

    def definition(self, partitions: int = 0) -> str:
        """What follows the table's name."""
        lines = [field.definition(self.fields[0].name) for field in self.fields]
        lines.append(f"PRIMARY KEY ({','.join(self.primary)})")
        if self.secondary:
            key = f"KEY {self.secondary}" if self.is_sharded else "UNIQUE KEY key_UNIQUE"
            lines.append(f"{key} ({self.secondary})")
        table = f"( {', '.join(lines)} ) ENGINE=InnoDB DEFAULT CHARSET=binary"
        if partitions and self.is_sharded:
            return f"{table} /*!50100 PARTITION BY HASH (shard) PARTITIONS {partitions} */"
        return table

    @property
    def live_definition(self) -> str:
        return self.definition(SHARDS)


def _sharded(key: str, *rest: Field, also_key: str = "", secondary: str | None = None) -> Layout:
    primary = (key, "shard", also_key) if also_key else (key, "shard")
    return Layout((Field(key), Field("shard", "shard"), *rest), primary, secondary)


LAYOUTS = {
    "certs": _sharded(
        "cert_id",
        Field("parent_id", nullable=True),
        Field("expiration", "time"),
        Field("payload", "blob", True),
    ),
    "domains": _sharded("domain_id", Field("domain_name", "label", True), secondary="domain_name"),
    "domain_certs": _sharded(
        "domain_id", Field("cert_id"), also_key="cert_id", secondary="cert_id"
    ),
    "domain_payloads": _sharded(
        "domain_id",
        Field("cert_ids", "blob", True),
        Field("cert_ids_id", nullable=True),
        Field("policy_ids", "blob", True),
        Field("policy_ids_id", nullable=True),
    ),
    "tree": Layout(
        (Field("key32"), Field("value", "blob"), Field("id", "serial")), ("id",), "key32"
    ),
}
