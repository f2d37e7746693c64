"""Reads the agent's datasets from Spark. Usage: spark_read.py PROJECT"""

import sys

from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as f


def current(dataset: DataFrame, key: list[str]) -> DataFrame:
    """Each key's latest row in an APPEND dataset, less those that a queue has deleted."""
    if "_change" in dataset.columns:
        dataset = dataset.where(f.col("_change") != "before")
    place = f.row_number().over(Window.partitionBy(*key).orderBy(f.col("_sequence").desc()))
    latest = dataset.withColumn("_place", place).where("_place = 1").drop("_place")
    return latest.where(f.col("_change") != "delete") if "_change" in latest.columns else latest


def net_value_by_currency(spark: SparkSession, project: str) -> DataFrame:
    # With Delta Lake's package: spark.read.format("delta").load("s3a://lake/sap/vbap")
    items = spark.read.parquet(f"{project}/datasets/vbap")
    return items.groupBy("WAERK").agg(f.sum("NETWR").alias("NETWR"))


if __name__ == "__main__":
    net_value_by_currency(SparkSession.builder.getOrCreate(), sys.argv[1]).show()
