"""MySQL from testcontainers where a Docker engine answers, else the product's private server."""

import secrets
from contextlib import contextmanager

from db.server.private import PrivateServer, Tuning

_OPTIONS = (
    "--local-infile=ON --skip-log-bin --max-allowed-packet=1G --innodb-flush-log-at-trx-commit=0"
)


def _docker_answers():
    import docker

    try:
        return docker.from_env(timeout=5).ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def running_mysql(folder):
    with _container() if _docker_answers() else private_mysql(folder) as server:
        yield server if isinstance(server, str) else url_of(server)


@contextmanager
def _container():
    from testcontainers.community.mysql import MySqlContainer

    password = secrets.token_hex(16)
    container = MySqlContainer("mysql:8.4", username="root", password=password)
    container.ports[3306] = ("127.0.0.1", None)
    with container.with_command(_OPTIONS):
        yield f"mysql://root:{password}@127.0.0.1:{container.get_exposed_port(3306)}/{{}}"


class ForSmallMaps(Tuning):
    def options(self, free_space):
        return super().options(free_space) | {
            # No test cuts the power, and kill -9 loses nothing that the kernel has.
            "innodb-flush-method": "nosync",
            # Starting threads for each partition takes longer than reading it.
            "innodb-parallel-read-threads": 1,
        }


@contextmanager
def private_mysql(folder):
    server = PrivateServer(folder, ForSmallMaps(256 << 20, doublewrite=False), print)
    try:
        server.start()
        yield server
    finally:
        server.stop(hurry=True)


def url_of(server):
    return f"mysql://root@/{{}}?unix_socket={server.socket}"
