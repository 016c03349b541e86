// The driver of a load of very many tasks: many_tasks URL FOLDER COUNT. It plans a Postgres table `orders` as if that
// were COUNT times 256 MiB, and has one task really run. Each other task is sealed as for Spark, and answers with the
// description of that one's file under another name. It prints the count of files that it has committed.
#include <fmt/format.h>

#include <cstdio>

#include "base/random.h"
#include "run/seal.h"
#include "run/transfer.h"
#include "sources/postgres/column_types.h"
#include "sources/postgres/page_ranges.h"
#include "sync/cluster_executor.h"

namespace tidegate {
namespace {

class Echo final : public Cluster {
 public:
  Result<int> width() override { return 1000; }

  Result<void> run(const Work& work) override {
    const std::string key = new_key();
    Json answer = TG_TRY(ClusterExecutor::do_task(work.setup, work.task(0)));
    Json& staged_files = answer.at("staged").at(0);
    std::vector<iceberg::DataFile> files = {files_from_wire(staged_files).at(0)};
    for (size_t i = 0; i < work.count; ++i) {
      TG_TRY(seal(key, work.task(i)));
      files[0].uri.replace(files[0].uri.rfind('/') + 1, std::string::npos, random_uuid() + ".parquet");
      staged_files = files_to_wire(files);
      TG_TRY(work.take(i, TG_TRY(unseal(key, TG_TRY(seal(key, answer))))));
    }
    return {};
  }
};

struct Silence final : Observer {
  bool wants_totals() const override { return false; }
  void started(const std::string&, const std::string&, std::optional<int64_t>) override {}
  void advanced(const std::string&, int64_t) override {}
  void warn(const std::string&, const std::string&) override {}
  void finished(const std::string&, const TableRecord&) override {}
};

// In the snapshot of `plan`, which is the table's real one.
Result<std::vector<Task>> plan_many(const SourceSpec& source, const PlanRequest& request, const Plan& plan,
                                    int64_t count) {
  using namespace postgres;
  Pool pool(TG_TRY(Address::from_spec(source)));
  Pool::Transaction holder = TG_TRY(pool.begin(Pool::Isolation::read_committed));
  const PostgresTable table = TG_TRY(lock_and_describe(*holder, request.table));
  Selection selection = TG_TRY(Selection::make(request, table.relation));
  TG_TRY(choose_types(*holder, table, nullptr, selection));
  const int64_t bytes = (count << 28) - 1;
  std::vector<Task> tasks = page_tasks(request, selection, {.bytes = bytes, .pages = bytes / 8192}, "", &plan.shape);
  for (Task& task : tasks) task.work["snapshot"] = plan.tasks[0].work.at("snapshot");
  return tasks;
}

Result<void> drive(const std::string& url, const std::string& folder, int64_t count) {
  Pipeline pipeline{
      .name = "shop", .source = SourceSpec{.url = url}, .lake = {.bucket = folder + "/"}, .prefix = "shop"};
  PipelineTable spec = pipeline.table_named({.table = "orders"});
  spec.source.method = Method::incremental;
  spec.source.cursor = "updated_at";
  const Target target = TG_TRY(Target::open(pipeline));
  const std::unique_ptr<Source> source = TG_TRY(target.open_source());
  Echo cluster;
  const PlanRequest request = request_for(spec, TG_TRY(cluster.width()));
  Plan plan = TG_TRY(source->plan(request));
  plan.tasks = TG_TRY(plan_many(*pipeline.source, request, plan, count));

  Table table = TG_TRY(target.open_table(spec.name));
  const Resumption resumption{target.checkpoints(spec.name)};
  LocalExecutor local(2);
  Silence observer;
  const RunOptions options{.cluster = &cluster};
  const RunContext context{target, options, local, observer};
  ClusterExecutor executor(context, spec, table);
  TableRecord record;
  TG_TRY(Transfer{*source, plan, table, TG_TRY(target.load_options(spec, table, plan)),
                  Bookmark::of(spec.source, plan).to_json(), [](int64_t) { return Result<void>(); }, &resumption}
             .run(executor, record));
  std::puts(table.metadata().current_snapshot()->summary.at("total-data-files").c_str());
  return {};
}

}  // namespace
}  // namespace tidegate

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  if (argc != 4) return 2;
  const auto done = tidegate::drive(argv[1], argv[2], std::stoll(argv[3]));
  if (!done) std::fputs(done.error().message.c_str(), stderr);
  return done ? 0 : 1;
}
