"""A MySQL user with few privileges."""

from contextlib import contextmanager

from sqlalchemy import make_url

from db.connection import Database


@contextmanager
def account(map_, *grants):
    """Gives a way to run SQL as the administrator, and the URL of a restricted user."""
    with Database(map_.target, select=False) as admin:
        admin.write("CREATE USER `o'dd` IDENTIFIED BY 'secret'")
        try:
            for grant in grants:
                admin.write(f"GRANT {grant} TO `o'dd`")
            url = make_url(map_.url).set(username="o'dd", password="secret")
            yield admin.write, url.render_as_string(False)
        finally:
            admin.write("DROP USER `o'dd`")
            admin.write("ALTER INSTANCE ENABLE INNODB REDO_LOG")
