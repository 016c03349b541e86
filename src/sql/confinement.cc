#include "sql/confinement.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/json.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/value_text.h"

namespace tidegate {
namespace {

// The others read files, run text as SQL, show settings, or change them.
const Names plain_table_functions{"range", "generate_series", "unnest", "json_each", "json_tree"};

// DuckDB's own parser is asked, since any other could be told something else than DuckDB then hears.
Result<void> check_query(SqlEngine& engine, const std::string& sql) {
  SqlRows rows = TG_TRY(engine.query(
      fmt::format("SELECT json_object('error', tree->>'error_type', 'message', tree->>'error_message',"
                  " 'statements', json_array_length(tree, 'statements'), 'tables', tree->>'$..function.function_name',"
                  " 'functions', tree->>'$..function_name')::VARCHAR FROM (SELECT json_serialize_sql({}) AS tree)",
                  enclose(sql, '\''))));
  const Json found = TG_TRY(parse_json(value_text(*TG_TRY(rows.next())->column(0), 0)));
  if (found.at("error") == "parser")
    return fail(ErrorKind::config, "Parser Error: " + found.at("message").get<std::string>(), "the SQL is DuckDB's");
  if (!found.at("error").is_null() || found.at("statements") != 1)
    return fail(ErrorKind::config, "only one query that reads can be run here",
                "write a SELECT, DESCRIBE or SUMMARIZE; a PIVOT needs its IN (...)");
  const auto refuse = [](const std::string& name) {
    return fail(ErrorKind::config, fmt::format("the function {} cannot be called here", quote(name)),
                "only the lake's tables can be read; `tidegate query` has no such limit");
  };
  for (const std::string& name : found.at("tables").get<Names>()) {
    if (!std::ranges::contains(plain_table_functions, lower(name))) return refuse(name);
  }
  for (const std::string& name : found.at("functions").get<Names>()) {
    if (lower(name) == "json_serialize_plan") return refuse(name);  // It binds the SQL in a text.
  }
  return {};
}

}  // namespace

Result<Confinement> Confinement::begin(SqlEngine& engine) {
  TG_TRY(engine.execute("SET allow_persistent_secrets = false"));
  return Confinement(engine, TG_TRY(engine.serve_all_files()));
}

Result<SqlRows> Confinement::query(const std::string& sql) const {
  if (sql.contains('\0')) return fail(ErrorKind::config, "the SQL holds a NUL character", "write it as chr(0)");
  // httpfs has copied these from the environment.
  for (const char* name : {"s3_access_key_id", "s3_secret_access_key", "s3_session_token", "s3_endpoint",
                           "s3_kms_key_id", "http_proxy_username", "http_proxy_password"})
    TG_TRY(engine_->execute(fmt::format("SET GLOBAL {} = ''", name)));
  for (const std::string& setting :
       {fmt::format("threads = {}", std::min(usable_cores(), 4)), std::string("memory_limit = '1GiB'"),
        std::string("temp_directory = ''"), fmt::format("allowed_directories = [{}]", enclose(files_, '\'')),
        std::string("enable_external_access = false"), std::string("disabled_filesystems = 'LocalFileSystem'"),
        std::string("lock_configuration = true")})
    TG_TRY(engine_->execute("SET GLOBAL " + setting));
  TG_TRY(check_query(*engine_, sql));
  return engine_->query(sql);
}

}  // namespace tidegate
