"""Load the resources of an endpoints.json with real dlt: python dlt_load.py ENDPOINTS DESTINATION..."""

import json
import os
import sys
from pathlib import Path

os.environ |= {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": str(Path("dlt").absolute())}

import dlt
from dlt.sources.rest_api import rest_api_source


def resource(given):
    paginator = {name.replace("total_pages_path", "total_path"): value for name, value in given["paginator"].items()}
    hints = {name: given[name] for name in ("primary_key", "write_disposition", "max_table_nesting") if name in given}
    return {"name": given["name"], "endpoint": {"path": given["path"], "paginator": paginator}, **hints}


spec = json.loads(Path(sys.argv[1]).read_text())
for number, place in enumerate(sys.argv[2:]):
    destination = dlt.destinations.postgres(place) if "://" in place else dlt.destinations.duckdb(place)
    config = {"client": {"base_url": spec["base_url"]}, "resources": list(map(resource, spec["resources"]))}
    dlt.pipeline(f"load{number}", destination=destination, dataset_name="raw").run(rest_api_source(config))
