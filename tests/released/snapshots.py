"""A map with its folders, saved into an archive and put back.

The archive has a folder for each story: `schema.sql`, `rows.sql`, `state.json`, and the source, the
store and the data folder. The first release's stories share one `ENGINE.sql` as their schema.
"""

import os
import re
import shutil
import tarfile
from contextlib import closing
from hashlib import sha256

import pymysql

FOLDER = "@FOLDER@"  # an open wave holds the path of its bundles
_END = "\n;;\n"
_TABLESPACE_DISCARDED = 1814


def connect(map_):
    """Not the product's connection, which may change."""
    return closing(pymysql.connect(**map_.target.arguments, autocommit=True))


def rows(link, sql, *parameters):
    with link.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return cursor.fetchall()


def _definitions(link, database):
    """The statement that makes each table and procedure, by the statement that drops it."""
    found = {}
    for (table,) in rows(link, "SHOW TABLES"):
        text = rows(link, f"SHOW CREATE TABLE {table}")[0][1]
        found[f"DROP TABLE {table}"] = re.sub(r" AUTO_INCREMENT=\d+", "", _text(text))
    for _, name, *_ in rows(link, "SHOW PROCEDURE STATUS WHERE Db = %s", database):
        text = rows(link, f"SHOW CREATE PROCEDURE {name}")[0][2]
        found[f"DROP PROCEDURE {name}"] = re.sub(r" DEFINER=\S+", "", _text(text))
    return found


def _text(value):
    return value.decode() if isinstance(value, bytes) else value


def _literal(value):
    return (
        f"X'{value.hex()}'"
        if isinstance(value, bytes)
        else pymysql.converters.escape_item(value, "utf8")
    )


def schema_of(map_):
    with connect(map_) as link:
        link.select_db(map_.target.database)
        return _definitions(link, map_.target.database)


def scratch_of(map_):
    """The folder of this map's runs, which goes by its server and its database."""
    with connect(map_) as link:
        identity = f"{_text(rows(link, 'SELECT @@server_uuid')[0][0])}/{map_.target.database}"
    own = f"ct-ingest-{sha256(identity.encode()).hexdigest()[:12]}"
    return map_.folder / "data" / "scratch" / own


def save(map_):
    """Into the map's own folder."""
    statements, scratch = [], scratch_of(map_)
    with connect(map_) as link:
        link.select_db(map_.target.database)
        # A piece's row is a digest, and then the path of its file.
        rows(
            link, "UPDATE ingest_pieces SET result = REPLACE(result, %s, '@SCRATCH@')", str(scratch)
        )
        for (table,) in rows(link, "SHOW TABLES"):
            statements += _filling(link, _text(table))
        for name, event, table, body, timing, *_ in rows(link, "SHOW TRIGGERS"):
            statements.append(
                f"CREATE TRIGGER {name} {timing} {event} ON {table} FOR EACH ROW {_text(body)}"
            )
        (map_.folder / "state.json").write_bytes(rows(link, "SELECT state FROM ingest_state")[0][0])
    (map_.folder / "rows.sql").write_text(_END.join(statements))
    (map_.folder / "schema.sql").write_text(_END.join(schema_of(map_).values()))
    if scratch.exists():
        scratch.rename(map_.folder / "pieces")
    replace_in_json(map_.folder, str(map_.folder), FOLDER)


def _filling(link, table):
    """The statements that bring an empty table into this one's state."""
    columns = rows(link, f"SHOW COLUMNS FROM {table}")
    names = ", ".join(f"`{each[0]}`" for each in columns if each[0] != "shard")
    try:
        found = rows(link, f"SELECT {names} FROM {table}")
    except pymysql.MySQLError as error:
        if error.args[0] != _TABLESPACE_DISCARDED:
            raise
        yield f"ALTER TABLE {table} DISCARD TABLESPACE"
        return
    if table == "ingest_state":
        yield f"INSERT INTO {table} VALUES (1, {found[0][1]}, @state)"
    elif found:
        values = ",\n".join(f"({', '.join(map(_literal, row))})" for row in found)
        yield f"INSERT INTO {table} ({names}) VALUES\n{values}"
    if rows(link, f"SHOW INDEX FROM {table} WHERE Comment = 'disabled'"):
        yield f"ALTER TABLE {table} DISABLE KEYS"


def pack(folder, file):
    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(file, "w:xz") as archive:
        for each in sorted(folder.iterdir()):
            archive.add(each, each.name, filter=without_owner)


def restore(map_, saved, engine):
    """Whatever the database held before, it is then as the release left it."""
    shutil.copytree(saved, map_.folder, dirs_exist_ok=True)
    replace_in_json(map_.folder, FOLDER, str(map_.folder))
    own = saved / "schema.sql"
    schema = (own if own.exists() else saved.parent / f"{engine}.sql").read_text().split(_END)
    with connect(map_) as link:
        rows(link, f"CREATE DATABASE IF NOT EXISTS {map_.target.database} CHARACTER SET binary")
        link.select_db(map_.target.database)
        rows(link, "SET sql_mode = 'STRICT_ALL_TABLES'")
        for trigger, *_ in rows(link, "SHOW TRIGGERS"):
            rows(link, f"DROP TRIGGER {trigger}")
        for drop, definition in _definitions(link, map_.target.database).items():
            # Emptying is far quicker than creating partitions again.
            if definition in schema and "PARTITION BY" in definition and "DROP TABLE" in drop:
                schema.remove(definition)
                rows(link, drop.replace("DROP TABLE", "DELETE FROM"))
            else:
                rows(link, drop)
        rows(link, "SET @state = %s", (map_.folder / "state.json").read_text())
        for statement in (*schema, *(map_.folder / "rows.sql").read_text().split(_END)):
            rows(link, statement)
        if (pieces := map_.folder / "pieces").exists():
            scratch = str(shutil.move(pieces, scratch_of(map_)))
            rows(
                link, "UPDATE ingest_pieces SET result = REPLACE(result, '@SCRATCH@', %s)", scratch
            )


def replace_in_json(folder, old, new):
    for file in folder.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(os.fsencode(old), os.fsencode(new)))
