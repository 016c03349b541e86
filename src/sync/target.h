#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lake/upkeep.h"
#include "project/pipeline.h"
#include "run/record.h"

namespace tidegate {

namespace iceberg {
class RestClient;
}

// A pipeline's place in its bucket, and in its catalog if it has one.
class Target {
 public:
  // `pipeline` must outlive it. Makes no request.
  static Result<Target> open(const Pipeline& pipeline);

  const Pipeline& pipeline() const { return *pipeline_; }
  Store& store() const { return *store_; }
  RunLog log() const { return {*store_, pipeline_->name}; }
  Checkpoints checkpoints(const std::string& table) const;

  // Each finds out early what would otherwise fail only once the source has been read.
  Result<void> check_bucket() const;
  Result<void> check_catalog() const;

  Result<SourceSpec> source_spec() const;
  Result<std::unique_ptr<Source>> open_source() const;
  std::shared_ptr<const iceberg::Catalog> catalog_of(const std::string& table) const;
  Result<Table> open_table(const std::string& name) const;

  // The pipeline's tables, without asking its source: those that it lists, or else those that it has loaded.
  Result<std::vector<PipelineTable>> known_tables() const;

  // How to load `plan`'s rows into `stored`, as if it were new. Fails if they cannot be partitioned as `table` says.
  Result<Load::Options> load_options(const PipelineTable& table, const Table& stored, const Plan& plan) const;

  // The pipeline that last wrote `table`, if that was not this one.
  std::optional<std::string> other_owner(const Table& table) const;
  Result<void> check_owner(const Table& table, std::string hint) const;

 private:
  Target(const Pipeline& pipeline, std::shared_ptr<Store> store) : pipeline_(&pipeline), store_(std::move(store)) {}

  Result<Names> stored_names() const;

  const Pipeline* pipeline_;
  std::shared_ptr<Store> store_;
  std::shared_ptr<iceberg::RestClient> catalog_;  // May be null.
};

// Those of `tables` that `wanted` names, by their name in the lake or in the source. All if it names none.
Result<std::vector<PipelineTable>> choose_tables(const Pipeline& pipeline, std::vector<PipelineTable> tables,
                                                 const Names& wanted);

// A run may have stopped before the files of a plain table were in place. Who may not move them reads them where they
// are.
Result<void> publish_for_reading(Table& table);

std::unexpected<Error> no_readable_table();

// The request for a first plan.
PlanRequest request_for(const PipelineTable& table, int threads);

}  // namespace tidegate
