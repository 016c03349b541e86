cmake_minimum_required(VERSION 3.28)
project(tidegate VERSION 0.1.0 LANGUAGES C CXX)

option(TIDEGATE_FUZZ "Build the fuzz targets with libFuzzer, which takes Clang" OFF)
set(TIDEGATE_SANITIZE "" CACHE STRING "The sanitizers to build with: address,undefined or thread")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)  # It comes with libcurl.
find_package(AWSSDK REQUIRED COMPONENTS s3 identity-management)
find_package(google_cloud_cpp_storage REQUIRED)
find_package(azure-storage-blobs-cpp REQUIRED)
find_package(azure-identity-cpp REQUIRED)
find_package(AdbcDriverManager REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(roaring REQUIRED)
find_package(GTest REQUIRED)
pkg_check_modules(deflate REQUIRED IMPORTED_TARGET libdeflate)
pkg_check_modules(mariadb REQUIRED IMPORTED_TARGET libmariadb)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

# Aggregates are built with designated initialisers that leave defaults out, and GCC's guesses at uninitialised
# values are wrong inside std::optional and std::expected.
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers -Wno-maybe-uninitialized)
# Counting bits is in inner loops. Every x86 processor since 2009 has the instruction, and Arrow needs those too.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-march=x86-64-v2)
endif()
add_link_options(LINKER:--as-needed)

add_library(tidegate_options INTERFACE)
target_include_directories(tidegate_options INTERFACE src)
if(TIDEGATE_SANITIZE)
  set(sanitizers -fsanitize=${TIDEGATE_SANITIZE} -fno-sanitize-recover=all)
  target_compile_options(tidegate_options INTERFACE -O1 -g1 ${sanitizers})
  target_compile_definitions(tidegate_options INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(tidegate_options INTERFACE ${sanitizers})
else()
  target_compile_options(tidegate_options INTERFACE -O2)
  target_compile_definitions(tidegate_options INTERFACE NDEBUG)
endif()

add_executable(unit_tests)
target_link_libraries(unit_tests PRIVATE GTest::gmock GTest::gtest_main)
# Tests are compiled far more often than they are slow.
file(GLOB_RECURSE unit_test_sources CONFIGURE_DEPENDS src/*_test.cc)
target_sources(unit_tests PRIVATE ${unit_test_sources})
set_source_files_properties(${unit_test_sources} PROPERTIES COMPILE_OPTIONS -O0)

# One target a folder of src/. A layer sees the layers declared before it; scripts/check_layers.py reads this order.
set(lower_layer tidegate_options)
macro(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cc)
  list(FILTER sources EXCLUDE REGEX "(_test|_fuzz|/main)\\.cc$")
  add_library(tidegate_${name} STATIC ${sources})
  target_link_libraries(tidegate_${name} PUBLIC ${lower_layer} ${ARGN})
  set(lower_layer tidegate_${name})
endmacro()

add_layer(base Arrow::arrow_shared CURL::libcurl fmt::fmt nlohmann_json::nlohmann_json PkgConfig::xxhash Threads::Threads
          Iconv::Iconv ${CMAKE_DL_LIBS})
add_layer(store)
target_link_libraries(tidegate_store PRIVATE aws-cpp-sdk-core aws-cpp-sdk-s3 aws-cpp-sdk-identity-management
                      google-cloud-cpp::storage Azure::azure-storage-blobs Azure::azure-identity)
add_layer(iceberg ZLIB::ZLIB)
add_layer(lake Parquet::parquet_shared roaring::roaring)
add_layer(sql AdbcDriverManager::adbc_driver_manager_shared)
add_layer(sources PostgreSQL::PostgreSQL PkgConfig::mariadb PkgConfig::deflate SQLite3::SQLite3)
target_link_libraries(tidegate_sources PRIVATE simdjson::simdjson)
add_layer(project yaml-cpp::yaml-cpp)
add_layer(run OpenSSL::Crypto)
add_layer(sync)
add_layer(models)
add_layer(schedule)
add_layer(advice)
add_layer(server)
add_layer(cli CLI11::CLI11)

# The JSON Schemas are part of the program, for `init` and `schema`.
foreach(kind project pipeline model workflow)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS schemas/${kind}.json)
  file(READ schemas/${kind}.json text)
  string(APPEND file_schemas "{\"${kind}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/file_schemas.inc CONTENT "@file_schemas@" @ONLY)
target_include_directories(tidegate_advice PRIVATE ${CMAKE_BINARY_DIR}/generated)

# So is the job for Spark.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/run/spark_job.py)
file(READ src/run/spark_job.py spark_job)
file(CONFIGURE OUTPUT generated/spark_job.inc CONTENT "R\"python(@spark_job@)python\"\n" @ONLY)

# The commit is looked up at every build, and here too for the linter.
set(version_text ${CMAKE_BINARY_DIR}/generated/version.inc)
set(write_version ${CMAKE_COMMAND} -DOUTPUT=${version_text} -DVERSION=${PROJECT_VERSION}
                  -P ${CMAKE_SOURCE_DIR}/scripts/version.cmake)
execute_process(COMMAND ${write_version} COMMAND_ERROR_IS_FATAL ANY)
add_custom_target(version COMMAND ${write_version} BYPRODUCTS ${version_text} COMMENT "Looking up the commit")
add_dependencies(tidegate_cli version)
set_source_files_properties(src/run/spark.cc src/cli/version.cc PROPERTIES
                            INCLUDE_DIRECTORIES ${CMAKE_BINARY_DIR}/generated)

# The program embeds the web page too, which `make` has built.
set(page ${CMAKE_SOURCE_DIR}/ui/dist)
set_source_files_properties(src/server/assets.cc PROPERTIES COMPILE_OPTIONS -Wa,-I${page} OBJECT_DEPENDS ${page}/index.html)

add_executable(tidegate src/cli/main.cc)
target_link_libraries(tidegate PRIVATE tidegate_cli)
target_link_libraries(unit_tests PRIVATE tidegate_cli)

# Each src/**/*_fuzz.cc is a program, linked with just the decoders. Other builds only compile them.
file(GLOB_RECURSE fuzz_sources CONFIGURE_DEPENDS src/*_fuzz.cc)
if(TIDEGATE_FUZZ)
  file(GLOB_RECURSE fuzzed_sources CONFIGURE_DEPENDS src/base/*.cc src/sources/*.cc)
  list(FILTER fuzzed_sources EXCLUDE REGEX "_(test|fuzz)\\.cc$")
  add_library(fuzzed STATIC ${fuzzed_sources})
  target_compile_options(fuzzed PUBLIC -w -fsanitize=fuzzer-no-link)
  target_link_libraries(fuzzed PUBLIC tidegate_options Arrow::arrow_shared fmt::fmt nlohmann_json::nlohmann_json
                        PkgConfig::xxhash ZLIB::ZLIB PostgreSQL::PostgreSQL PkgConfig::mariadb PkgConfig::deflate
                        Iconv::Iconv simdjson::simdjson)
  add_custom_target(fuzzers)
  foreach(source ${fuzz_sources})
    cmake_path(GET source STEM fuzzer)
    add_executable(${fuzzer} ${source})
    target_link_libraries(${fuzzer} PRIVATE fuzzed -fsanitize=fuzzer)
    add_dependencies(fuzzers ${fuzzer})
  endforeach()
else()
  add_library(fuzz_targets OBJECT ${fuzz_sources})
  target_link_libraries(fuzz_targets PRIVATE tidegate_sources)
endif()

# Preloaded into the program by the tests of crashes and of schedules.
add_library(clock_shifter MODULE tests/support/clock_shifter.cc)
add_library(fault_injector MODULE tests/support/fault_injector.cc)
target_link_libraries(fault_injector PRIVATE ${CMAKE_DL_LIBS})

# The benchmarks' own programs.
add_executable(copy_floor EXCLUDE_FROM_ALL bench/copy_floor.cc)
target_link_libraries(copy_floor PRIVATE tidegate_options PostgreSQL::PostgreSQL Threads::Threads)
add_executable(many_tasks EXCLUDE_FROM_ALL bench/many_tasks.cc)
target_link_libraries(many_tasks PRIVATE tidegate_sync)
add_executable(mysql_floor EXCLUDE_FROM_ALL bench/mysql_floor.cc)
target_link_libraries(mysql_floor PRIVATE tidegate_options PkgConfig::mariadb Threads::Threads)
