// What could make a table of a database lose rows, or cost more than it should.
#include <fmt/format.h>

#include <algorithm>

#include "advice/checklist.h"
#include "advice/evidence.h"
#include "base/interrupt.h"
#include "sources/change_log.h"
#include "sync/bookmark.h"
#include "sync/target.h"

namespace tidegate {
namespace {

class TableChecks {
 public:
  TableChecks(const Target& target, Inspector& inspector, const PipelineTable& spec, TableSign sign,
              std::vector<Finding>& findings)
      : target_(target),
        inspector_(inspector),
        spec_(spec),
        source_(spec.source),
        sign_(std::move(sign)),
        findings_(findings) {}

  Result<void> run(Source& source, bool log_is_usable) {
    if (const Result<void> readable = check_reading(); !readable) {
      TG_TRY(check_interrupt());
      const bool is_of_settings = readable.error().kind == ErrorKind::config || inspector_.account().empty();
      add(true, is_of_settings ? "settings" : "privileges", readable.error().message,
          is_of_settings ? readable.error().hint : inspector_.sql_to_grant(source_.name));
      return {};
    }
    if (const Result<void> fits = check_bookmark(); !fits)
      add(true, "bookmark", fits.error().message, fits.error().hint);
    if (table_.hides_rows)
      add(true, "row_security", "row-level security applies to this user, so only the rows that it may see are loaded",
          fmt::format("ALTER ROLE {} BYPASSRLS;", inspector_.account()));
    if (source_.method == Method::log_based && log_is_usable) check_logged(source);
    if (source_.method == Method::incremental) check_key();
    if (source_.cursor.empty()) return {};
    const ColumnFacts& cursor = *table_.column(source_.cursor);
    if (!cursor.kind || (source_.window && cursor.kind == CursorKind::id)) {
      add(true, "cursor_type", fmt::format("{} cannot be its replication_key", quote(source_.cursor)),
          source_.window ? "replication_method: incremental"
                         : "name a timestamp, a date or an integer; or replication_method: full");
      return {};
    }
    // No index serves a cursor that is compared through a function.
    const bool could_use_index = inspector_.comparable(source_.cursor, *cursor.kind) == source_.cursor;
    if (could_use_index && !cursor.is_indexed && !table_.is_view)
      add(true, "index", fmt::format("{} has no index, so every run scans the table", quote(source_.cursor)),
          inspector_.sql_to_index(table_, source_.cursor));
    if (source_.method == Method::incremental) check_writes(cursor, source.log() != nullptr);
    return check_values(cursor);
  }

 private:
  void add(bool is_problem, const char* check, std::string message, std::string fix) {
    findings_.push_back(
        {is_problem, target_.pipeline().name + "." + spec_.name, check, std::move(message), std::move(fix)});
  }

  Result<void> check_reading() {
    table_ = TG_TRY(inspector_.describe(source_));
    const Selection selection = TG_TRY(Selection::make(request_for(spec_, 1), table_.relation));
    has_key_ = selection.has_key();
    TG_TRY(inspector_.ask(
        fmt::format("SELECT {} FROM {} LIMIT 0", join(selection.quoted_columns(), ", "), table_.relation.sql_name)));
    return selection.check_where(
        [&](const std::string& sql) { return inspector_.ask(sql).transform([](const Names&) {}); });
  }

  Result<void> check_bookmark() const {
    const auto is_of_lake = [&](const Finding& one) {
      return one.is_problem && one.check == "target" && one.subject == target_.pipeline().name;
    };
    if (std::ranges::any_of(findings_, is_of_lake)) return {};
    const Table stored = TG_TRY(target_.open_table(spec_.name));
    const std::optional<Bookmark> bookmark = TG_TRY(Bookmark::of(stored));
    return bookmark && !bookmark->reset ? bookmark->check_settings(target_.pipeline(), spec_, stored.layout())
                                        : Result<void>();
  }

  void check_logged(Source& source) {
    PlanRequest request = request_for(spec_, 1);
    request.dry_run = true;
    const Result<Plan> plan = source.plan(request);
    const Result<void> released = plan.and_then([](const Plan& made) { return made.lease->release(); });
    if (!released) add(true, "change_log", released.error().message, released.error().hint);
    for (const std::string& warning : plan ? plan->warnings : Names()) add(false, "change_log", warning, "");
  }

  void check_key() {
    if (has_key_) return;
    const bool is_meant = source_.primary_key.has_value() && !(sign_.counts && sign_.counts->updates > 0);
    add(!is_meant, "primary_key", "it has no primary key, so an updated row would arrive as a second row",
        "primary_key: [COLUMN, ...]   # or [] if rows are only ever added; or replication_method: full");
  }

  void check_writes(const ColumnFacts& cursor, bool has_log) {
    const std::string updated = updated_column(table_);
    const bool is_id = cursor.kind == CursorKind::id && !cursor.is_stamped && updated != source_.cursor;
    const std::string method = has_log ? "log_based" : "full";
    const std::string other = !updated.empty() ? "replication_key: " + updated
                                               : "replication_method: " + method + (has_log ? "   # or full" : "");
    if (is_id && (!sign_.counts || sign_.counts->updates > 0)) {
      add(sign_.counts.has_value(), "id_cursor",
          sign_.counts
              ? fmt::format("it has had {}, which a cursor on an id misses", counted(sign_.counts->updates, "update"))
              : "a cursor on an id misses updates, and the server does not say whether there are any",
          other);
    }
    if (!spec_.detects_deletes && (!sign_.counts || sign_.counts->deletes > 0)) {
      add(sign_.counts.has_value(), "deletes",
          sign_.counts ? fmt::format("it has had {}, which a cursor misses", counted(sign_.counts->deletes, "delete"))
                       : "a cursor misses deletes, and the server does not say whether there are any",
          has_key_ ? "detect_deletes: true   # or replication_method: " + method : "replication_method: full");
    }
    if (cursor.cached > 1) {
      add(true, "cached_sequence",
          fmt::format("each session draws {} ids of {} at a time, so a low one can arrive long after a high one",
                      thousands(cursor.cached), quote(source_.cursor)),
          fmt::format("ALTER SEQUENCE {} CACHE 1;", cursor.sequence));
    }
  }

  Result<void> check_values(const ColumnFacts& cursor) {
    const CursorSample sample = TG_TRY(sample_cursor(inspector_, table_, source_.cursor, source_.timezone));
    const std::string name = quote(source_.cursor);
    const auto in = [&](int64_t rows) { return sample.is_whole ? counted(rows, "row") : "some rows"; };
    const std::string column = table_.quoted(source_.cursor);
    const auto mend = [&](const std::string& value, const std::string& condition) {
      return fmt::format("UPDATE {} SET {} = {} WHERE {};", table_.relation.sql_name, column, value,
                         inspector_.for_users(condition));
    };
    const bool is_time = cursor.kind != CursorKind::id;
    if (sample.nulls > 0) {
      add(true, "null_cursor",
          fmt::format("{} is NULL in {}, which {}", name, in(sample.nulls),
                      source_.window ? "are in no window" : "every run has to read again"),
          is_time ? mend(sample.now, sample.is_null) : "give those rows a value, and make the column NOT NULL");
    }
    if (source_.window) return {};
    if (sample.future > 0) {
      add(true, "future_cursor",
          fmt::format("{} is in the future in {}, which every run has to read again", name, in(sample.future)),
          mend(sample.now, sample.is_future) + (cursor.kind == CursorKind::timestamp
                                                    ? "   -- or, if it is written in another zone, set `timezone`"
                                                    : ""));
    }
    if (sample.before_created > 0) {
      add(true, "old_cursor",
          fmt::format("{} is older than {} in {}, so rows are written with a time that a run may have passed", name,
                      quote(sample.created), in(sample.before_created)),
          mend(is_time ? sample.now : table_.quoted(sample.created), sample.is_before_created) +
              (cursor.is_stamped || !is_time ? "" : " " + inspector_.sql_to_stamp(table_, source_.cursor)));
    } else if (is_time && looks_unmaintained(sample, cursor, sign_)) {
      add(true, "unmaintained_cursor",
          fmt::format("it has had {}, but no sign that they move {}", counted(sign_.counts->updates, "update"), name),
          inspector_.sql_to_stamp(table_, source_.cursor));
    }
    return {};
  }

  const Target& target_;
  Inspector& inspector_;
  const PipelineTable& spec_;
  const TableSpec& source_;
  TableSign sign_;
  std::vector<Finding>& findings_;
  TableFacts table_;
  bool has_key_ = false;
};

// Whether each table's position is still in the log.
Result<void> check_positions(const Target& target, Source& source, const std::vector<PipelineTable>& tables,
                             std::vector<Finding>& findings) {
  std::vector<const PipelineTable*> following;
  std::vector<Json> positions;
  for (const PipelineTable& spec : tables) {
    // A table that cannot be opened has a finding of its own.
    const auto bookmark = target.open_table(spec.name)
                              .and_then([](const Table& table) { return Bookmark::of(table); })
                              .value_or(std::nullopt);
    if (!bookmark || !bookmark->log_position()) continue;
    following.push_back(&spec);
    positions.push_back(bookmark->position);
  }
  if (positions.empty() || source.log() == nullptr) return {};
  const LogHealth health = TG_TRY(source.log()->health(positions));
  for (size_t i = 0; i < following.size(); ++i) {
    if (!health.lag_bytes[i])
      findings.push_back({true, target.pipeline().name + "." + following[i]->name, "change_log",
                          health.lag_bytes[i].error().message, reload_hint(target.pipeline(), *following[i])});
  }
  return {};
}

}  // namespace

Result<void> check_database(const Pipeline& pipeline, std::vector<Finding>& findings) {
  const Target target = TG_TRY(Target::open(pipeline));
  const std::unique_ptr<Source> source = TG_TRY(target.open_source());
  const std::unique_ptr<Inspector> inspector = TG_TRY(open_inspector(*pipeline.source));
  const std::vector<TableSign> signs = TG_TRY(inspector->survey());
  std::vector<PipelineTable> tables = pipeline.tables;
  for (const TableSign& sign : pipeline.tables.empty() ? signs : std::vector<TableSign>())
    tables.push_back(pipeline.table_named(sign.name));
  if (tables.empty()) return no_readable_table();

  const bool follows_log =
      std::ranges::any_of(tables, [](const PipelineTable& table) { return table.source.method == Method::log_based; });
  const Result<void> log = follows_log ? inspector->check_log() : Result<void>();
  if (!log) findings.push_back(Finding::of(pipeline.name, "change_log", log.error()));
  for (const ServerFinding& finding :
       follows_log || inspector->log_needs_slot() ? TG_TRY(inspector->log_findings()) : std::vector<ServerFinding>())
    findings.push_back({finding.is_problem, pipeline.name, "held_log", finding.message, finding.fix});
  if (follows_log && log) TG_TRY(check_positions(target, *source, tables, findings));

  for (const PipelineTable& spec : tables) {
    TG_TRY(check_interrupt());
    const TableName& name = spec.source.name;
    // Tables of the default schema are listed without it.
    auto sign = std::ranges::find(signs, name.text(), [](const TableSign& one) { return one.name.text(); });
    if (sign == signs.end())
      sign = std::ranges::find(signs, name.table, [](const TableSign& one) { return one.name.text(); });
    const Result<void> done = TableChecks(target, *inspector, spec, sign != signs.end() ? *sign : TableSign(), findings)
                                  .run(*source, log.has_value());
    if (!done) findings.push_back(Finding::of(pipeline.name + "." + spec.name, "privileges", done.error()));
  }
  return {};
}

}  // namespace tidegate
