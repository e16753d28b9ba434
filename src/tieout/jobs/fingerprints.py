"""Telling whether two runs check the very same thing: the same options, files and tables on servers.

No password or token goes into a fingerprint, not even hashed, as a short one could be found from its hash.
"""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tieout.engine import Engine
from tieout.jobs.job import Job
from tieout.model import VERSION, secrets
from tieout.model.errors import TieoutError
from tieout.sources import registry
from tieout.sources.table import Spec

FileStamp = tuple[str, int, int, int, int]  # a file's name, inode, size, and times of modification and change
_DRIVER_VARIABLE = re.compile("PG[A-Z]|MYSQL_|MARIADB_|SNOWFLAKE_")  # such as PGOPTIONS, which can choose the rows
_PASSWORD = re.compile("(?i)pass|pwd")


def of_job(job: Job, *, masked: bool) -> str:
    """A hash of how the sources are named, and of the options."""
    specs = [replace(spec, target=_address(spec), settings=_without_secrets(spec.settings)) for spec in job.specs]
    source = job.options.source and replace(job.options.source, data=None)  # which is among the specs
    variables = {name: value for name, value in sorted(os.environ.items()) if _DRIVER_VARIABLE.match(name)}
    options = replace(job.options, source=source)
    facts = (VERSION, str(Path.cwd()), masked, specs, options, _without_secrets(variables))
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def of_files(job: Job) -> list[FileStamp]:
    stamps = []
    for spec in job.specs:
        with suppress(OSError, ValueError, TieoutError):  # its table will say what is wrong with it
            for path in filter(Path.exists, _paths(spec)):
                if (status := path.stat()).st_size:  # a reader may leave an empty log
                    times = status.st_mtime_ns, status.st_ctime_ns
                    stamps.append((ascii(str(path)), status.st_ino, status.st_size, *times))
    return stamps


def of_servers(job: Job, engine: Engine) -> list[str] | None:
    """What each source that is no file reads, as its server tells it. None if that cannot be known of one."""
    identities = []
    try:
        for spec in job.specs:
            kind = registry.kind(spec.kind)
            if spec.kind == "api" or _has_secret_address(spec):  # a credential decides what they give
                return None
            if identity := kind.identity(spec, engine):
                identities.append(identity)
            elif not any(map(Path.exists, kind.paths_of(spec))):
                return None
    except (OSError, ValueError, TieoutError):
        return None
    return identities


def _paths(spec: Spec) -> list[Path]:
    paths = registry.kind(spec.kind).paths_of(spec)
    if "dbt" not in spec.written:
        return paths
    from tieout.sources import dbt

    return [*dbt.artifacts(spec.written, spec.base_dir), *paths]


def _address(spec: Spec) -> Any:
    if spec.kind != "url":
        return str(spec.target)
    from tieout.databases import urls

    with suppress(TieoutError):
        url = urls.parse(spec.target)
        parameters = [(name, value) for name, value in url.parameters if not secrets.is_name(name)]
        return url.scheme, url.driver, url.user, url.host, url.database, parameters
    return None


def _has_secret_address(spec: Spec) -> bool:
    """Whether a secret parameter may name the server or the user, as `odbc_connect` does."""
    if spec.kind != "url":
        return False
    from tieout.databases import urls

    return any(secrets.is_name(name) and not _PASSWORD.search(name) for name, _ in urls.parse(spec.target).parameters)


def _without_secrets(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _without_secrets(value) if isinstance(value, Mapping) else value
        for name, value in settings.items()
        if not secrets.is_name(name)
    }
