// Files by window: all that the path matches are read, for the rows that lie within it.
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "run/transfer.h"
#include "sources/files/file_set.h"
#include "sync/file_run.h"
#include "sync/growth.h"
#include "sync/window_load.h"

namespace tidegate {
namespace {

constexpr size_t most_paths = 100'000;

// A path that depends on the session is filled in for each session and each day that the window touches, and for those
// after it whose files may have brought it late rows.
Result<std::vector<Object>> files_for(const Folder& folder, const TableSpec& spec, Span span) {
  const WindowSettings& settings = *spec.window;
  if (!settings.path_in) return folder.files_of(spec, "");
  Session session = settings.session;
  std::set<std::string> paths{TG_TRY(settings.path_in(session))};
  const Micros end = session.timetable.after(span.to + settings.lookback);
  for (const Timetable& times : {settings.session.timetable, Timetable(session.zone())}) {
    for (session.time = times.at_or_before(span.from); session.time <= end; session.time = times.after(session.time)) {
      paths.insert(TG_TRY(settings.path_in(session)));
      if (paths.size() > most_paths)
        return fail("its window has more than 100,000 paths", "load it in parts with `tidegate backfill`");
    }
  }
  std::vector<Object> files;
  TableSpec one = spec;
  for (const std::string& path : paths) {
    one.files.path = path;
    std::ranges::move(TG_TRY(folder.files_of(one, "")), std::back_inserter(files));
  }
  return files;
}

class SiftedFiles final : public TaskReader {
 public:
  SiftedFiles(FileSet& set, WindowSieve& sieve, Span range) : set_(set), sieve_(sieve), range_(range) {}

  Result<ReadStats> read(const Json& task, Sink& sink) override {
    Passage passage(*this, sink);
    return set_.read(task, passage);
  }

 private:
  struct Passage final : Sink {
    Passage(SiftedFiles& own, Sink& next) : files(own), sink(next) {}

    Result<void> upsert(const Batch& rows) override {
      const Batch kept = TG_TRY(files.sieve_.sift(rows, files.range_));
      return kept->num_rows() > 0 ? sink.upsert(kept) : Result<void>();
    }
    Result<void> remove(const Batch& keys) override { return sink.remove(keys); }
    Result<void> keep(const Batch& keys) override { return sink.keep(keys); }
    void keep_all() override { sink.keep_all(); }

    SiftedFiles& files;
    Sink& sink;
  };

  FileSet& set_;
  WindowSieve& sieve_;
  Span range_;
};

// Stored rows that have no key are matched by one writer.
void join_tasks(Plan& plan) {
  for (size_t i = 1; i < plan.tasks.size(); ++i) {
    for (Json& part : plan.tasks[i].work) plan.tasks[0].work.push_back(std::move(part));
  }
  plan.tasks.resize(std::min<size_t>(plan.tasks.size(), 1));
}

Result<void> commit_window(const RunContext& context, const PipelineTable& spec, Table& table, FileSet& set,
                           const WindowLoad& load, const std::optional<Bookmark>& from, TableRecord& record) {
  const TableSpec& source = spec.source;
  Plan plan = TG_TRY(set.plan());
  const auto key = plan.columns->GetFieldByName(source.cursor);
  if (!key) {
    return source.wrong(
        "replication_key", "has no column " + quote(source.cursor),
        suggest(source.cursor, plan.columns->field_names(), listing("its columns are", plan.columns->field_names())));
  }
  const bool has_times = !set.columns().find(source.cursor) || !set.columns().find(source.cursor)->is_empty();
  const Span range =
      has_times || set.rows() > 0 ? load.window.values(TG_TRY(window_kind(source, *key->type()))) : Span();
  if (context.options.dry_run) return {};

  Load::Options options = TG_TRY(context.target.load_options(spec, table, plan));
  options.repeats = !plan.key.empty();
  options.rebuilds = !from;
  options.threads = context.executor.threads();
  if (from) {
    join_tasks(plan);
    replace_range(spec, range, options);
    const Evidence before = TG_TRY(Evidence::from_json(from->position.at("columns")));
    TG_TRY(grow(table, spec, before, from->dropped, options, record.warnings));
  }
  plan.position = load.position_with(spec, load.window.span);
  plan.position["columns"] = set.columns().to_json();
  Bookmark bookmark = Bookmark::of(source, plan);
  bookmark.reader = Reader::files;
  if (options.evolution) bookmark.dropped = options.evolution->dropped;

  WindowSieve sieve(source.cursor);
  SiftedFiles files(set, sieve, range);
  const OnRows on_rows = [&](int64_t rows) -> Result<void> {
    context.observer.advanced(context.title(spec), rows);
    return {};
  };
  TG_TRY(Transfer{files, plan, table, options, bookmark.to_json(), on_rows}.run(context.executor, record));
  if (sieve.timeless() > 0) {
    record.warnings.push_back(fmt::format("{} with no time in {} can be in no window, and cannot be loaded",
                                          counted(sieve.timeless(), "row"), quote(source.cursor)));
  }
  return {};
}

}  // namespace

Result<void> load_file_window(const RunContext& context, const Folder& folder, const PipelineTable& spec, Table& table,
                              bool reloads, TableReport& report) {
  TableRecord& record = report.record;
  const std::optional<Bookmark> from = TG_TRY(starting_point(context, spec, table, reloads));
  const WindowLoad load =
      TG_TRY(WindowLoad::begin(context, spec, table, from.has_value(), !spec.source.window->path_in));
  // If its key may be a date, each day that it touches is replaced whole.
  const auto key = from ? table.layout().columns->GetFieldByName(spec.source.cursor) : nullptr;
  const bool is_by_time = key && key->type()->id() == arrow::Type::TIMESTAMP;
  std::vector<Object> files =
      TG_TRY(files_for(folder, spec.source, is_by_time ? load.window.span : load.window.whole_days()));
  std::ranges::sort(files, {}, &Object::path);
  files.erase(std::ranges::unique(files, {}, &Object::path).begin(), files.end());
  record.reading =
      fmt::format("{}, in {}", load.window.describe(spec.source.cursor), counted(std::ssize(files), "file"));
  record.whole = !from;
  context.observer.started(context.title(spec), record.reading, std::nullopt);
  if (files.empty()) record.warnings.push_back("no file matches " + pattern_of(spec.source));

  // With no file to show them, a reload would lose its columns.
  const std::optional<Bookmark> stored = from || !files.empty() ? from : TG_TRY(Bookmark::of(table));
  const bool knows = stored && stored->reader == Reader::files && stored->position.contains("columns");
  const Evidence known = knows ? TG_TRY(Evidence::from_json(stored->position.at("columns"))) : Evidence();
  FileSet set(folder.store(), spec.source, {known, from.has_value(), context.executor.threads()});
  TG_TRY(set.survey(files, {}));
  // Its rows would be taken to be gone.
  if (const auto bad = std::ranges::find_if(set.files(), [](const auto& file) { return file.error.has_value(); });
      bad != set.files().end())
    return fail(bad->error->message + " (a window is loaded whole or not at all)", bad->error->hint);
  std::ranges::move(set.warnings(), std::back_inserter(record.warnings));
  if (from || set.rows() > 0 || (knows && spec.source.window->allows_empty)) {
    TG_TRY(commit_window(context, spec, table, set, load, from, record));
  } else if (table.exists()) {
    record.warnings.emplace_back(kept_despite_reload);
  }
  if (!context.options.dry_run) return table.state() ? conclude(context, spec, table, report) : Result<void>();
  record.rows_read = set.rows();
  if (from) record.bookmark = TG_TRY(from->describe());
  return {};
}

}  // namespace tidegate
