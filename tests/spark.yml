# The Spark that the tests start. `make test` creates this environment, and adds Iceberg's runtime from Maven.
# jar: org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0
name: tidegate-spark
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - pyspark=4.1
  - openjdk=21
