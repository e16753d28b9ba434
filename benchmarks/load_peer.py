"""dlt's merge load into PostgreSQL: load_peer.py FILE URL FOLDER. The file's format is also the one that dlt sends."""

import os
import sys

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

import dlt
import pyarrow.csv
import pyarrow.parquet

file, url, folder = sys.argv[1:]
format = file.rpartition(".")[2]
if format == "parquet":
    batches = pyarrow.parquet.ParquetFile(file).iter_batches(100_000)
else:
    batches = pyarrow.csv.open_csv(file, pyarrow.csv.ReadOptions(block_size=16 << 20))
pipeline = dlt.pipeline("orders", folder, destination=dlt.destinations.postgres(url), dataset_name="peer")
pipeline.run(
    iter(batches), table_name="orders", write_disposition="merge", primary_key="order_id", loader_file_format=format
)
