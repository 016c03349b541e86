#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "models/inputs.h"
#include "sql/engine.h"

namespace tidegate {

// The DuckDB of one run of a model, started when it is first needed. It ends queries at a signal and at the model's
// timeout. Failures name the file and line, and hold no secret. Threads may share it, each with its own connection.
class ModelSql {
 public:
  // What is put round a script's last statement. `before` has no line break.
  struct Frame {
    std::string before;
    std::string after;
  };

  struct Script {
    Template::Origin origin;
    Template::Rendered rendered;

    // Nothing for an empty template.
    static Result<std::optional<Script>> render(const Template& script, const Template::Scope& scope);
  };

  // `model` and `inputs` must outlive it. The followed table gets no view: see TablePartitions.
  ModelSql(const Model& model, const std::vector<Input>& inputs, int threads, Micros deadline);

  // Fails once the run has to stop.
  Result<void> check() const;

  Result<SqlEngine> connect();

  // Makes `select` the table of these names.
  Result<void> show(const std::vector<Names>& names, const std::string& select);
  Result<void> show_own(const Table& table);  // Costs nothing before DuckDB is needed.
  const std::optional<Table>& own() const { return own_; }

  // Runs the statements in turn. `take`, unless it is null, gets the rows of the last: one batch at least,
  // which may have no rows.
  Result<void> run(SqlEngine& engine, const Template& script, const Template::Scope& scope, const VisitBatch& take,
                   const Frame& frame = {});
  Result<void> run(SqlEngine& engine, const std::optional<Script>& script, const Json& partition,
                   const VisitBatch& take, const Frame& frame = {});

  // For SQL of our own. `origin` is the setting that it was made from.
  Result<void> run(const std::string& origin, const std::string& sql, const VisitBatch& take = nullptr);

  // Each row as an object, with its values as Rill has them.
  Result<std::vector<Json>> rows_of(const Template& script, const Template::Scope& scope, size_t most);

 private:
  Result<void> start();
  Result<void> add_views(const std::vector<Names>& names, const std::string& select);
  Result<void> add_own_view();
  Result<void> stream(SqlEngine& engine, const std::string& sql, const VisitBatch& take) const;
  std::string with_readable_files(std::string_view sql, const Json& partition) const;
  Error explain(Error error, const std::function<std::string(int)>& origin_of) const;

  const Model& model_;
  const std::vector<Input>& inputs_;
  int threads_;
  Micros deadline_;
  std::optional<Table> own_;
  std::mutex mutex_;
  std::optional<SqlEngine> engine_;
  std::jthread watch_;  // Declared last, so that it is joined first.
};

}  // namespace tidegate
