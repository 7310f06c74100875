"""A real PostgreSQL server of the tests' own. It listens on a socket in its private folder, and asks for a password."""

import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest

USER = "tuner"
PASSWORD = "s3cr@t/pa%s?word"


class Server:
    def __init__(self, programs, folder):
        self._programs, self._folder, self._owner = programs, folder, {}
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._owner = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        self._run("initdb", "--username", USER, "--pwfile=password", "--auth=scram-sha-256", "--no-locale", "--no-sync")

    def start(self):
        options = f"-c listen_addresses= -k {self._folder} -p 5432 -c fsync=off -c shared_buffers=16MB"
        self._run("pg_ctl", "start", "--wait", "--log=log", "--options", options)

    def stop(self):
        """As a crash would: connections break, and the next start recovers."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database, password=PASSWORD):
        return f"postgresql://{USER}:{quote(password, safe='')}@/{database}?host={self._folder}&port=5432"

    def execute(self, statement, url=None):
        import psycopg

        with psycopg.connect(url or self.url("postgres"), autocommit=True, client_encoding="utf8") as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        """A schema of its own, which is as good as a database here and much quicker to make and to remove."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE SCHEMA {name}")
        return f"{self.url('postgres')}&options=-csearch_path%3D{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        done = subprocess.run(command, cwd=self._folder, capture_output=True, text=True, timeout=120, **self._owner)
        assert done.returncode == 0, done.stdout + done.stderr


@contextmanager
def running_server() -> Iterator[Server]:
    """Skips the test where PostgreSQL is not installed, except in CI."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed (no pg_ctl was found)")
    # Not under pytest's folder, which is closed to other users and too long a path for a socket.
    with tempfile.TemporaryDirectory(prefix="autotune-pg-", dir="/tmp") as folder:
        server = Server(Path(found).resolve().parent, Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop()
