"""A map with its folders, saved into an archive and put back.

The archive has each engine's `ENGINE.sql`, and a folder for each story: `rows.sql`, `state.json`,
and the source, the store and the data folder.
"""

import os
import re
import shutil
import tarfile
from contextlib import closing

import pymysql

from tests.released import RECORDED

ARCHIVE = RECORDED / "maps.tar.xz"
_FOLDER = "@FOLDER@"  # an open wave holds the path of its bundles
_END = "\n;;\n"


def _connect(map_):
    """Not the product's connection, which may change."""
    return closing(pymysql.connect(**map_.target.arguments, autocommit=True))


def _rows(link, sql, *parameters):
    with link.cursor() as cursor:
        cursor.execute(sql, parameters or None)
        return cursor.fetchall()


def _definitions(link, database):
    """The statement that makes each table and procedure, by the statement that drops it."""
    found = {}
    for (table,) in _rows(link, "SHOW TABLES"):
        text = _rows(link, f"SHOW CREATE TABLE {table}")[0][1]
        found[f"DROP TABLE {table}"] = re.sub(r" AUTO_INCREMENT=\d+", "", _text(text))
    for _, name, *_ in _rows(link, "SHOW PROCEDURE STATUS WHERE Db = %s", database):
        text = _rows(link, f"SHOW CREATE PROCEDURE {name}")[0][2]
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
    with _connect(map_) as link:
        link.select_db(map_.target.database)
        return _definitions(link, map_.target.database)


def save(map_, engine):
    """Into the map's own folder."""
    statements = []
    with _connect(map_) as link:
        link.select_db(map_.target.database)
        for (table,) in _rows(link, "SHOW TABLES"):
            columns = _rows(link, f"SHOW COLUMNS FROM {table}")
            names = ", ".join(f"`{each[0]}`" for each in columns if each[0] != "shard")
            rows = _rows(link, f"SELECT {names} FROM {table}")
            if table == "ingest_state":
                [(_, version, state)] = rows
                (map_.folder / "state.json").write_bytes(state)
                statements.append(f"INSERT INTO {table} VALUES (1, {version}, @state)")
            elif rows:
                values = ",\n".join(f"({', '.join(map(_literal, row))})" for row in rows)
                statements.append(f"INSERT INTO {table} ({names}) VALUES\n{values}")
            if _rows(link, f"SHOW INDEX FROM {table} WHERE Comment = 'disabled'"):
                statements.append(f"ALTER TABLE {table} DISABLE KEYS")
    (map_.folder / "rows.sql").write_text(_END.join(statements))
    (map_.folder.parent / f"{engine}.sql").write_text(_END.join(schema_of(map_).values()))
    _replace_in_json(map_.folder, str(map_.folder), _FOLDER)


def pack(folder):
    def without_owner(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for each in sorted(folder.iterdir()):
            archive.add(each, each.name, filter=without_owner)


def unpack(folder):
    shutil.unpack_archive(ARCHIVE, folder, filter="data")
    return folder


def restore(map_, saved, engine):
    """Whatever the database held before, it is then as the release left it."""
    shutil.copytree(saved, map_.folder, dirs_exist_ok=True)
    _replace_in_json(map_.folder, _FOLDER, str(map_.folder))
    schema = (saved.parent / f"{engine}.sql").read_text().split(_END)
    with _connect(map_) as link:
        _rows(link, f"CREATE DATABASE IF NOT EXISTS {map_.target.database} CHARACTER SET binary")
        link.select_db(map_.target.database)
        _rows(link, "SET sql_mode = 'STRICT_ALL_TABLES'")
        for drop, definition in _definitions(link, map_.target.database).items():
            # Emptying is far quicker than creating partitions again.
            if definition in schema and "PARTITION BY" in definition and "DROP TABLE" in drop:
                schema.remove(definition)
                _rows(link, drop.replace("DROP TABLE", "DELETE FROM"))
            else:
                _rows(link, drop)
        _rows(link, "SET @state = %s", (map_.folder / "state.json").read_text())
        for statement in (*schema, *(map_.folder / "rows.sql").read_text().split(_END)):
            _rows(link, statement)


def _replace_in_json(folder, old, new):
    for file in folder.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(os.fsencode(old), os.fsencode(new)))
