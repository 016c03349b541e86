#include "sync/api_run.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "run/transfer.h"
#include "sync/cluster_slices.h"
#include "sync/growth.h"
#include "sync/local_slices.h"

namespace tidegate {
namespace {

constexpr int64_t merged_at_a_time = int64_t{16} << 20;

Json cursor_position(const std::string& key, const std::optional<ApiCursor>& cursor) {
  if (!cursor) return {{"shown", ""}, {"entry", Json::object()}};
  const bool is_id = cursor->kind == CursorKind::id;
  return {{"shown", key + "=" + (is_id ? thousands(cursor->value) : cursor->text())},
          {"entry",
           {{"replication_key", key}, {"replication_key_value", is_id ? Json(cursor->value) : Json(cursor->text())}}}};
}

Result<std::optional<ApiCursor>> cursor_in(const Json& position) {
  const Json value = position.at("entry").value("replication_key_value", Json());
  if (value.is_null()) return std::nullopt;
  return ApiCursor::parse(value.is_string() ? value.get<std::string>() : value.dump());
}

class ApiRun {
 public:
  ApiRun(const RunContext& context, ApiClient& client, const PipelineTable& spec, Table& table, TableReport& report)
      : context_(context),
        client_(client),
        spec_(spec),
        source_(spec.source),
        endpoint_(*source_.endpoint),
        table_(table),
        report_(report),
        record_(report.record),
        rules_{.spec = source_, .started_at = now() / one_second * one_second} {}

  Result<void> load(bool reloads) {
    const std::optional<Bookmark> from = TG_TRY(starting_point(context_, spec_, table_, reloads));
    TG_TRY(recall(from.has_value()));
    const std::vector<Endpoint::Asking> slices = TG_TRY(plan(from));
    if (slices.size() > 1) record_.reading += ", in " + counted(std::ssize(slices), "slice");
    record_.whole = whole_;
    if (context_.options.dry_run) {
      record_.is_uncounted = true;
      if (from) record_.bookmark = TG_TRY(from->describe());
      return {};
    }
    context_.observer.started(context_.title(spec_), record_.reading, std::nullopt);
    state_.columns = stored_columns_;
    rules_.marks_rows = slices.size() > 1 && source_.primary_key.value_or(Names()).empty();
    if (context_.options.cluster != nullptr) {
      slices_ = std::make_unique<ClusterSlices>(context_, spec_, table_, client_.settings(), rules_, slices);
    } else {
      slices_ = std::make_unique<LocalSlices>(context_.observer, context_.title(spec_), client_, rules_, slices);
    }
    const Result<void> done = read_slices(slices);
    if (const Result<void> cleaned = std::exchange(slices_, nullptr)->clean_up(); !cleaned)
      record_.warn_once("the records that workers fetched were left behind: " + cleaned.error().message);
    note_reading(read_, record_);
    TG_TRY(done);
    return table_.state() ? conclude(context_, spec_, table_, report_) : Result<void>();
  }

 private:
  Result<void> recall(bool goes_on) {
    whole_ = !goes_on || source_.method == Method::full;
    afresh_ = !goes_on;
    const std::optional<Bookmark> stored = TG_TRY(Bookmark::of(table_));
    if (!stored || stored->reader != Reader::api) return {};
    continues_ = !whole_ || outlasts_reload(table_, context_.pipeline(), spec_);
    dropped_ = stored->dropped;

    old_columns_ = TG_TRY(Evidence::from_json(stored->position.at("columns")));
    if (continues_) stored_columns_ = old_columns_;
    if (!whole_ && !stored->shape.identity.empty() && stored->shape.identity != digest(endpoint_.shown))
      return fail(ErrorKind::changed, "it was loaded from another `path`");
    return {};
  }

  Result<std::vector<Endpoint::Asking>> plan(const std::optional<Bookmark>& from) {
    record_.reading = "every record";
    if (source_.method == Method::window) {
      window_ = TG_TRY(WindowLoad::begin(context_, spec_, table_, from.has_value(), false));
      record_.reading = window_->window.describe(source_.cursor);
      // Each day that it touches is replaced whole, and so has to be asked for whole.
      return slices_of(endpoint_,
                       is_by_date(source_, old_columns_) ? window_->window.whole_days() : window_->window.span,
                       &source_.window->session);
    }
    if (source_.method == Method::incremental && from) {
      if (table_.state_is_presumed())
        return fail(ErrorKind::changed,
                    "another engine has rewritten it, and an API cannot tell what that has changed");
      state_.cursor = TG_TRY(cursor_in(from->position));
    }
    std::optional<ApiCursor> start;
    if (!endpoint_.start.empty()) start = TG_TRY(ApiCursor::parse(endpoint_.start));
    if (state_.cursor) start = TG_TRY(state_.cursor->less_lookback(source_));
    const std::optional<Micros> instant = start ? start->instant(endpoint_.zone) : std::nullopt;
    if (start) record_.reading = fmt::format("records from {}", start->text());
    if (!instant && endpoint_.uses_span) {
      return source_.wrong("params", "asks for a range of time, but has no time to start from",
                           "add one, as in `start: 2026-01-01`, and have dates or times for a replication_key");
    }
    std::vector<Endpoint::Asking> slices(1);
    if (instant) slices = TG_TRY(slices_of(endpoint_, {*instant, std::max(rules_.started_at, *instant + 1)}, nullptr));
    for (Endpoint::Asking& slice : slices) {
      if (start)
        slice.bookmark = (&slice == slices.data() ? *start : start->at(slice.span->from, endpoint_.zone)).text();
    }
    return slices;
  }

  Result<void> read_slices(const std::vector<Endpoint::Asking>& slices) {
    const bool at_once = whole_ && (table_.exists() || source_.method == Method::full);
    std::optional<Span> loaded;
    int64_t outside = 0;
    for (const Endpoint::Asking& slice : slices) {
      SliceTally tally;
      const Result<void> read = slices_->read_next(state_, tally);
      read_.add(tally.read);
      for (const std::string& warning : tally.warnings) record_.warn_once(warning);
      TG_TRY(read);
      outside += tally.outside;
      unwritten_ += tally.kept;
      has_rows_ = has_rows_ || tally.kept > 0;
      if (slice.span) loaded = Span{loaded.value_or(*slice.span).from, slice.span->to};
      const Window own = window_of(slice, rules_);
      const bool is_last = &slice == &slices.back();
      const bool cuts_a_day = is_by_date(source_, state_.columns) && own.whole_days().to != own.span.to;
      if (cuts_a_day && !is_last && rules_.marks_rows) {
        record_.warn_once(
            "equal records of one day count once if two slices give them, though they may be different events; "
            "set `primary_key`, or a `slice` of whole days");
      }
      // Only the whole window can be called empty.
      const bool waits = at_once || (window_ && !has_rows_) || cuts_a_day;
      if ((!waits || is_last) && TG_TRY(commit(loaded.value_or(Span())))) loaded.reset();
    }
    if (outside > 0) record_.reading += fmt::format(", leaving out {} beyond it", counted(outside, "record"));
    if (!table_.exists()) record_.warn_once("the API has given no record, so there is no table yet");
    return {};
  }

  // False if there is still no column to make a table of.
  Result<bool> commit(Span loaded) {
    if (whole_ && unwritten_ == 0 && table_.exists() && window_ && !source_.window->allows_empty) {
      record_.warn_once(kept_despite_reload);
      return false;
    }
    // With no record to show them, the old columns would be lost.
    StreamRows rows(source_, !state_.has_records && whole_ ? old_columns_ : state_.columns, {}, nullptr);
    TG_TRY(rows.start());
    state_.columns = rows.columns();
    if (unwritten_ == 0 &&
        std::ranges::all_of(rows.columns().fields(), [](const auto& field) { return field.evidence.is_empty(); })) {
      if (table_.exists()) record_.warn_once("the API has given no record, so the table stays as it was");
      return false;
    }
    const Plan plan{.columns = rows.schema(), .key = rows.key(), .shape = {.identity = digest(endpoint_.shown)}};
    const auto times = plan.columns->GetFieldByName(source_.cursor);
    if (!times && !source_.cursor.empty()) return lacks_cursor(source_, "no record has ", *plan.columns);

    Load::Options options = TG_TRY(context_.target.load_options(spec_, table_, plan));
    options.scope = whole_ ? Scope::whole : Scope::changes;
    options.rebuilds = whole_ && afresh_;
    options.repeats = !plan.key.empty();
    options.threads = context_.executor.threads();
    options.chunk_bytes = merged_at_a_time;
    if (window_ && !whole_)
      replace_range(spec_, Window{loaded, endpoint_.zone}.values(TG_TRY(window_kind(source_, *times->type()))),
                    options);
    options.allows_empty = options.allows_empty || has_rows_;
    if (continues_) {
      const Result<void> grown = grow(table_, spec_, stored_columns_, dropped_, options, record_.warnings);
      // A reload keeps a history if it can.
      if (!grown && (!whole_ || grown.error().kind != ErrorKind::changed)) return std::unexpected(grown.error());
    }
    Bookmark bookmark = Bookmark::of(source_, plan);
    bookmark.reader = Reader::api;
    bookmark.position =
        window_ ? window_->position_with(spec_, loaded) : cursor_position(source_.cursor, state_.cursor);
    bookmark.position["columns"] = rows.columns().to_json();
    if (options.evolution) bookmark.dropped = options.evolution->dropped;
    const bool moved = !table_.state() || table_.state()->bookmark != bookmark.to_json();
    TG_TRY(with_load(table_, options, record_, [&](Load& load) -> Result<void> {
      std::vector<Staged> staged;
      staged.push_back(TG_TRY(slices_->write(load, plan.columns)));
      note_commit(load, {}, TG_TRY(load.commit(std::move(staged), bookmark.to_json(), moved)), record_);
      return {};
    }));
    TG_TRY(table_.publish());
    return go_on().transform([] { return true; });
  }

  // From what the table now has, which is not always what was offered to it.
  Result<void> go_on() {
    const Bookmark reached = *TG_TRY(Bookmark::of(table_));
    stored_columns_ = TG_TRY(Evidence::from_json(reached.position.at("columns")));
    dropped_ = reached.dropped;
    if (window_) window_->covered = TG_TRY(Coverage::from_json(reached.position));
    whole_ = false;
    continues_ = true;
    unwritten_ = 0;
    return {};
  }

  const RunContext& context_;
  ApiClient& client_;
  const PipelineTable& spec_;
  const TableSpec& source_;
  const Endpoint& endpoint_;
  Table& table_;
  TableReport& report_;
  TableRecord& record_;
  SliceRules rules_;

  bool afresh_ = false;
  bool whole_ = false;      // The next commit takes the place of all rows.
  bool continues_ = false;  // And it keeps the stored columns, as does any other.
  Evidence old_columns_;
  Evidence stored_columns_;  // Those, if it goes on from them.
  Names dropped_;
  std::optional<WindowLoad> window_;

  std::unique_ptr<Slices> slices_;
  SliceState state_;
  ReadStats read_;
  bool has_rows_ = false;
  int64_t unwritten_ = 0;  // Rows.
};

}  // namespace

TableReport load_endpoint(const RunContext& context, ApiClient& client, const PipelineTable& spec) {
  return run_table(context, spec, [&](Table& table, bool reloads, TableReport& report) {
    return ApiRun(context, client, spec, table, report).load(reloads);
  });
}

Result<Json> api_position_at(const Bookmark& bookmark, const std::string& value) {
  Json position = bookmark.position;
  position.update(cursor_position(bookmark.cursor, TG_TRY(ApiCursor::parse(value))));
  return position;
}

}  // namespace tidegate
