#include "sync/shared_load.h"

#include "sync/shared_table.h"

namespace tidegate {

Result<void> SharedLoad::run(const Load& load, Cluster::Work work) const {
  // A worker that does not find this file has another disk or store, where its own files would be lost.
  iceberg::NewFiles markers(table.folder());
  const std::string marker = markers.add_metadata("", "-m0.avro").path;
  work.setup.update(
      {{"table", describe_table(home, name, table)}, {"load", load.describe()}, {"marker", to_wire(marker)}});
  TG_TRY(markers.store().put(marker, ""));
  Result<void> done = cluster.run(work);
  // Loading needs no right to remove. A marker that stays is an orphan, and upkeep reports its own failures.
  std::ignore = markers.remove_all();
  return done;
}

Result<Json> SharedLoad::join(const Json& setup, const std::function<Result<Json>(Load&)>& write) {
  Table table = TG_TRY(open_described_table(setup.at("table")));
  if (!TG_TRY(table.folder().store().exists(from_wire<std::string>(setup.at("marker"))))) {
    return fail(ErrorKind::config, "a worker does not see the driver's " + printable(table.folder().uri()),
                "keep the lake in a bucket, or on a disk that every worker has at that path");
  }
  const std::unique_ptr<Load> load = TG_TRY(Load::join(table, setup.at("load")));
  Result<Json> answer = catching([&] { return write(*load); });
  if (const Result<void> cleaned = load->clean_up(); !cleaned && !answer)
    answer.error().message += "; and " + cleaned.error().message;
  return answer;
}

}  // namespace tidegate
