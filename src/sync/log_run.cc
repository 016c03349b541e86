#include "sync/log_run.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "run/change_spool.h"
#include "run/transfer.h"
#include "sync/schema_change.h"

namespace tidegate {
namespace {

// A quiet table holds the log back, so it commits its position after this long or this much.
constexpr Micros longest_coast = one_minute;
constexpr int64_t most_coasted_bytes = int64_t{1} << 20;

// Each chunk of changes costs a pass over its table's keys, so the tables that commit at once share this much.
constexpr int64_t all_chunks_bytes = int64_t{208} << 20;

// A long backlog is committed in parts of about this size.
int64_t most_spooled_bytes() { return parse_integer(environment("TIDEGATE_SPOOL_BYTES")).value_or(int64_t{1} << 30); }

void add_new(Names& names, const Names& more) {
  for (const std::string& name : more) {
    if (!std::ranges::contains(names, name)) names.push_back(name);
  }
}

}  // namespace

struct LogRun::Follower {
  enum class Stage { behind, overtaken, done, to_copy };

  const PipelineTable& spec;
  TableReport report;
  Stage stage = Stage::behind;
  std::optional<Error> why;  // It is to be copied.

  // These are of the present round.
  std::optional<Table> table;
  Bookmark from;
  Bookmark next;
  Load::Options options;
  bool may_have_renamed = false;  // A column, whose values the first changes would then lack.
  Names warnings;
  std::unique_ptr<ChangeSpool> spool;

  bool is_behind() const { return stage == Stage::behind; }
};

LogRun::LogRun(const DatabaseContext& context, const std::vector<PipelineTable>& all, std::set<std::string> returning,
               Coasting* coasting)
    : context_(context),
      log_(*context.source.log()),
      all_(all),
      returning_(std::move(returning)),
      coasting_(coasting) {}

Result<void> LogRun::open(Follower& follower) const {
  Table& table = follower.table.emplace(TG_TRY(context_.target.open_table(follower.spec.name)));
  const std::optional<Bookmark> from = TG_TRY(starting_point(context_, follower.spec, table));
  if (!from) {
    follower.stage = Follower::Stage::to_copy;
    return {};
  }
  follower.from = *from;
  if (table.state_is_presumed()) return fail(ErrorKind::unlogged, "another engine has rewritten it");
  if (!from->copy_cause.empty()) return fail(ErrorKind::unlogged, from->copy_cause);
  return {};
}

Result<void> LogRun::prepare(Follower& follower, Plan plan) const {
  const Table& table = *follower.table;
  TG_TRY(follower.from.check_source(follower.spec, table.layout(), plan));
  if (plan.key != table.layout().key) return fail(ErrorKind::unlogged, "its key has changed");
  const SchemaChange change = TG_TRY(follow_schema(table, follower.from, plan, false));
  Load::Options& options = follower.options = TG_TRY(context_.target.load_options(follower.spec, table, plan));
  const bool narrows = change.evolution.dropped != follower.from.dropped;
  const char* altered = "its schema has changed in a way that may have changed its rows";
  // Without a key, a delete could no longer cancel a row that has a value in a dropped column.
  if ((change.rereads && !options.layout.keeps_versions()) || (narrows && options.cancels) ||
      !change.evolution.new_names.empty()) {
    return fail(ErrorKind::unlogged, altered);
  }
  follower.may_have_renamed = narrows && !change.evolution.added.empty();
  options.layout.columns = change.columns;
  options.evolution = change.evolution;
  options.threads = context_.executor.threads();
  follower.next = Bookmark::of(follower.spec.source, plan);
  follower.next.dropped = change.evolution.dropped;
  follower.next.full_load = follower.from.full_load;
  if (change.rereads) follower.next.copy_cause = altered;
  follower.warnings = plan.warnings;
  add_new(follower.warnings, change.notes);

  TableRecord& record = follower.report.record;
  if (record.reading.empty()) {
    record.bookmark = TG_TRY(follower.from.describe());
    record.reading = "the log from " + record.bookmark;
    if (!context_.options.dry_run) context_.observer.started(context_.title(follower.spec), record.reading, {});
  }
  return {};
}

Result<void> LogRun::commit(Follower& follower, const TableRead& read, const LogRead& stream) {
  TableRecord& record = follower.report.record;
  Bookmark& next = follower.next;
  next.position = read.position;
  // A history takes its changes first, since a copy shows only what they have come to.
  if (!read.copy_cause.empty()) next.copy_cause = read.copy_cause;
  const bool needs_copy = !next.copy_cause.empty();
  if (needs_copy && follower.may_have_renamed) return fail(ErrorKind::unlogged, next.copy_cause);
  bool coasts = false;
  if (coasting_ != nullptr) {
    Coasting::Entry& entry = coasting_->tables.at(follower.spec.name);
    entry.bytes += stream.bytes_passed;
    coasts = !needs_copy && follower.spool->empty() && next.shape == follower.from.shape &&
             entry.bytes < most_coasted_bytes && steady_now() - entry.since < longest_coast;
    if (coasts) entry.reached = read.position;
    if (!coasts) entry.committed = nullptr;
  }
  if (!coasts) TG_TRY(follower.spool->apply(*follower.table, follower.options, next.to_json(), read.stats, record));
  add_new(record.warnings, follower.warnings);
  add_new(record.warnings, read.warnings);
  if (needs_copy && !stream.reached_end) {
    record.warnings.push_back(
        fmt::format("of its changes after {}, its history gets only the net effect", *next.log_position()));
  }
  if (needs_copy) return fail(ErrorKind::unlogged, next.copy_cause);
  if (!stream.reached_end) return {};
  follower.stage = Follower::Stage::done;
  return conclude(context_, follower.spec, *follower.table, follower.report);
}

// Decides what a failure means for a table.
void LogRun::settle(Follower& follower, Result<void> result) const {
  if (follower.table) result = follower.table->unless_overtaken(std::move(result));
  if (result) return;
  Error& error = result.error();
  const PipelineTable& spec = follower.spec;
  if (error.kind == ErrorKind::lost) {
    // Another run may have moved the table on, and released the log, since we looked.
    const Result<Table> newest = follower.table->reopen();
    if (newest && newest->state() != follower.table->state()) error.kind = ErrorKind::conflict;
  }
  if (error.kind == ErrorKind::lost && returning_.contains(spec.name)) {
    error = {ErrorKind::unlogged, "it was out of the pipeline while the log moved on"};
  }
  if (error.kind == ErrorKind::unlogged || (error.kind == ErrorKind::changed && spec.keeping.reloads)) {
    follower.stage = Follower::Stage::to_copy;
    follower.why = error;
    return;
  }
  if (error.kind == ErrorKind::changed) offer_reload(context_.pipeline(), spec, error);
  if (error.kind == ErrorKind::lost) offer_copy(context_.pipeline(), spec, error);
  follower.stage = error.kind == ErrorKind::conflict ? Follower::Stage::overtaken : Follower::Stage::done;
  follower.report.record.error = error;
}

// Reads the log once, to its end or until there is enough to commit, for the tables that are behind.
Result<void> LogRun::round(std::vector<Follower>& followers) {
  std::vector<Follower*> behind;
  const auto for_each_behind = [&](const std::function<Result<void>(Follower&, size_t)>& step) {
    return parallel_for(behind.size(), context_.executor.threads(), [&](size_t i) -> Result<void> {
      if (behind[i]->is_behind()) settle(*behind[i], catching([&] { return step(*behind[i], i); }));
      return {};
    });
  };
  for (Follower& follower : followers) behind.push_back(&follower);
  TG_TRY(for_each_behind([&](Follower& follower, size_t) { return open(follower); }));
  std::erase_if(behind, [](const Follower* follower) { return !follower->is_behind(); });
  if (behind.empty()) return {};

  std::vector<LogTable> tables;
  for (const Follower* follower : behind) {
    const Bookmark& from = follower->from;
    committed_[follower->spec.name] = from.position;
    tables.push_back({follower->spec.source, from.position, from.shape,
                      settled_columns(follower->table->layout(), from, from.shape),
                      follower->table->layout().keeps_versions()});
    if (coasting_ == nullptr) continue;
    Coasting::Entry& entry = coasting_->tables[follower->spec.name];
    if (entry.committed != from.position) entry = {from.position, from.position, steady_now()};
    tables.back().position = entry.reached;
  }
  std::vector<Result<Plan>> plans = TG_TRY(log_.plan(tables));
  TG_TRY(for_each_behind([&](Follower& follower, size_t i) -> Result<void> {
    TG_TRY(prepare(follower, TG_TRY(std::move(plans[i]))));
    if (!context_.options.dry_run) return {};
    follower.report.record.warnings = follower.warnings;
    follower.stage = Follower::Stage::done;
    return {};
  }));
  if (std::ranges::none_of(behind, &Follower::is_behind)) return {};

  SpoolUsage usage;
  std::vector<ChangeSink*> sinks;
  for (Follower* follower : behind) {
    const OnRows on_rows = [this, title = context_.title(follower->spec)](int64_t rows) -> Result<void> {
      context_.observer.advanced(title, rows);
      return {};
    };
    follower->spool = follower->is_behind() ? std::make_unique<ChangeSpool>(usage, on_rows) : nullptr;
    sinks.push_back(follower->spool.get());
  }
  const LogRead read = TG_TRY(log_.read(sinks, [&, most = most_spooled_bytes()] { return usage.bytes > most; }));
  const auto is_busy = [](const Follower* follower) { return follower->spool && !follower->spool->empty(); };
  const int64_t at_once = std::clamp<int64_t>(std::ranges::count_if(behind, is_busy), 1, context_.executor.threads());
  TG_TRY(for_each_behind([&](Follower& follower, size_t i) -> Result<void> {
    follower.options.chunk_bytes = std::max(follower.options.chunk_bytes, all_chunks_bytes / at_once);
    Result<TableRead> changes = read.tables[i];
    if (!changes && changes.error().kind == ErrorKind::failed) {
      std::string& hint = changes.error().hint;
      hint += fmt::format("{}The log stays as it is, so to get past this change, {}", hint.empty() ? "" : ". ",
                          reload_hint(context_.pipeline(), follower.spec));
    }
    return commit(follower, TG_TRY(std::move(changes)), read);
  }));
  for (Follower* follower : behind) {
    follower->spool.reset();
    const Result<std::optional<Bookmark>> reached = Bookmark::of(*follower->table);
    if (reached && *reached) committed_[follower->spec.name] = (*reached)->position;
  }
  return read.reached_end ? Result<void>() : release({});
}

Result<void> LogRun::catch_up(const std::vector<const PipelineTable*>& tables, std::vector<TableReport>& reports,
                              std::vector<Copy>& copies) {
  const Micros start = steady_now();
  std::vector<Follower> followers;
  followers.reserve(tables.size());
  for (const PipelineTable* spec : tables) followers.push_back({*spec, TableReport::begin(*spec)});
  const Result<void> streamed = retry_conflicts([&]() -> Result<void> {
    while (std::ranges::any_of(followers, &Follower::is_behind)) {
      TG_TRY(check_interrupt());
      TG_TRY(catching([&] { return round(followers); }));
    }
    Result<void> overtaken;
    for (Follower& follower : followers) {
      if (follower.stage != Follower::Stage::overtaken) continue;
      overtaken = std::unexpected(*std::exchange(follower.report.record.error, std::nullopt));
      follower.stage = Follower::Stage::behind;
    }
    return overtaken;
  });

  for (Follower& follower : followers) {
    if (follower.stage == Follower::Stage::to_copy) {
      copies.push_back({&follower.spec, follower.why, follower.report.record});
      continue;
    }
    TableRecord& record = follower.report.record;
    record.duration = steady_now() - start;
    context_.observer.finished(context_.title(follower.spec), record);  // A failure of the stream is told once.
    if (!streamed && follower.stage != Follower::Stage::done && !record.error) record.error = streamed.error();
    reports.push_back(std::move(follower.report));
  }
  return streamed;
}

Result<void> LogRun::release(const std::vector<TableReport>& reports) {
  const auto release_all = [&]() -> Result<void> {
    for (const TableReport& report : reports) {
      if (report.position) committed_[report.record.name] = *report.position;
    }
    std::vector<Json> positions;
    for (const PipelineTable& spec : all_) {
      if (committed_[spec.name].is_null()) {  // Another run may have copied it since we last looked.
        const Result<Table> table = within(spec.name, context_.target.open_table(spec.name));
        const std::optional<Bookmark> bookmark = TG_TRY(within(spec.name, Bookmark::of(TG_TRY(table))));
        committed_[spec.name] = bookmark && bookmark->log_position() ? bookmark->position : Json();
      }
      if (!committed_[spec.name].is_null()) positions.push_back(committed_[spec.name]);
    }
    return log_.release(positions);
  };
  return within("the source could not be told to discard its log", catching(release_all));
}

std::unexpected<Error> no_change_log(const PipelineTable& table) {
  return table.source.wrong("replication_method", "is log_based, but its source has no change log",
                            "Postgres and MySQL have one; here use `incremental` or `full`");
}

void offer_copy(const Pipeline& pipeline, const PipelineTable& spec, Error& error) {
  error.hint = reload_hint(pipeline, spec) + (error.hint.empty() ? "" : ". " + error.hint);
}

}  // namespace tidegate
