"""Real database and S3-compatible servers on loopback, for tests and benchmarks."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from getpass import getuser
from pathlib import Path

import httpx
import pyarrow as pa

from liftgate.sources.database import connected

PASSWORD = "marker-of-a-secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def postgresql_programs():
    """The folder of the server's programs, which Debian keeps off PATH; or None."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).parent


@contextmanager
def postgresql():
    """The address of a new server's only database."""
    # The server refuses to run as root, and cannot enter root's temporary folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        (Path(folder) / "password").write_text(PASSWORD)
        (Path(folder) / "password").chmod(0o644)

        def run(program, *arguments):
            command = [postgresql_programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        port = free_port()
        login = ["--username=crm", "--pwfile=password", "--auth=password"]
        run("initdb", *login, "--encoding=UTF8", "--locale=C", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -F"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield f"postgresql://crm:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def mariadb():
    """A connection to a new server's only database."""
    import pymysql

    port = free_port()

    def connect():
        return pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True)

    with tempfile.TemporaryDirectory() as folder:
        program = shutil.which("mariadbd") or "/usr/sbin/mariadbd"
        options = [f"--datadir={folder}", f"--socket={folder}/socket", f"--user={getuser()}"]
        options += ["--bind-address=127.0.0.1", f"--port={port}", "--skip-grant-tables"]
        options += ["--innodb-log-file-size=8M", "--character-set-server=utf8mb4"]
        with (
            running([program, "--no-defaults", *options], lambda: connect().close()),
            connect() as connection,
        ):
            connection.query("CREATE DATABASE crm")
            connection.select_db("crm")
            yield connection


def s3_environment(port):
    """The environment in which every S3 client reaches this server and nothing else."""
    return {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
    }


@contextmanager
def s3():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield s3_environment(server.get_host_and_port()[1])
    finally:
        server.stop()


@contextmanager
def running(command, is_ready, **options):
    """A server's process, from the moment that `is_ready()` stops raising."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet, **options) as process:
        try:
            for _ in range(1200):
                assert process.poll() is None, f"{command[0]} did not start."
                with suppress(Exception):
                    is_ready()
                    break
                time.sleep(0.1)
            yield process
        finally:
            process.kill()


@contextmanager
def minio():
    port = free_port()
    settings = {"ROOT_USER": "test", "ROOT_PASSWORD": PASSWORD, "UPDATE": "off", "BROWSER": "off"}
    environment = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}

    def is_ready():
        address = f"http://127.0.0.1:{port}/minio/health/cluster"
        httpx.get(address, trust_env=False).raise_for_status()

    with tempfile.TemporaryDirectory() as folder:
        command = ["minio", "server", f"{folder}/data", "--address", f"127.0.0.1:{port}"]
        with running([*command, "--certs-dir", f"{folder}/certs"], is_ready, env=environment):
            yield s3_environment(port)


def new_bucket(environment, monkeypatch):
    import fsspec
    import s3fs

    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    # A client that an earlier test made would still talk to that test's server.
    s3fs.S3FileSystem.clear_instance_cache()
    name = f"crm-{secrets.token_hex(4)}"
    endpoint = environment["AWS_ENDPOINT_URL"]
    fsspec.filesystem("s3", endpoint_url=endpoint).mkdir(name)
    return f"s3://{name}"


def sql(*statements):
    with connected("The test") as database:
        for statement in statements:
            database.execute(statement)
        database.connection.commit()


def insert(table, frame):
    with connected("The test") as database, database.connection.cursor() as cursor:
        cursor.adbc_ingest(
            table, pa.Table.from_pandas(frame, preserve_index=False), "create_append"
        )
        database.connection.commit()


def select(query):
    with connected("The test") as database, database.connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetch_df()
