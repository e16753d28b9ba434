"""The source dbt:NAME, for a model, seed, snapshot or source. It stands for a table in the target's database.

tieout reads dbt's manifest and profiles. It does not run dbt.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tieout.model.errors import TieoutError
from tieout.model.files import expanded
from tieout.sources import registry
from tieout.sources.dbt import manifest, run_results
from tieout.sources.dbt.profiles import Profile, Target

SETTINGS = ("target", "manifest", "project_dir", "profiles_dir")


def label(name: Any, settings: Mapping[str, Any]) -> str:
    """What reports call a dbt source: dbt:NAME, or dbt:NAME@TARGET if it names a target."""
    return f"dbt:{name}" + (f"@{settings['target']}" if settings.get("target") else "")


def resolve(name: Any, settings: Mapping[str, Any], base_dir: Path | None) -> dict[str, Any]:
    """The mapping form of the source that reads a dbt model's table."""
    for setting, value in {"dbt": name, **settings}.items():
        if not isinstance(value, str | Path | None):
            raise TieoutError(f"a source's '{setting}' must be text")
    project, profiles_dir = folders(settings, base_dir)
    profile = Profile(project, profiles_dir)
    target = profile.target(settings.get("target"))
    project_manifest = manifest.read(_path(settings.get("manifest"), base_dir) or profile.output)
    node = project_manifest.find(str(name))
    if settings.get("target") and not settings.get("manifest") and node["resource_type"] != "source":
        _check_written_for(target, project_manifest, profile)
    return table_source(target, manifest.relation(node))


def table_source(target: Target, table: manifest.DbtTable) -> dict[str, Any]:
    """The mapping form of the source that reads a table in a dbt target. Each database declares how."""
    if source := registry.databases().dbt_source(type := target.get("type")):
        return source(target, table)
    known = ", ".join(registry.databases().dbt_types())
    raise TieoutError(f"the dbt target '{target.name}' is of type '{type}'; tieout reads: {known}")


def artifacts(settings: Mapping[str, Any], base_dir: Path | None) -> list[Path]:
    """The paths of a dbt source's manifest.json and run_results.json, which dbt rewrites when it rebuilds the table."""
    path = manifest.read(_path(settings.get("manifest"), base_dir) or Profile(*folders(settings, base_dir)).output).path
    return [path, path.with_name(run_results.FILE_NAME)]


def folders(settings: Mapping[str, Any], base_dir: Path | None) -> tuple[Path, Path | None]:
    """The folder of a source's dbt project, and that of profiles.yml if the source names it."""
    project, profiles_dir = (_path(settings.get(name), base_dir) for name in ("project_dir", "profiles_dir"))
    return project or base_dir or Path(), profiles_dir


def _path(written: str | Path | None, base_dir: Path | None) -> Path | None:
    """A path from a source's settings, which is relative to `base_dir`. None if it is not set."""
    return (base_dir or Path()) / expanded(written) if written else None


def _check_written_for(target: Target, project_manifest: manifest.Manifest, profile: Profile) -> None:
    """Raise if the manifest was written for another target, whose tables would then be compared with themselves."""
    built = project_manifest.default_places
    if not target.builds_into(built) and (
        other := next((each for each in profile.usable_targets() if each.builds_into(built)), None)
    ):
        raise TieoutError(
            f"{project_manifest.path} names the tables of the target '{other.name}', not those of '{target.name}'; give"
            f" 'manifest' one from: dbt parse --target {target.name} --target-path {target.name}-state"
        )
