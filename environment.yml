# What tidegate is built with and runs on (linux-64). `make` creates this environment.
name: tidegate
channels: [conda-forge, nodefaults]
dependencies:
  - gxx=14
  - gxx_linux-64=14
  - cmake
  - ninja
  - ccache
  - pkg-config
  - clang-tools=22
  - clang-22                 # its built-in headers: clang-tidy fails on stddef.h without them
  - compiler-rt=22           # libFuzzer
  - libarrow=23              # the newest Arrow that solves with the headers of all three cloud SDKs
  - libparquet=23
  - libgoogle-cloud-storage-devel   # the AWS and Azure SDKs come with libarrow, headers included
  - libcurl
  - libduckdb=1.5.1          # ships no headers: loaded through ADBC, and only for SQL
  - duckdb-extension-httpfs=1.5.1
  - libadbc-driver-manager
  - cpp-httplib
  - libpq=18
  - mariadb-connector-c=3.4  # speaks to MySQL too
  - sqlite                   # the library, and the shell that the demo uses
  - yaml-cpp
  - nlohmann_json
  - simdjson
  - cli11
  - fmt
  - xxhash
  - croaring
  - zlib
  - libdeflate               # for its CRC-32, which is several times as fast as zlib's
  - tzdata
  - gtest
  - gmock
