# Test servers, independent readers and Python linters (linux-64). `make test` creates this environment.
name: tidegate-test
channels: [conda-forge, nodefaults]
dependencies:
  - postgresql=18
  - mysql-server=9.6
  - mysql-client=9.6
  - python=3.13
  - pytest
  - pytest-xdist
  - pyiceberg=0.11
  - pyarrow
  - polars
  - psycopg2
  - pymysql
  - fastavro
  - pyyaml
  - jsonschema
  - openssl
  - ruff
  - mypy
  # Object stores and catalogs, what runs them, and their clients. tests/servers lists what conda-forge lacks.
  - minio-server=2025.01.20
  - seaweedfs=4.18
  - nodejs=22
  - openjdk=21
  - maven=3.9
  - pip
  - boto3
  - azure-storage-blob
  - adlfs
  - google-crc32c
  - requests
  - python-duckdb=1.5
  # For the web page: what Playwright needs, and a reader of /metrics.
  - greenlet
  - pyee
  - prometheus_client
