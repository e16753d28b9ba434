"""Python environments for tools whose pins are not ours. Each is made once, with uv, and kept."""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DBT = ("dbt-core>=1.10,<1.12", "dbt-duckdb", "dbt-postgres")


@contextmanager
def once(folder, recipe=""):
    """Whether the folder has yet to be made. Other workers wait meanwhile."""
    folder.mkdir(exist_ok=True)
    with (folder / ".recipe").open("a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        yield (missing := record.read() != f"made {recipe}")
        if missing:
            record.truncate(0)
            record.write(f"made {recipe}")


def environment(name, *packages):
    """The folder of the environment's programs."""
    uv = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if not uv:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("uv is not installed; pip install uv")
    folder = ROOT / f".venv-{name}"
    ours = (ROOT / "pyproject.toml").read_text() if "--editable" in packages else ""
    with once(folder, f"{sys.version} {packages} {ours}") as missing:
        if missing:
            succeed([uv, "venv", "--allow-existing", "--python", sys.executable, folder])
            succeed([uv, "pip", "install", "--python", folder, *packages])
    return folder / "bin"


def succeed(command, cwd=None, **variables):
    done = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
