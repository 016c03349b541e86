#include "sync/maintain.h"

#include <fmt/format.h>

#include "base/interrupt.h"
#include "run/transfer.h"
#include "sync/target.h"

namespace tidegate {
namespace {

Result<void> maintain_table(const Target& target, const PipelineTable& spec, int threads, const SweepMore& sweep_more,
                            UpkeepDone& done) {
  Table table = TG_TRY(target.open_table(spec.name));
  if (!table.exists()) return {};
  if (!table.state() || table.folder().was_moved() || target.other_owner(table)) {
    return fail("it has been moved, or was last written by another engine or pipeline",
                fmt::format("bring it up to date first, with `tidegate run {}`", target.pipeline().name));
  }
  TG_TRY(table.publish());
  const UpkeepOptions options{.retention = spec.keeping.retention, .thorough = true, .threads = threads};
  TG_TRY(keep_up(table, target.checkpoints(spec.name), options, done));
  return sweep_more(target.store(), table);
}

}  // namespace

Result<Maintenance> maintain_pipeline(const Pipeline& pipeline, const Names& tables, int threads,
                                      const SweepMore& sweep_more) {
  const Target target = TG_TRY(Target::open(pipeline));
  const auto chosen = TG_TRY(choose_tables(pipeline, TG_TRY(target.known_tables()), tables));
  TG_TRY(target.check_bucket());
  Maintenance maintenance{.pipeline = pipeline.name, .is_model = pipeline.reader == Reader::model};
  for (const PipelineTable& spec : chosen) {
    TG_TRY(check_interrupt());
    Maintenance::OfTable& table = maintenance.tables.emplace_back(spec.name);
    const Result<void> kept =
        retry_conflicts([&] { return maintain_table(target, spec, threads, sweep_more, table.done); });
    if (!kept) table.error = kept.error();
  }
  maintenance.records_removed = TG_TRY(target.log().trim());
  return maintenance;
}

Json Maintenance::to_json() const {
  Json list = Json::array();
  for (const OfTable& table : tables) {
    Json json = {{"name", table.name}};
    json.update(table.done.to_json());
    json["error"] = error_to_json(table.error);
    list.push_back(std::move(json));
  }
  return {{"pipeline", pipeline}, {"tables", std::move(list)}, {"records_removed", records_removed}};
}

}  // namespace tidegate
