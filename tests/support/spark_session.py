"""Runs in Spark's own Python, for spark.Session: a statement a line, whose rows go to the file `result`."""

import json
import sys

import pyarrow as pa
from pyspark.sql import SparkSession

SETTINGS = {
    "spark.driver.extraClassPath": sys.argv[1],
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "2",
}

spark = SparkSession.builder.master("local[2]").config(map=SETTINGS).getOrCreate()
for line in sys.stdin:
    name, folder, statement = json.loads(line)
    catalog = {"": "org.apache.iceberg.spark.SparkCatalog", ".type": "hadoop", ".cache-enabled": "false"}
    for key, value in (catalog | {".warehouse": f"file://{folder}"}).items():
        spark.conf.set(f"spark.sql.catalog.{name}{key}", value)
    try:
        rows = spark.sql(statement).toArrow()
        with pa.ipc.new_stream("result", rows.schema) as result:
            result.write(rows)
        print("done", flush=True)
    except Exception as error:
        print(repr(str(error)[:3000]), flush=True)
