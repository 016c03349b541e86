#include "sync/table_run.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "sync/cluster_executor.h"
#include "sync/verify.h"

namespace tidegate {
namespace {

// Others may commit while a table waits for its permit, and a load that builds on an older version would be in vain.
constexpr Micros longest_wait_when_open = 3 * one_second;

// After every row has been read again and merged into the `stored` ones: what became of those that it did not meet.
Result<void> judge_reread(const Layout& layout, bool rewritten, int64_t stored, const ReadStats& read,
                          const RowCounts& counts, Names& warnings) {
  const int64_t unmatched = stored - (read.rows - counts.inserted);
  if (unmatched <= 0) return {};
  if (rewritten && layout.key.empty() && counts.inserted > 0) {
    return fail(ErrorKind::changed,
                "its rows may have been rewritten, and with no key the new ones cannot be told from the old");
  }
  // In a history, older versions are among those counted.
  warnings.push_back(
      fmt::format("every row was read again, as the table may have been made anew, and the lake {} that the "
                  "source no longer has; `run --full` removes such rows",
                  layout.keeps_versions() ? "may have rows" : "has " + counted(unmatched, "row")));
  return {};
}

// What the files of a load depend on, beside the source and the table.
std::string settings_of(const PipelineTable& spec, bool plain) {
  Json settings = {name_of(spec.mode), plain};
  for (const iceberg::PartitionRule& rule : spec.partition_by) settings.push_back(rule.transform.text() + rule.column);
  return compact_json(settings);
}

}  // namespace

struct TableRun::Prepared {
  Plan plan;
  Load::Options options;
  bool rereads = false;  // These two as in SchemaChange.
  bool rewritten = false;
};

PlanRequest TableRun::first_request() const {
  PlanRequest request = request_for(spec_, width_);
  request.dry_run = context_.options.dry_run;
  if (window_) request.window = &window_->window;
  request.on_wait = [this](const std::string& why) { context_.observer.warn(title(), why); };
  return request;
}

Result<TableRun::Prepared> TableRun::prepare_afresh(const Table& table, std::optional<Resumption>& resumption) const {
  PlanRequest request = first_request();
  if (spec_.source.method != Method::full && !window_) {
    resumption.emplace(context_.target.checkpoints(spec_.name), settings_of(spec_, pipeline().plain));
    resumption->entries = TG_TRY(resumption->checkpoints.find(table, resumption->settings, pipeline().plain));
    for (const Checkpoints::Entry& entry : resumption->entries) request.finished.push_back({entry.note, entry.rows});
  }
  Prepared prepared{.plan = TG_TRY(context_.source.plan(request))};
  Plan& plan = prepared.plan;
  const std::optional<SchemaChange> history = TG_TRY(continue_history(table, request, plan));
  plan.moved = true;
  if (const auto resumed =
          std::ranges::count_if(plan.tasks, [](const Task& task) { return task.resumes.has_value(); })) {
    plan.summary += fmt::format(", but only the changes to {} that an earlier run finished", counted(resumed, "range"));
  }
  if (reload_cause_) plan.warnings.push_back(*reload_cause_ + ", so it is loaded again");

  Load::Options& options = prepared.options = TG_TRY(context_.target.load_options(spec_, table, plan));
  options.rebuilds = true;
  if (history) {
    options.layout.columns = history->columns;
    options.evolution = history->evolution;
  }
  return prepared;
}

// A history outlasts a reload, wherever its columns can follow. That may take another `plan`.
Result<std::optional<SchemaChange>> TableRun::continue_history(const Table& table, PlanRequest request,
                                                               Plan& plan) const {
  const std::optional<Bookmark> before = TG_TRY(Bookmark::of(table));
  if (!before || spec_.mode != WriteMode::append) return std::nullopt;
  const Layout stored = table.layout();
  const bool has_history =
      stored.keeps_versions() || (stored.mode == WriteMode::append && spec_.source.method == Method::log_based);
  if (!has_history || stored.key != plan.key || stored.plain != pipeline().plain) return std::nullopt;
  Result<SchemaChange> change = follow_schema(table, *before, plan, false);
  if (!change) {
    // A type that was chosen by looking at values must not end the history by coming out otherwise now.
    request.columns = settled_columns(stored, *before, plan.shape);
    TG_TRY(plan.lease->release());
    plan = TG_TRY(context_.source.plan(request));
    change = follow_schema(table, *before, plan, false);
  }
  return change ? std::optional(*std::move(change)) : std::nullopt;
}

Result<TableRun::Prepared> TableRun::prepare_from(const Table& table, const Bookmark& from) const {
  const Layout stored = table.layout();
  const bool incremental = spec_.source.method == Method::incremental;
  const bool replaces = spec_.source.method == Method::full && !stored.keeps_versions();
  PlanRequest request = first_request();
  request.columns = settled_columns(stored, from, from.shape);
  request.rereads = table.state_is_presumed();
  if (incremental || window_) request.position = from.position;

  // Only a plan shows how the source has changed, and that can call for another plan.
  constexpr int most_plans = 4;
  for (int number = 1; number <= most_plans; ++number) {
    Prepared prepared{.plan = TG_TRY(context_.source.plan(request))};
    Plan& plan = prepared.plan;
    TG_TRY(from.check_source(spec_, stored, plan));
    if (const Schema settled = settled_columns(stored, from, plan.shape); !settled->Equals(*request.columns)) {
      request.columns = settled;
      TG_TRY(plan.lease->release());
      continue;
    }
    const SchemaChange change = TG_TRY(follow_schema(table, from, plan, replaces));
    const Names& added = change.evolution.added;
    if (window_ && (change.rewritten || !added.empty())) {
      plan.warnings.push_back(fmt::format(
          "{}, which reaches only the rows of the windows that are read from now on; `run --full` reads all",
          added.empty() ? "its values may have been rewritten" : listing("it has gained", added)));
    }
    if (incremental && ((change.rereads && !request.rereads) || added != request.backfill)) {
      request.rereads = request.rereads || change.rereads;
      request.backfill = added;
      TG_TRY(plan.lease->release());
      continue;
    }

    if (!added.empty() && incremental && !request.rereads) plan.summary += listing(", and rows with a value in", added);
    plan.moved =
        plan.moved || !incremental || plan.shape.types != from.shape.types || plan.shape.places != from.shape.places;
    plan.warnings.insert(plan.warnings.end(), change.notes.begin(), change.notes.end());
    if (table.state_is_presumed()) {
      plan.warnings.emplace_back("another engine has rewritten it, so every row is compared with the source's");
    }
    prepared.options = TG_TRY(context_.target.load_options(spec_, table, plan));
    prepared.options.scope = incremental ? Scope::changes : Scope::whole;
    if (window_) replace_range(spec_, *plan.range, prepared.options);
    prepared.options.layout.columns = change.columns;
    prepared.options.evolution = change.evolution;
    prepared.rereads = incremental && request.rereads;
    prepared.rewritten = change.rewritten;
    return prepared;
  }
  return fail(ErrorKind::conflict, "its schema keeps changing");
}

// Gives the length of the wait, which is not part of the table's time.
Result<Micros> TableRun::take_permit() {
  const Micros asked_at = steady_now();
  permit_.take();
  const Micros wait = steady_now() - asked_at;
  started_at_ += wait;
  return check_interrupt().transform([wait] { return wait; });
}

Result<void> TableRun::load(Table& table, std::optional<Resumption>& resumption) {
  TableRecord& record = report_.record;
  const std::optional<Bookmark> from = TG_TRY(starting_point(context_, spec_, table, reload_cause_.has_value()));
  if (TG_TRY(take_permit()) > longest_wait_when_open) {
    table = TG_TRY(table.reopen());
    return load(table, resumption);
  }
  Lookout* const lookout =
      spec_.source.method == Method::incremental && !table.state_is_presumed() ? context_.options.lookout : nullptr;
  if (lookout != nullptr && TG_TRY(lookout->is_calm(spec_, table, from))) {
    record.reading = "nothing, as a sum of its newest rows is the same";
    return conclude(context_, spec_, table, report_);
  }
  if (spec_.source.window) window_ = TG_TRY(WindowLoad::begin(context_, spec_, table, from.has_value(), true));
  auto [plan, options, rereads, rewritten] =
      TG_TRY(from ? prepare_from(table, *from) : prepare_afresh(table, resumption));
  if (spec_.detects_deletes && plan.key.empty())
    return spec_.source.wrong("detect_deletes", "has no key to detect deletes by",
                              "set `primary_key`, or use `replication_method: full`");
  record.reading = plan.summary;
  record.whole = options.scope == Scope::whole;
  record.warnings = earlier_warnings_;
  record.warnings.insert(record.warnings.end(), plan.warnings.begin(), plan.warnings.end());
  if (copy_cause_) {
    const char* cost = spec_.mode == WriteMode::append && from && from->copy_cause.empty()
                           ? "; of its changes since the last run, its history gets only the net effect"
                           : "";
    record.warnings.push_back(fmt::format("{}, so it is copied again{}", *copy_cause_, cost));
  }
  if (context_.options.dry_run) {
    if (from) record.bookmark = TG_TRY(from->describe());
    record.rows_read = TG_TRY(plan.lease->expected_rows());
    return plan.lease->release();
  }

  std::optional<int64_t> expected;
  if (context_.observer.wants_totals()) expected = TG_TRY(plan.lease->expected_rows());
  context_.observer.started(title(), plan.summary, expected);
  if (window_) plan.position = window_->position_with(spec_, window_->window.span);
  Bookmark next = Bookmark::of(spec_.source, plan);
  if (options.evolution) next.dropped = options.evolution->dropped;
  if (from) next.full_load = from->full_load;
  Transfer transfer{.source = context_.source,
                    .plan = plan,
                    .table = table,
                    .options = options,
                    .bookmark = next.to_json(),
                    .on_rows = [&](int64_t rows) -> Result<void> {
                      context_.observer.advanced(title(), rows);
                      return {};
                    },
                    .resumption = resumption ? &*resumption : nullptr,
                    .permit = spec_.detects_deletes ? nullptr : &permit_};
  if (rereads && !spec_.detects_deletes) {
    transfer.approve = [&](const ReadStats& read, const RowCounts& counts) {
      return judge_reread(options.layout, rewritten, table.state()->rows, read, counts, record.warnings);
    };
  } else if (record.whole && resumption && resumption->entries.empty()) {
    transfer.approve = [&](const ReadStats& read, const RowCounts&) -> Result<void> {
      next.full_load = {read.rows, read.bytes, steady_now() - started_at_};
      transfer.bookmark = next.to_json();
      return {};
    };
  }
  ClusterExecutor elsewhere(context_, spec_, table);
  TG_TRY(context_.on_cluster ? transfer.run(elsewhere, record) : transfer.run(context_.executor, record));
  if (lookout != nullptr) TG_TRY(lookout->loaded(spec_, table));
  if (spec_.detects_deletes && !record.whole) TG_TRY(remove_deleted(context_, spec_, table, record));

  return conclude(context_, spec_, table, report_, [this] { return take_permit().transform([](Micros) {}); });
}

Result<void> TableRun::attempt() {
  TG_TRY(check_interrupt());
  width_ = context_.on_cluster ? TG_TRY(context_.options.cluster->width()) : context_.executor.threads();
  Table table = TG_TRY(context_.target.open_table(spec_.name));
  std::optional<Resumption> resumption;
  Result<void> result = catching([&] { return load(table, resumption); });
  if (result) return result;

  Error& error = result.error();
  if (error.kind == ErrorKind::changed && spec_.keeping.reloads && !reload_cause_) {
    reload_cause_ = error.message;
    return attempt();
  }
  if (error.kind == ErrorKind::changed) offer_reload(pipeline(), spec_, error);
  if (error.kind == ErrorKind::damaged && resumption && !resumption->entries.empty()) {
    TG_TRY(resumption->checkpoints.clear());  // The fault may be theirs, and they only save time.
    error.kind = ErrorKind::conflict;
  }
  return table.unless_overtaken(result);
}

TableRun::TableRun(const DatabaseContext& context, Permits& permits, const PipelineTable& spec,
                   const std::optional<Error>& why, const TableRecord& so_far)
    : context_(context),
      spec_(spec),
      permit_(permits),
      earlier_warnings_(so_far.warnings),
      report_(TableReport::begin(spec)) {
  if (why) report_.record = so_far;
  if (why) (why->kind == ErrorKind::changed ? reload_cause_ : copy_cause_) = why->message;
}

TableReport TableRun::run() && {
  TableRecord& record = report_.record;
  const Result<void> result = retry_conflicts([&] { return catching([&] { return attempt(); }); });
  if (!result) record.error = result.error();
  record.duration = steady_now() - started_at_;
  context_.observer.finished(title(), record);
  return std::move(report_);
}

}  // namespace tidegate
