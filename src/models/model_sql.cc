#include "models/model_sql.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <ranges>

#include "base/interrupt.h"
#include "base/secrets.h"
#include "base/value_text.h"
#include "sql/bucket_gateway.h"
#include "sql/plain_values.h"
#include "sql/sql_text.h"
#include "sql/table_view.h"

namespace tidegate {
namespace {

constexpr size_t longest_message = 2000;

// DuckDB answers one with a count, which must not be taken for the rows.
bool is_command(std::string_view statement) {
  const SqlToken first = sql_tokens(statement).front();
  return std::ranges::any_of(std::array{"create", "insert", "update", "delete", "merge", "truncate", "copy", "drop",
                                        "alter", "set", "attach", "detach"},
                             [&](std::string_view word) { return first.is(word); });
}

// Go gives a date a time, and every time a zone.
Result<Json> value_as_in_rill(const arrow::Array& values, int64_t row) {
  using Id = arrow::Type;
  if (values.IsNull(row)) return Json();
  std::string text = value_text(values, row);
  if (values.type_id() == Id::DATE32) return Json(text + "T00:00:00Z");
  if (values.type_id() == Id::TIMESTAMP) {
    if (text.ends_with('Z')) text.pop_back();
    if (text.contains('.')) text.erase(text.find_last_not_of('0') + 1);
    return Json(text + "Z");
  }
  // As a double, it could lose digits.
  if (values.type_id() == Id::DECIMAL128 && !parse_integer(text)) return Json(text);
  return parse_json(value_json(values, row));
}

}  // namespace

ModelSql::ModelSql(const Model& model, const std::vector<Input>& inputs, int threads, Micros deadline)
    : model_(model), inputs_(inputs), threads_(threads), deadline_(deadline) {}

Result<void> ModelSql::check() const {
  TG_TRY(check_interrupt());
  if (steady_now() < deadline_) return {};
  return fail(fmt::format("it was stopped after its timeout of {}", format_duration(model_.timeout)),
              "raise `timeout`, or run again: partitions that were finished need not be repeated");
}

Result<void> ModelSql::start() {
  engine_ = TG_TRY(SqlEngine::open(model_.timezone));
  watch_ = std::jthread([this, engine = *engine_](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any wake;
    for (std::unique_lock lock(mutex);
         !wake.wait_for(lock, stop, std::chrono::milliseconds(50), [&] { return stop.stop_requested(); });) {
      if (!check()) engine.cancel_all();
    }
  });
  Names settings{"arrow_lossless_conversion = true", "enable_external_file_cache = false",
                 fmt::format("threads = {}", threads_)};
  if (!model_.memory_limit.empty()) settings.push_back("memory_limit = " + enclose(model_.memory_limit, '\''));
  for (const std::string& setting : settings)
    TG_TRY(within(model_.home.file, engine_->execute("SET GLOBAL " + setting)));
  for (const Input& input : inputs_) {
    if (!input.is_followed)
      TG_TRY(add_views(input.names, TG_TRY(within(printable(input.title), select_rows(*engine_, input.table, false)))));
  }
  // Once httpfs is loaded for those, it must not reach a bucket by itself.
  const auto is_remote = [](const Table& table) { return !table.folder().store().is_local(); };
  if (std::ranges::any_of(inputs_, is_remote, &Input::table) || (own_ && is_remote(*own_)))
    TG_TRY(engine_->serve_buckets());
  return add_own_view();
}

Result<SqlEngine> ModelSql::connect() {
  TG_TRY(check());
  const std::scoped_lock lock(mutex_);
  if (const Result<void> started = engine_ ? Result<void>() : start(); !started) {
    engine_.reset();
    return std::unexpected(started.error());
  }
  SqlEngine connection = TG_TRY(engine_->connect());
  TG_TRY(connection.execute("SET file_search_path = " + enclose(model_.folder, '\'')));
  return connection;
}

Result<void> ModelSql::add_views(const std::vector<Names>& names, const std::string& select) {
  for (const Names& name : names) {
    const std::string schema = "memory." + enclose(name.size() > 1 ? name[0] : "main", '"');
    TG_TRY(engine_->execute("CREATE SCHEMA IF NOT EXISTS " + schema));
    TG_TRY(
        engine_->execute(fmt::format("CREATE OR REPLACE VIEW {}.{} AS {}", schema, enclose(name.back(), '"'), select)));
  }
  return {};
}

Result<void> ModelSql::add_own_view() {
  return own_ ? add_views({{model_.name()}}, TG_TRY(select_rows(*engine_, *own_, false))) : Result<void>();
}

Result<void> ModelSql::show(const std::vector<Names>& names, const std::string& select) {
  TG_TRY(connect());
  return add_views(names, select);
}

Result<void> ModelSql::show_own(const Table& table) {
  own_ = table;
  return engine_ ? add_own_view() : Result<void>();
}

// A path starts at the project's folder, whatever the current one holds. And a partition's own is no pattern.
std::string ModelSql::with_readable_files(std::string_view sql, const Json& partition) const {
  const bool is_of_files = model_.partitions.source == PartitionRules::Source::glob && partition.contains("uri");
  const std::string own = is_of_files ? partition.at("uri").get<std::string>() : "";
  Names rolled_up =
      is_of_files && partition.value("files", Json()).is_array() ? partition.at("files").get<Names>() : Names();
  std::erase_if(rolled_up, [](const std::string& path) { return escape_glob(path) == path; });
  std::string text(sql);
  for (const SqlToken& file : std::views::reverse(files_named(sql))) {
    std::string path = file.value.starts_with(own) ? escape_glob(own) + file.value.substr(own.size()) : file.value;
    if (std::ranges::any_of(rolled_up, [&](const std::string& one) { return file.value.ends_with(one); }))
      path = escape_glob(file.value);
    if (!path.contains("://") && !path.starts_with('/') && !path.starts_with('~') && !path.starts_with("file:") &&
        !path.empty())
      path = join_path(escape_glob(model_.folder), path);
    text.replace(file.start, file.end - file.start, enclose(readable_uri(path), '\''));
  }
  return text;
}

// DuckDB repeats the line, which may hold a secret. We name it instead.
Error ModelSql::explain(Error error, const std::function<std::string(int)>& origin_of) const {
  if (const Result<void> going = check(); !going) return going.error();
  constexpr std::string_view mark = "\n\nLINE ";
  std::string& text = error.message;
  int64_t line = 1;
  if (const size_t at = text.rfind(mark); at != std::string::npos) {
    const std::string_view number = std::string_view(text).substr(at + mark.size());
    line = parse_integer(number.substr(0, number.find(':'))).value_or(1);
    text.resize(at);
  }
  text = without_secrets(std::move(text), model_.secrets);
  text = fmt::format("{}: {}", origin_of(static_cast<int>(line)), utf8_prefix(trim(text), longest_message));
  if (error.kind == ErrorKind::not_found)
    error.hint = "a table is pipeline.table or a model's name; list one whose name a template makes under `refs`";
  if (text.contains("IO Error")) error.hint = "check the files that the SQL reads";
  error.kind = ErrorKind::failed;
  return error;
}

Result<void> ModelSql::stream(SqlEngine& engine, const std::string& sql, const VisitBatch& take) const {
  const auto attempt = [&]() -> Result<void> {
    TG_TRY(check());
    if (sql.contains("://")) TG_TRY(engine.serve_buckets());
    if (!take) return engine.execute(sql);
    SqlRows rows = TG_TRY(engine.query(sql));
    for (bool is_first = true;; is_first = false) {
      const Batch batch = TG_TRY(rows.next());
      if (!batch) return is_first ? take(TG_TRY(no_plain_values(rows.schema()))) : Result<void>();
      TG_TRY(take(TG_TRY(plain_values(batch))));
    }
  };
  Result<void> done = attempt();
  if (done || !take || !hides_its_cause(done.error()) || !check()) return done;
  // Where no rows are streamed, the first failure is the one that is reported.
  Result<void> cause = engine.execute("EXPLAIN ANALYZE " + sql);
  return cause ? done : cause;
}

Result<std::optional<ModelSql::Script>> ModelSql::Script::render(const Template& script, const Template::Scope& scope) {
  if (script.is_empty()) return std::nullopt;
  Template::Rendered sql = TG_TRY(script.render_sql(scope));
  return Script{script.origin(), std::move(sql)};
}

Result<void> ModelSql::run(SqlEngine& engine, const Template& script, const Template::Scope& scope,
                           const VisitBatch& take, const Frame& frame) {
  return run(engine, TG_TRY(Script::render(script, scope)), scope.partition, take, frame);
}

Result<void> ModelSql::run(SqlEngine& engine, const std::optional<Script>& script, const Json& partition,
                           const VisitBatch& take, const Frame& frame) {
  if (!script) return {};
  const auto& [origin, rendered] = *script;
  const std::vector<std::string_view> statements = split_statements(rendered.text);
  if (take && statements.empty())
    return fail(fmt::format("{}:{}: the template leaves no SQL", origin.file, origin.line));
  if (take && frame.before.empty() && is_command(statements.back()))
    return fail(fmt::format("{}:{}: the SQL does not end in a query", origin.file, origin.line),
                "write just the SELECT: its rows become the model's table");
  for (const std::string_view& statement : statements) {
    const bool is_last = &statement == &statements.back();
    std::string sql = with_readable_files(statement, partition);
    if (is_last) sql.insert(0, frame.before).append(frame.after);
    const Result<void> done = stream(engine, sql, is_last ? take : nullptr);
    if (done) continue;
    const auto first = std::count(rendered.text.data(), statement.data(), '\n');
    return std::unexpected(explain(done.error(), [&](int line) {
      return fmt::format("{}:{}", origin.file,
                         rendered.lines[std::clamp<int64_t>(first + line - 1, 0, std::ssize(rendered.lines) - 1)]);
    }));
  }
  return {};
}

Result<void> ModelSql::run(const std::string& origin, const std::string& sql, const VisitBatch& take) {
  SqlEngine engine = TG_TRY(connect());
  const Result<void> done = stream(engine, sql, take);
  return done ? done : std::unexpected(explain(done.error(), [&](int) { return origin; }));
}

Result<std::vector<Json>> ModelSql::rows_of(const Template& script, const Template::Scope& scope, size_t most) {
  SqlEngine engine = TG_TRY(connect());
  std::vector<Json> rows;
  const auto take = [&](const Batch& batch) -> Result<void> {
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      Json& object = rows.emplace_back(Json::object());
      for (int i = 0; i < batch->num_columns(); ++i)
        object[batch->column_name(i)] = TG_TRY(value_as_in_rill(*batch->column(i), row));
    }
    return {};
  };
  TG_TRY(run(engine, script, scope, take, {"FROM (", fmt::format(") LIMIT {}", most)}));
  return rows;
}

}  // namespace tidegate
