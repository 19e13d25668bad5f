"""Three SQL engines behind one face."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import psycopg
import pytest


class Engine:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, columns, table="data", types=None):
        """From a dict of lists, with an `id` in front. None is null, and NaN stays NaN."""
        kinds = {float: "DOUBLE PRECISION", str: "TEXT", int: "BIGINT", bool: "BOOLEAN"}
        columns = {"id": list(range(len(next(iter(columns.values())))))} | columns
        declared = [
            f"{quoted(name)} {(types or {}).get(name) or kinds[type(cells[0])]}"
            for name, cells in columns.items()
        ]
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        self.connection.execute(f"CREATE TABLE {quoted(table)} ({', '.join(declared)})")
        records = list(zip(*columns.values(), strict=True))
        if self.dialect == "postgres":
            with self.connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for record in records:
                    copy.write_row(record)
        else:
            marks = ", ".join("?" * len(columns))
            self.connection.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", records)

    def apply(self, model, table="data", **settings):
        """The result's columns, in the order of the rows that were loaded."""
        cursor = self.connection.execute(model.to_sql(table, self.dialect, **settings))
        records = sorted(cursor.fetchall(), key=lambda record: record[0])
        names = (column[0] for column in cursor.description)
        return dict(zip(names, map(list, zip(*records, strict=True)), strict=True))


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


@pytest.fixture(scope="module")
def postgres():
    """A server of our own, which listens only on a socket in its temporary folder."""
    debian = map(str, Path("/usr/lib/postgresql").glob("*/bin"))
    initdb = shutil.which("initdb", path=os.pathsep.join([os.environ["PATH"], *debian]))
    if not initdb or os.name != "posix":
        pytest.skip("PostgreSQL's server is not installed")
    programs = Path(initdb).resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:  # pytest's are too long for a socket
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, timeout=120)

        run("initdb", "--no-sync", "--auth=trust", "--username=test", "--locale=C", "-E", "UTF8")
        settings = f"-k {folder} -p 5432 -c listen_addresses= -c fsync=off"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", settings, "start")
        try:
            address = {"host": folder, "port": 5432, "user": "test", "dbname": "postgres"}
            with psycopg.connect(**address, autocommit=True) as connection:
                yield connection
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def duck():
    with duckdb.connect(config={"threads": 1}) as connection:
        yield connection


@pytest.fixture(scope="module")
def sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        yield connection


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def engine(request):
    fixture = {"duckdb": "duck"}.get(request.param, request.param)
    return Engine(request.param, request.getfixturevalue(fixture))
