"""Commands that run in the background, and ways to catch them in the middle of a stage."""

import re
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress

import psutil

from runtime.prefect.served import LOGIN_FILE
from tests.support.maps import PROGRAM
from tests.support.prefect import Api, eventually, prepare_history


class Command:
    def __init__(self, map_, *arguments, **environment):
        self._file = map_.folder / f"output-{id(self)}"
        with self._file.open("w") as output:
            self.process = subprocess.Popen(
                [*PROGRAM, *map(str, arguments)],
                env=map_.environment(**environment),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()

    @property
    def output(self):
        return self._file.read_text()

    def says(self, pattern):
        def look():
            has_ended = self.process.poll() is not None
            found = re.search(pattern, self.output)
            assert found or not has_ended, self.output
            return found

        return eventually(look)

    def status(self):
        status = self.process.wait(120)
        for stray in ("Traceback", "Error logging", "prefect."):
            assert stray not in self.output, self.output
        return status

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)


class Serve(Command):
    def __init__(self, map_, *arguments, **environment):
        self.login_file = map_.defaults["data_dir"] / LOGIN_FILE
        prepare_history(self.login_file.parent)
        super().__init__(map_, "serve", "--port", 0, *arguments, **environment)

    def __enter__(self):
        try:
            self.address = self.says(r"Serving at (\S+)")[1]
        except BaseException:
            self.process.kill()
            raise
        self.login = self.login_file.read_text().strip() if self.login_file.exists() else None
        self.api = Api(f"{self.address}/api", self.login and tuple(self.login.split(":")))
        return self

    def deployment(self, name):
        return self.api.get(f"/deployments/name/ingest-{name}/{name}")

    def start(self, name, **parameters):
        path = f"/deployments/{self.deployment(name)['id']}/create_flow_run"
        return self.api.post(path, parameters=parameters)


def are_gone(processes):
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return all(map(is_gone, processes))


@contextmanager
def load_held_up(map_):
    """No run gets through its load stage in this block. Gives a function that waits for one."""
    loading = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = %s AND info LIKE %s"
    with map_.connect() as db:
        db.commit()
        db.write("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        db.rows("SELECT * FROM domain_certs FOR UPDATE")
        names = map_.target.database, "LOAD DATA%domain_certs%"
        yield lambda: eventually(lambda: db.value(loading, *names))


@contextmanager
def commit_held_up(map_):
    """No run gets to write its root in this block. Gives a function that waits for one to try."""
    waiting = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = %s AND info RLIKE %s"
    with map_.connect() as db:
        db.commit()
        db.write("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        db.rows("SELECT * FROM root FOR UPDATE")
        names = map_.target.database, "^(DELETE FROM|(INSERT|REPLACE) INTO) `?root"
        yield lambda: eventually(lambda: db.value(waiting, *names))


class Relay:
    """A way to the Prefect server that can break, without taking the server from other tests."""

    def __init__(self, url):
        self._port = int(re.search(r":(\d+)/", url)[1])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets, self._is_silent = [self._listener], False
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}/api"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.cut()

    def cut(self):
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def fall_silent(self):
        self._is_silent = True

    def _accept(self):
        with suppress(OSError):
            while True:
                ends = (
                    self._listener.accept()[0],
                    socket.create_connection(("127.0.0.1", self._port)),
                )
                self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if not self._is_silent:
                    target.sendall(data)
            if not self._is_silent:
                target.shutdown(socket.SHUT_WR)
