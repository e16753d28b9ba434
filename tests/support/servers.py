"""Real database servers on loopback, each in a scratch folder, for as long as a `with` block lasts.

TEST_SERVERS names folders with other versions' programs. A mysqld in one of them takes MariaDB's place.
"""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

READER, PASSWORD = "reader", "s3cr@t:p/w#d"  # a role that may only read; every URL character is in its password
OTHER_VERSIONS = os.environ.get("TEST_SERVERS", "")
_numbers = itertools.count()


class NotInstalled(Exception):
    pass


def _program(name, package):
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = [OTHER_VERSIONS, *map(str, versions), os.environ["PATH"], "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join(filter(None, folders)))
    if not found:
        raise NotInstalled(f"{name} is not installed; on Debian: apt-get install {package}")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """It has two databases, `one` and `two`. Its defaults are hostile: what tieout needs, it must set."""

    scheme = admin = ""
    stop_signal = signal.SIGKILL

    def __init__(self, folder=None, settings=()):
        self._kept, self._settings = folder, settings

    def __enter__(self):
        self.folder = Path(self._kept or tempfile.mkdtemp(prefix=f"tieout-{self.scheme}-"))
        self.folder.mkdir(parents=True, exist_ok=True)
        self.port, self._process, self._as = free_port(), None, {"cwd": self.folder}
        if os.geteuid() == 0:  # neither server runs as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def _start(self):
        new = not (self.folder / "data").exists()
        if new:
            subprocess.run(self.install_command(), check=True, capture_output=True, **self._as)
        with (self.folder / "log").open("w") as log:
            command = [*self.start_command(), *(f"--{setting}" for setting in self._settings)]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as)
        deadline = time.monotonic() + 120
        while True:
            try:
                self.connect(None).close()
                break
            except Exception as error:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError((self.folder / "log").read_text()) from error
                time.sleep(0.05)
        if new:
            self.furnish()

    def __exit__(self, *_):
        if self._process:
            self._process.send_signal(signal.SIGTERM if self._kept else self.stop_signal)
            self._process.wait()
        if not self._kept:
            shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database="one", port=None):
        return f"{self.scheme}://{READER}:{quote(PASSWORD, safe='')}@127.0.0.1:{port or self.port}/{database}"

    def admin_url(self, database="one"):
        return f"{self.scheme}://{self.admin}@127.0.0.1:{self.port}/{database}"

    def table(self, declaration, *rows, database="one"):
        """Make a table of rows written in SQL, such as "1, 'a'". Gives it as a source."""
        name = f"t{next(_numbers)}"
        filled = [f"insert into {name} values {', '.join(f'({row})' for row in rows)}"] if rows else []
        self.run(f"create table {name} ({declaration})", *filled, database=database)
        return f"{self.url(database)}::{name}"

    def run(self, *statements, database="one"):
        """Run statements as the administrator. Gives the last one's rows."""
        with closing(self.connect(database)) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else None


class Postgres(Server):
    scheme, admin = "postgresql", "admin"
    stop_signal = signal.SIGQUIT

    def install_command(self):
        options = ["--username=admin", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"]
        return [_program("initdb", "postgresql"), *options, "data"]

    def start_command(self):
        (self.folder / "data/pg_hba.conf").write_text(
            "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        return [
            *(_program("postgres", "postgresql"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port)),
            *("--unix_socket_directories=", "--fsync=off", "--timezone=Asia/Kathmandu", "--datestyle=German"),
            *("--extra_float_digits=-3", "--bytea_output=escape", "--intervalstyle=sql_standard"),
        ]

    def connect(self, database="one"):
        import psycopg

        return psycopg.connect(
            host="127.0.0.1", port=self.port, user="admin", dbname=database or "postgres", autocommit=True
        )

    def furnish(self):
        role = f"create role {READER} login password '{PASSWORD}'"
        self.run(role, "create database one", "create database two", database=None)
        for database in ("one", "two"):
            self.run(
                f"revoke temporary on database {database} from public",
                f"alter default privileges grant select on tables to {READER}",
                f"alter default privileges grant usage on schemas to {READER}",
                "create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)",
                database=database,
            )


class Pooler(Postgres):
    """PgBouncer before a PostgreSQL server, with settings such as pool_mode=transaction."""

    stop_signal = signal.SIGKILL

    def __init__(self, server, *settings):
        super().__init__()
        self._lines = ["[databases]", f"* = host=127.0.0.1 port={server.port} user=admin", "[pgbouncer]", *settings]

    def install_command(self):
        return [_program("pgbouncer", "pgbouncer"), "--version"]

    def start_command(self):
        own = ["listen_addr=127.0.0.1", f"listen_port={self.port}", "unix_socket_dir=", "auth_type=any"]
        (self.folder / "pooler.ini").write_text("\n".join([*self._lines, *own, ""]))
        return [_program("pgbouncer", "pgbouncer"), "pooler.ini"]

    def furnish(self):
        pass


class MariaDB(Server):
    scheme, admin = "mysql", "root"

    def install_command(self):
        options = ["--auth-root-authentication-method=normal", "--skip-test-db", "--innodb-log-file-size=8M"]
        program = _program("mariadb-install-db", "mariadb-server")
        return [program, "--no-defaults", f"--datadir={self.folder / 'data'}", *options]

    def start_command(self):
        return [_program("mariadbd", "mariadb-server"), *self.settings(), "--innodb-log-file-size=8M"]

    def settings(self):
        return [
            *("--no-defaults", f"--datadir={self.folder / 'data'}"),
            *("--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder / 'socket'}"),
            *("--innodb-flush-log-at-trx-commit=0", "--default-time-zone=+05:45"),
            *("--character-set-server=utf8mb4", "--transaction-isolation=READ-COMMITTED"),
            "--sql-mode=PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES",
        ]

    def connect(self, database="one"):
        import pymysql

        return pymysql.connect(
            host="127.0.0.1", port=self.port, user="root", database=database, autocommit=True, local_infile=True
        )

    def furnish(self):
        self.run(
            f"create user {READER} identified by '{PASSWORD}'",
            *(f"create database {database}" for database in ("one", "two")),
            *(f"grant select on {database}.* to {READER}" for database in ("one", "two")),
            database=None,
        )


class MySql(MariaDB):
    without = ("--mysqlx=off", "--skip-log-bin", "--secure-file-priv=NULL")

    def install_command(self):
        return [*self.start_command()[:3], *self.without, "--initialize-insecure"]

    def start_command(self):
        return [shutil.which("mysqld", path=OTHER_VERSIONS), *self.settings(), *self.without]


def mysql_or_mariadb():
    return MySql() if shutil.which("mysqld", path=OTHER_VERSIONS) else MariaDB()
