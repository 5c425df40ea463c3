"""What the MySQL user may do, and the statements that allow all that we will ever ask."""

import math
import re
from dataclasses import dataclass

from db.connection import Database

FOR_A_RUN = ("SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP", "ALTER", "CREATE ROUTINE")
# What the others are needed for. Those of the second table hold for the whole server.
_ON_THE_MAP = {
    "ALTER ROUTINE": "to install our procedures in a map that F-PKI made",
    "EXECUTE": "to check the procedures",
    "LOCK TABLES": "to import",
    "TRIGGER": "to see, before an import, that no trigger depends on a table",
}
_ON_THE_SERVER = {
    "RELOAD": "to flush MySQL's log, and to import",
    "PROCESS": "to see the map server's statements and wait for them, and to import",
    "REPLICATION CLIENT": "to see, before an import, that the server is no replica",
    "INNODB_REDO_LOG_ENABLE": "once the map server has started, since it turns the redo log off",
}
_ALL = "ALL PRIVILEGES"
_LINE = re.compile(r"(GRANT|REVOKE) (.+?) ON (?:\*|([`\"])(.+?)\3)\.\* (?:TO|FROM) ")


@dataclass(frozen=True)
class Grants:
    account: str
    database: str  # as GRANT spells it, where _ is a wildcard
    on_map: set[str]
    on_server: set[str]

    def lacking(self, *privileges: str) -> list[str]:
        return [each for each in privileges if not self._has(each)]

    @property
    def wanted(self) -> dict[str, str]:
        """What is lacking that a first run can do without, and what it is for."""
        return {n: why for n, why in (_ON_THE_MAP | _ON_THE_SERVER).items() if not self._has(n)}

    @property
    def statements(self) -> list[str]:
        """Empty if nothing is lacking."""
        found = []
        # ALL, and not just the rest: this grant would hide one on a pattern of names.
        if self.lacking(*FOR_A_RUN, *_ON_THE_MAP):
            found.append(f"GRANT ALL ON `{self.database}`.* TO {self.account};")
        if lacking := self.lacking(*_ON_THE_SERVER):
            found.append(f"GRANT {', '.join(lacking)} ON *.* TO {self.account};")
        return found

    def _has(self, privilege: str) -> bool:
        held = self.on_server if privilege in _ON_THE_SERVER else self.on_map
        return privilege in held or _ALL in held


def read_grants(db: Database, database: str | None = None) -> Grants:
    """For the map's database, or another one. Neither has to exist."""
    database = database or db.target.database
    on_server, revoked, by_name = set[str](), set[str](), dict[str, set[str]]()
    has_patterns = not db.variable("partial_revokes")
    for (line,) in db.rows("SHOW GRANTS"):  # with those of the active roles
        if not (match := _LINE.match(line)):
            continue
        privileges, name = {each.strip() for each in match[2].split(",")}, match[4]
        if not name:
            on_server |= privileges
        elif name == database or (has_patterns and db.value("SELECT %s LIKE %s", database, name)):
            (by_name.setdefault(name, set()) if match[1] == "GRANT" else revoked).update(privileges)
    # MySQL goes by one fitting name: that with the latest wildcard, and among equals by any.
    best = max(map(_first_wildcard, by_name), default=0)
    counting = [held for name, held in by_name.items() if _first_wildcard(name) == best]
    on_map = min(counting, key=lambda held: (_ALL in held, len(held)), default=set[str]())
    exact = database.replace("_", "\\_") if has_patterns else database
    return Grants(account_of(db), exact, on_map | (on_server - revoked), on_server)


def _first_wildcard(name: str) -> float:
    found = re.search(r"(?<!\\)[%_]", name)
    return found.start() if found else math.inf


def account_of(db: Database) -> str:
    parts = str(db.value("SELECT CURRENT_USER()")).rsplit("@", 1)
    return "@".join("'" + part.replace("\\", "\\\\").replace("'", "''") + "'" for part in parts)
