#include "sync/api_run.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "run/record_spool.h"
#include "run/transfer.h"
#include "sources/http/api_cursor.h"
#include "sources/http/cluster_slices.h"
#include "sources/singer/stream_rows.h"
#include "sync/growth.h"
#include "sync/window_load.h"

namespace tidegate {
namespace {

constexpr size_t batch_bytes = size_t{4} << 20;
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
        sieve_(source_.cursor) {}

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
    begin_rows(stored_columns_);
    sure_.cursor = cursor_;
    const Handover handover(context_.target.store());
    std::optional<ClusterSlices> elsewhere;
    if (Cluster* cluster = context_.options.cluster)
      elsewhere.emplace(*cluster, handover, client_.settings(), endpoint_, slices);
    Result<void> done = read_slices(slices, elsewhere);
    if (const Result<void> cleared = elsewhere ? handover.clear() : Result<void>(); !cleared)
      warn("the records that workers fetched were left behind: " + cleared.error().message);
    note_reading({rows_->count() - discarded_, bytes_, rows_->losses()}, record_);
    for (const std::string& note : rows_->notes()) warn(note);
    TG_TRY(done);
    return table_.state() ? conclude(context_, spec_, table_, report_) : Result<void>();
  }

 private:
  void warn(const std::string& text) {
    if (!std::ranges::contains(record_.warnings, text)) record_.warnings.push_back(text);
  }

  void begin_rows(const Evidence& known) {
    rows_.emplace(source_, known, Names(), [this](Changes changes) { return take(std::move(changes)); });
  }

  bool is_by_date(const Evidence& columns) const {
    const Evidence* key = window_ ? columns.find(source_.cursor) : nullptr;
    const Type type = key != nullptr ? destination_of(source_, source_.cursor, *key).type : nullptr;
    return type && type->id() == arrow::Type::DATE32;
  }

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
      return slices_of(endpoint_, is_by_date(old_columns_) ? window_->window.whole_days() : window_->window.span,
                       &source_.window->session);
    }
    if (source_.method == Method::incremental && from) {
      if (table_.state_is_presumed())
        return fail(ErrorKind::changed,
                    "another engine has rewritten it, and an API cannot tell what that has changed");
      cursor_ = TG_TRY(cursor_in(from->position));
    }
    std::optional<ApiCursor> start;
    if (!endpoint_.start.empty()) start = TG_TRY(ApiCursor::parse(endpoint_.start));
    if (cursor_) start = TG_TRY(cursor_->less_lookback(source_));
    const std::optional<Micros> instant = start ? start->instant(endpoint_.zone) : std::nullopt;
    if (start) record_.reading = fmt::format("records from {}", start->text());
    if (!instant && endpoint_.uses_span) {
      return source_.wrong("params", "asks for a range of time, but has no time to start from",
                           "add one, as in `start: 2026-01-01`, and have dates or times for a replication_key");
    }
    std::vector<Endpoint::Asking> slices(1);
    if (instant) slices = TG_TRY(slices_of(endpoint_, {*instant, std::max(started_at_, *instant + 1)}, nullptr));
    for (Endpoint::Asking& slice : slices) {
      if (start)
        slice.bookmark = (&slice == slices.data() ? *start : start->at(slice.span->from, endpoint_.zone)).text();
    }
    return slices;
  }

  Result<void> read_slices(const std::vector<Endpoint::Asking>& slices, std::optional<ClusterSlices>& elsewhere) {
    const bool at_once = whole_ && (table_.exists() || source_.method == Method::full);
    notes_records_ = slices.size() > 1 && source_.primary_key.value_or(Names()).empty();
    std::optional<Span> loaded;
    for (const Endpoint::Asking& slice : slices) {
      slice_ = {slice.span.value_or(Span{earliest_time, started_at_}), endpoint_.zone};
      TG_TRY(elsewhere ? elsewhere->read_next(listener()) : read_pages(client_, endpoint_, slice, listener()));
      if (slice.span) loaded = Span{loaded.value_or(*slice.span).from, slice.span->to};
      has_rows_ = has_rows_ || spooled_ > 0;
      std::ranges::sort(earlier_records_ = std::exchange(records_, {}));
      // Only the whole window can be called empty.
      const bool waits = at_once || (window_ && !has_rows_) ||
                         (is_by_date(rows_->columns()) && slice_.whole_days().to != slice_.span.to);
      if ((waits && &slice != &slices.back()) || !TG_TRY(commit(loaded.value_or(Span())))) continue;
      loaded.reset();
      earlier_records_.clear();
    }
    if (sieve_.outside() > 0)
      record_.reading += fmt::format(", leaving out {} beyond it", counted(sieve_.outside(), "record"));
    if (!table_.exists()) warn("the API has given no record, so there is no table yet");
    return {};
  }

  // Slices may overlap. Within one commit, nothing else keeps a record with no key from being there twice.
  bool is_repeated(const JsonValue& record) {
    if (!notes_records_ || (window_ && !is_by_date(rows_->columns()) && rows_->count() > 0)) return false;
    return std::ranges::binary_search(earlier_records_,
                                      records_.emplace_back(std::hash<std::string>()(record.json()))) &&
           (!window_ || is_by_date(rows_->columns()));
  }

  PageListener listener() {
    return {.on_record = [this](const JsonValue& record, bool was_mended, size_t bytes) -> Result<void> {
              if (is_repeated(record)) return {};
              TG_TRY(rows_->append(record, nullptr, was_mended));
              bytes_ += static_cast<int64_t>(bytes);
              return (unflushed_ += bytes) < batch_bytes ? Result<void>() : rows_->flush();
            },
            .on_page = [this]() -> Result<void> {
              TG_TRY(rows_->flush());
              sure_ = {spooled_, rows_->count(), cursor_};
              return {};
            },
            .on_retry = [this]() -> Result<void> {
              TG_TRY(rows_->flush());
              spool_ = spool_.split_off(spooled_ = sure_.spooled);
              discarded_ += rows_->count() - std::exchange(sure_.read, rows_->count());
              cursor_ = sure_.cursor;
              return {};
            },
            .on_warning = [this](const std::string& text) { warn(text); },
            .on_wait = [this](const std::string& text) { context_.observer.warn(context_.title(spec_), text); }};
  }

  Result<void> take(Changes changes) {
    unflushed_ = 0;
    context_.observer.advanced(context_.title(spec_), changes.rows->num_rows());
    // What lies beyond the slice must not move the bookmark past those that have yet to be read.
    if (source_.method == Method::incremental)
      TG_TRY(ApiCursor::raise(cursor_, source_, changes.rows, std::min(slice_.span.to, started_at_)));
    if (window_) {
      const std::shared_ptr<arrow::Array> times = changes.rows->GetColumnByName(source_.cursor);
      if (!times || times->null_count() > 0) return lacks_cursor("a record has no ", *changes.rows->schema());
      changes.rows = TG_TRY(sieve_.sift(changes.rows, slice_.values(TG_TRY(window_kind(source_, *times->type())))));
      changes.kinds.assign(changes.rows->num_rows(), Change::update);
    }
    spooled_ += changes.rows->num_rows();
    return changes.kinds.empty() ? Result<void>() : spool_.add(std::move(changes), room_);
  }

  std::unexpected<Error> lacks_cursor(const std::string& lead, const arrow::Schema& columns) const {
    Names names = columns.field_names();
    std::erase(names, source_.cursor);
    return fail(lead + quote(source_.cursor) + ", which is the table's replication_key",
                suggest(source_.cursor, names, listing("`flatten` lifts nested members; the columns are", names)));
  }

  // False if there is still no column to make a table of.
  Result<bool> commit(Span loaded) {
    if (whole_ && spooled_ == 0 && table_.exists() && window_ && !source_.window->allows_empty) {
      warn(kept_despite_reload);
      return false;
    }
    if (rows_->count() == 0 && whole_) begin_rows(old_columns_);  // With no record to show them, they would be lost.
    TG_TRY(rows_->start());
    if (spooled_ == 0 &&
        std::ranges::all_of(rows_->columns().fields(), [](const auto& field) { return field.evidence.is_empty(); })) {
      if (table_.exists()) warn("the API has given no record, so the table stays as it was");
      return false;
    }
    const Plan plan{.columns = rows_->schema(), .key = rows_->key(), .shape = {.identity = digest(endpoint_.shown)}};
    const auto times = plan.columns->GetFieldByName(source_.cursor);
    if (!times && !source_.cursor.empty()) return lacks_cursor("no record has ", *plan.columns);

    Load::Options options = TG_TRY(context_.target.load_options(spec_, table_, plan));
    options.scope = whole_ ? Scope::whole : Scope::changes;
    options.rebuilds = whole_ && afresh_;
    options.repeats = !plan.key.empty();
    options.threads = context_.executor.threads();
    options.chunk_bytes = merged_at_a_time;
    if (window_ && !whole_)
      replace_range(spec_, Window{loaded, slice_.zone}.values(TG_TRY(window_kind(source_, *times->type()))), options);
    options.allows_empty = options.allows_empty || has_rows_;
    if (continues_) {
      const Result<void> grown = grow(table_, spec_, stored_columns_, dropped_, options, record_.warnings);
      // A reload keeps a history if it can.
      if (!grown && (!whole_ || grown.error().kind != ErrorKind::changed)) return std::unexpected(grown.error());
    }
    Bookmark bookmark = Bookmark::of(source_, plan);
    bookmark.reader = Reader::api;
    bookmark.position = window_ ? window_->position_with(spec_, loaded) : cursor_position(source_.cursor, cursor_);
    bookmark.position["columns"] = rows_->columns().to_json();
    if (options.evolution) bookmark.dropped = options.evolution->dropped;
    const bool moved = !table_.state() || table_.state()->bookmark != bookmark.to_json();
    TG_TRY(with_load(table_, options, record_, [&](Load& load) -> Result<void> {
      std::vector<Staged> staged;
      staged.push_back(TG_TRY(spool_.write(load, plan.columns, source_)));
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
    spool_ = {};
    room_.renew();
    sure_.spooled = spooled_ = 0;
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
  Micros started_at_ = now() / one_second * one_second;

  bool afresh_ = false;
  bool whole_ = false;      // The next commit takes the place of all rows.
  bool continues_ = false;  // And it keeps the stored columns, as does any other.
  Evidence old_columns_;
  Evidence stored_columns_;  // Those, if it goes on from them.
  Names dropped_;
  std::optional<ApiCursor> cursor_;
  std::optional<WindowLoad> window_;
  Window slice_;
  WindowSieve sieve_;
  bool has_rows_ = false;
  bool notes_records_ = false;
  std::vector<size_t> records_;  // The hashes of this slice's, and of the last one's unless that has been committed.
  std::vector<size_t> earlier_records_;

  std::optional<StreamRows> rows_;
  SpoolRoom room_;
  RecordSpool spool_;
  int64_t spooled_ = 0;
  int64_t discarded_ = 0;
  int64_t bytes_ = 0;
  size_t unflushed_ = 0;
  struct {
    int64_t spooled = 0;
    int64_t read = 0;
    std::optional<ApiCursor> cursor;
  } sure_;  // As of the last whole page.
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
