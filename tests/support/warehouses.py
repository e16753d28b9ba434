"""Spark in local mode, and an emulator of Snowflake, on loopback for as long as a `with` block lasts."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

from support.servers import NotInstalled, free_port

# fakesnow pins libraries that tieout uses too, so it runs in an environment of its own.
FAKESNOW = ("--with", "fakesnow[server]==0.12.1", "--with", "snowflake-connector-python<5")
_numbers = itertools.count()


class _Warehouse:
    def __enter__(self):
        if not (find_spec(self.module) and shutil.which(self.program)):
            raise NotInstalled(f"{type(self).__name__} needs {self.program}, and: uv sync --group warehouses")
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tieout-warehouse-")))
            self.start(stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()


class Spark(_Warehouse):
    """Its defaults are hostile, as tieout may not change those of a user's session."""

    module, program = "pyspark", "java"

    def __init__(self, usual=False):
        self._usual = usual  # with Spark's own defaults, on all cores

    def start(self, stack):
        from pyspark.sql import SparkSession

        variables = {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
        stack.enter_context(mock.patch.dict(os.environ, variables))
        port = free_port()
        settings = {
            "spark.master": "local[*]",
            "spark.driver.memory": "3g",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": str(port),
            "spark.sql.warehouse.dir": str(self.folder),
        }
        for_tests = {
            "spark.master": "local[1]",
            "spark.driver.memory": "1g",
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",  # starts sooner
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.codegen.wholeStage": "false",
            "spark.sql.codegen.factoryMode": "NO_CODEGEN",
            "spark.sql.session.timeZone": "Europe/Berlin",
            "spark.sql.ansi.enabled": "false",
        }
        self.session = SparkSession.builder.config(map=settings if self._usual else settings | for_tests).getOrCreate()
        self.remote = f"sc://127.0.0.1:{port}"
        stack.callback(self.session.stop)
        self.session.sparkContext.setLogLevel("OFF")

    def table(self, declaration, *rows):
        name = f"t{next(_numbers)}"
        self.session.sql(f"create table {name} ({declaration}) using parquet")
        self.session.sql(f"insert into {name} values {', '.join(f'({row})' for row in rows)}")
        return f"spark:{name}"


class Snowflake(_Warehouse):
    module, program = "snowflake", "uv"

    def start(self, stack):
        self.port = port = free_port()
        self.parameters = {"account": "fake", "user": "reader", "password": "hush-hush", "database": "DB"}
        self.parameters |= {"schema": "MAIN1", "host": "127.0.0.1", "port": port, "protocol": "http"}
        lines = [f"{name} = {value!r}" for name, value in self.parameters.items()]
        (self.folder / "connections.toml").write_text("\n".join(["[dev]", *lines]))
        (self.folder / "connections.toml").chmod(0o600)
        variables = {f"SNOWFLAKE_{name.upper()}": str(value) for name, value in self.parameters.items()}
        variables |= {"SNOWFLAKE_HOME": str(self.folder), "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true"}
        stack.enter_context(mock.patch.dict(os.environ, variables))
        serve = ["fakesnow", "--server", "--host", "127.0.0.1", "--port", str(port)]
        log = stack.enter_context((self.folder / "log").open("w"))
        command = ["uv", "run", "--isolated", "--no-project", "--python", sys.executable, *FAKESNOW, *serve]
        process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, cwd=self.folder))
        stack.callback(process.terminate)
        deadline = time.monotonic() + 300
        while not _listens(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise NotInstalled(f"fakesnow did not start: {(self.folder / 'log').read_text()[-500:]}")
            time.sleep(0.1)
        import snowflake.connector

        self.connection = snowflake.connector.connect(
            **self.parameters, session_parameters={"CLIENT_TELEMETRY_ENABLED": False}
        )
        stack.callback(self.connection.close)

    def run(self, *statements):
        for statement in statements:
            self.connection.cursor().execute(statement)

    def table(self, declaration, *rows):
        name = f"t{next(_numbers)}"
        selects = " union all ".join(f"select {row}" for row in rows)
        self.run(f"create table {name} ({declaration})", f"insert into {name} {selects}")
        return f"snowflake:db.main1.{name}"


def _listens(port):
    with socket.socket() as probe:
        return not probe.connect_ex(("127.0.0.1", port))
