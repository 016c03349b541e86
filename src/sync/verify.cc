#include "sync/verify.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "run/transfer.h"
#include "sources/window.h"
#include "sync/pending.h"
#include "sync/schema_change.h"

namespace tidegate {
namespace {

enum class Depth { keys, keys_and_cursor, values };

// One reading of a table's source, matched against one version of the table.
class Comparison {
 public:
  // `bookmark` is missing if another engine has changed the table's rows.
  Comparison(const DatabaseContext& context, const PipelineTable& spec, Table& table, std::optional<Bookmark> bookmark)
      : context_(context), spec_(spec), table_(table), layout_(table.layout()), bookmark_(std::move(bookmark)) {}

  const RowMatch& match() const { return *match_; }
  const ReadStats& read() const { return read_; }
  Depth depth() const { return depth_; }
  const Names& warnings() const { return warnings_; }

  Result<void> compare(Depth depth) {
    if (spec_.source.window) TG_TRY(find_spans());
    Plan plan = TG_TRY(plan_for(Depth::values, true));
    if (bookmark_) TG_TRY(bookmark_->check_source(spec_, {.key = plan.key}, plan));
    warnings_ = plan.warnings;
    key_ = plan.key;
    depth_ = key_.empty() ? Depth::values : depth;
    if (depth_ != Depth::values) {
      source_columns_ = plan.columns->field_names();
      TG_TRY(plan.lease->release());
      plan = TG_TRY(plan_for(depth_, true));
    }
    TG_TRY(check_columns(*plan.columns));
    match_ = TG_TRY(RowMatch::begin(table_, {plan.columns->field_names(), context_.executor.threads()}));
    TG_TRY(read_source(plan));
    while (++span_ < spans_.size()) TG_TRY(read_source(TG_TRY(plan_for(depth_, true))));
    return match_->finish();
  }

  Differences differences() const { return {*match_, key_, spec_.source.cursor, context_.executor.threads()}; }

  Result<void> commit(const Differences& differences, TableRecord& record) {
    Load::Options options =
        TG_TRY(context_.target.load_options(spec_, table_, {.columns = layout_.columns, .key = layout_.key}));
    options.scope = Scope::changes;
    options.fingerprints = false;
    options.adds_only = !layout_.keeps_versions();
    options.evolution = Evolution{.dropped = bookmark_->dropped};
    options.threads = context_.executor.threads();
    TG_TRY(with_load(table_, options, record, [&](Load& load) -> Result<void> {
      std::vector<Staged> staged = TG_TRY(differences.mend(load, options.cancels, depth_ != Depth::values));
      note_commit(load, {}, TG_TRY(load.commit(std::move(staged), table_.state()->bookmark, false)), record);
      return {};
    }));
    return table_.publish();
  }

 private:
  Result<void> find_spans() {
    if (bookmark_) spans_ = TG_TRY(Coverage::from_json(bookmark_->position)).spans;
    if (!spans_.empty()) return {};
    return fail("no bookmark says which windows it holds", reload_hint(context_.pipeline(), spec_));
  }

  Result<void> read_source(const Plan& plan) {
    std::mutex mutex;
    TG_TRY(parallel_for(plan.tasks.size(), context_.executor.threads(), [&](size_t i) -> Result<void> {
      LookingSink sink(
          [&](const Batch& rows) {
            context_.observer.advanced(context_.title(spec_), rows->num_rows());
            return match_->take(rows);
          },
          nullptr);
      const ReadStats read = TG_TRY(context_.source.read(plan.tasks[i].work, sink));
      const std::scoped_lock lock(mutex);
      read_.add(read);
      return {};
    }));
    return plan.lease->release();
  }

  // As a `full` table would be read, which takes the fast path and makes nothing in the source.
  Result<Plan> plan_for(Depth depth, bool keyed) {
    source_ = spec_.source;
    if (!source_.window) source_.method = Method::full;
    if (!layout_.key.empty()) source_.primary_key = layout_.key;
    for (const std::string& name : depth == Depth::values ? Names() : source_columns_) {
      if (std::ranges::contains(key_, name) || (name == source_.cursor && depth == Depth::keys_and_cursor)) continue;
      std::erase_if(source_.columns, [&](const ColumnRule& rule) { return rule.name == name; });
      source_.columns.push_back({.name = name, .exclude = true});
    }
    if (depth == Depth::keys) source_.cursor.clear();
    PlanRequest request{.table = source_, .keyed = keyed, .threads = context_.executor.threads()};
    request.columns = bookmark_ ? settled_columns(layout_, *bookmark_, bookmark_->shape) : layout_.columns;
    if (source_.window) {
      window_ = {spans_[span_], source_.timezone.empty() ? source_.window->session.zone() : source_.timezone};
      request.window = &window_;
    }
    Result<Plan> plan = context_.source.plan(request);
    // A table that is loaded with no key may leave out the columns of its source's.
    return !plan && plan.error().kind == ErrorKind::config && keyed && layout_.key.empty() ? plan_for(depth, false)
                                                                                           : std::move(plan);
  }

  Result<void> check_columns(const arrow::Schema& columns) const {
    for (const auto& field : columns.fields()) {
      const auto stored = layout_.columns->GetFieldByName(field->name());
      if (stored && type_name(*stored->type()) == type_name(*field->type())) continue;
      return fail(fmt::format("column {} {} since it was loaded", quote(field->name()),
                              stored ? "has changed its type" : "has been added"),
                  "run the pipeline first");
    }
    return {};
  }

  const DatabaseContext& context_;
  const PipelineTable& spec_;
  Table& table_;
  Layout layout_;
  std::optional<Bookmark> bookmark_;
  TableSpec source_;
  std::vector<Span> spans_;  // That a table with windows holds, each of which takes a plan.
  size_t span_ = 0;
  Window window_;
  Names warnings_;
  Names source_columns_;
  Names key_;
  Depth depth_ = Depth::values;
  std::unique_ptr<RowMatch> match_;
  ReadStats read_;
};

Result<void> verify_table(const DatabaseContext& context, const PipelineTable& spec, Table& table,
                          const VerifyOptions& options, TableVerdict& verdict) {
  if (!table.exists())
    return fail("it has not been loaded yet", fmt::format("load it with `tidegate run {}`", context.pipeline().name));
  if (table.folder().was_moved())
    return fail("it has been moved or copied", "move it back, or " + reload_hint(context.pipeline(), spec));
  TG_TRY(context.target.check_owner(table, "verify that pipeline"));
  if (options.repairs) TG_TRY(table.check_writable());
  TG_TRY(publish_for_reading(table));
  if (!table.state()) TG_TRY(table.presume_state());
  const std::optional<Bookmark> bookmark = TG_TRY(Bookmark::of(table));
  if (bookmark && bookmark->reset) return fail("its bookmark was reset", "run the pipeline first");
  if (bookmark) TG_TRY(bookmark->check_settings(context.pipeline(), spec, table.layout()));
  const bool is_ours = bookmark && !table.state_is_presumed();

  // After another engine's work only the values can vouch for the table.
  const bool by_keys = options.keys_only && (is_ours || !options.repairs);
  context.observer.started(context.title(spec), by_keys ? "every key" : "every row", std::nullopt);
  Comparison comparison(context, spec, table, bookmark);
  TG_TRY(comparison.compare(by_keys ? Depth::keys_and_cursor : Depth::values));
  verdict = {.name = spec.name,
             .method = spec.source.method,
             .rows_read = comparison.read().rows,
             .stored_rows = comparison.match().stored_rows()};
  TableRecord record{.warnings = comparison.warnings()};
  note_reading(comparison.read(), record);
  verdict.notes = std::exchange(record.warnings, {});
  if (by_keys && comparison.depth() == Depth::values)
    verdict.notes.emplace_back("it has no key, so its values were compared");
  if (comparison.match().is_equal()) return {};

  Differences differences = comparison.differences();
  Differences::IsPending is_pending = [](Differences::Case, const arrow::RecordBatch&, int64_t) { return false; };
  if (is_ours) is_pending = TG_TRY(find_pending(context.source, spec, table, *bookmark, differences));
  const Findings& findings = verdict.findings = TG_TRY(differences.sort_out(is_pending));
  if (findings.total() == 0) return {};
  if (!is_ours) verdict.notes.emplace_back("another engine has changed its rows, so none counts as pending");
  if (is_ours && spec.source.method == Method::full && !options.repairs)
    verdict.notes.emplace_back("a `full` table cannot tell a fault from a recent change, and the next run replaces it");
  if (!options.repairs) return {};
  if (!bookmark || (!is_ours && spec.source.method == Method::log_based))
    return fail("another engine has changed its rows, so it cannot be repaired", reload_hint(context.pipeline(), spec));
  if (comparison.depth() != Depth::values && findings.total() > findings.extra.rows)
    return verify_table(context, spec, table, {.repairs = true}, verdict);  // That takes their values.
  TG_TRY(comparison.commit(differences, record));
  verdict.is_repaired = true;
  verdict.bytes_written = record.bytes_written;
  std::ranges::move(record.warnings, std::back_inserter(verdict.notes));
  return {};
}

Json samples_of(const Findings::Group& group) {
  Json list = Json::array();
  for (const Findings::Sample& sample : group.samples)
    list.push_back({{"key", sample.key}, {"columns", sample.columns}});
  return list;
}

}  // namespace

std::string TableVerdict::summary() const {
  Names parts;
  for (const auto& [word, group] :
       {std::pair{"missing", &findings.missing}, {"extra", &findings.extra}, {"different", &findings.different}}) {
    if (group->rows > 0) parts.push_back(fmt::format("{} {}", thousands(group->rows), word));
  }
  return parts.empty() ? "equal" : join(parts, ", ");
}

Json TableVerdict::to_json() const {
  return {{"name", name},
          {"status", error         ? "failure"
                     : is_repaired ? "repaired"
                     : differs()   ? "different"
                                   : "equal"},
          {"source_rows", rows_read},
          {"lake_rows", stored_rows},
          {"missing", findings.missing.rows},
          {"extra", findings.extra.rows},
          {"different", findings.different.rows},
          {"pending", findings.pending},
          {"columns", findings.columns},
          {"samples",
           {{"missing", samples_of(findings.missing)},
            {"extra", samples_of(findings.extra)},
            {"different", samples_of(findings.different)}}},
          {"bytes_written", bytes_written},
          {"duration_seconds", seconds_of(duration)},
          {"notes", notes},
          {"error", error_to_json(error)}};
}

Result<std::vector<TableVerdict>> verify_pipeline(const Pipeline& pipeline, const VerifyOptions& options,
                                                  Observer& observer) {
  if (pipeline.reader != Reader::database) {
    return fail(ErrorKind::config,
                fmt::format("{} is not read from Postgres, MySQL or SQLite, so it cannot be verified",
                            printable(pipeline.name)),
                "`run --full` reads it all again");
  }
  const Target target = TG_TRY(Target::open(pipeline));
  const std::unique_ptr<Source> source = TG_TRY(target.open_source());
  std::vector<PipelineTable> tables = pipeline.tables;
  // What the lake has cannot say which tables it lacks.
  for (const TableName& name : tables.empty() ? TG_TRY(source->list_tables()) : std::vector<TableName>())
    tables.push_back(pipeline.table_named(name));
  const RunOptions run_options{.threads = options.threads};
  LocalExecutor executor(options.threads);
  const DatabaseContext context{{target, run_options, executor, observer}, *source};
  std::vector<TableVerdict> verdicts;
  for (const PipelineTable& spec : TG_TRY(choose_tables(pipeline, tables, options.tables))) {
    TG_TRY(check_interrupt());
    const Micros start = steady_now();
    TableVerdict& verdict = verdicts.emplace_back(spec.name);
    const Result<void> done = retry_conflicts([&]() -> Result<void> {
      Table table = TG_TRY(target.open_table(spec.name));
      return table.unless_overtaken(catching([&] { return verify_table(context, spec, table, options, verdict); }));
    });
    if (!done) verdict.error = done.error();
    if (!done && done.error().kind == ErrorKind::changed) offer_reload(pipeline, spec, *verdict.error);
    verdict.duration = steady_now() - start;
    observer.finished(context.title(spec), {.name = spec.name, .error = verdict.error});
  }
  return verdicts;
}

Result<void> remove_deleted(const DatabaseContext& context, const PipelineTable& spec, Table& table,
                            TableRecord& record) {
  Comparison comparison(context, spec, table, TG_TRY(Bookmark::of(table)));
  TG_TRY(comparison.compare(Depth::keys));
  record.rows_read += comparison.read().rows;
  record.bytes_read += comparison.read().bytes;
  record.reading += ", and every key";
  if (comparison.match().left_over().empty()) return {};
  Differences differences = comparison.differences();
  TG_TRY(differences.sort_out(
      [](Differences::Case what, const arrow::RecordBatch&, int64_t) { return what != Differences::Case::extra; }));
  return comparison.commit(differences, record);
}

}  // namespace tidegate
