#include "sync/tap_table.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include "base/interrupt.h"
#include "run/transfer.h"
#include "sources/singer/state_text.h"
#include "sync/growth.h"

namespace tidegate {
namespace {

constexpr int64_t merged_at_a_time = int64_t{16} << 20;

// What `status` and state.json show of the tap's bookmark, where it has the usual form.
Json position_of(const Json& bookmark, const Evidence& columns, int64_t commits) {
  Json position{{"shown", ""}, {"entry", Json::object()}, {"columns", columns.to_json()}, {"commits", commits}};
  if (!bookmark.contains("replication_key") || !bookmark.contains("replication_key_value")) return position;
  const Json& key = position["entry"]["replication_key"] = bookmark["replication_key"];
  const auto text_of = [](const Json& json) { return json.is_string() ? json.get<std::string>() : compact_json(json); };
  position["shown"] = text_of(key) + "=" + text_of(bookmark["replication_key_value"]);
  position["entry"]["replication_key_value"] = bookmark["replication_key_value"];
  return position;
}

}  // namespace

TapTable::TapTable(const RunContext& context, PipelineTable spec, Names streams, SpoolRoom& room)
    : context_(context),
      spec_(std::move(spec)),
      streams_(std::move(streams)),
      room_(room),
      report_(TableReport::begin(spec_)) {}

void TapTable::open(const std::optional<Names>& key) {
  if (const Result<void> found = catching([&] { return find_start(key); }); !found)
    report_.record.error = found.error();
}

Result<void> TapTable::find_start(const std::optional<Names>& key) {
  Table& table = table_.emplace(TG_TRY(context_.target.open_table(spec_.name)));
  afresh_ = !TG_TRY(starting_point(context_, spec_, table));
  whole_ = afresh_ || is_full();
  replaces_ = whole_ && (table.exists() || is_full());
  const std::optional<Bookmark> stored = TG_TRY(Bookmark::of(table));
  Names stored_key;
  if (stored && stored->reader == Reader::tap && !stored->position.is_null()) {
    stored_key = table.layout().key;
    commits_ = stored->position.at("commits").get<int64_t>();
    dropped_ = stored->dropped;
    continues_ = !whole_ || outlasts_reload(table, context_.pipeline(), spec_);
    if (continues_) stored_columns_ = TG_TRY(Evidence::from_json(stored->position.at("columns")));
  }
  rows_.emplace(spec_.source, stored_columns_, key.value_or(stored_key), [this](Changes changes) {
    context_.observer.advanced(context_.title(spec_), std::ssize(changes.kinds));
    Result<void> spooled = spool_.add(std::move(changes), room_);
    if (!spooled) has_lost_records_ = true;
    return spooled;
  });
  report_.record.whole = whole_;
  report_.record.reading =
      fmt::format("stream {}{}", printable(streams_[0]), is_full() || replaces_ ? ", from its start" : "");
  if (context_.options.dry_run && !afresh_) report_.record.bookmark = TG_TRY(stored->describe());
  context_.observer.started(context_.title(spec_), report_.record.reading, std::nullopt);
  return {};
}

Result<void> TapTable::append(const JsonValue& record, const JsonValue* version, const JsonTape& tape, size_t bytes) {
  if (record.kind != JsonValue::Kind::object) return fail("a record is not an object");
  if (version != nullptr && version->text != last_version_) last_version_ = version->text;
  bytes_ += static_cast<int64_t>(bytes);
  return rows_->append(record, version, tape.was_mended());
}

void TapTable::cover() {
  covered_ = rows_->count();
  awaited_ = announced_;
}

void TapTable::activate(int64_t version) {
  announced_ = version;
  if (parse_integer(last_version_) != version) return;
  activated_ = std::exchange(announced_, std::nullopt);
  cover();
}

Result<std::optional<TapTable::Delivery>> TapTable::hand_over(bool is_complete, const std::string& state) {
  if (!is_open() || (replaces_ && !is_complete)) return std::nullopt;
  if (is_complete && announced_) activated_ = announced_;
  if (is_complete) awaited_.reset();
  if (!rows_->has_begun()) {
    if (!activated_ || afresh_) return std::nullopt;
    return Delivery{.version = std::exchange(activated_, std::nullopt)};
  }
  TG_TRY(rows_->flush());
  // Records after the last STATE will come again, which does no harm if they have a key. Those of a log may not.
  const bool takes_all = is_complete || !rows_->key().empty() || spec_.source.method == Method::log_based;
  const int64_t count = std::max<int64_t>((takes_all ? rows_->count() : covered_) - handed_over_, 0);
  if (count == 0 && !activated_ && !is_complete) return std::nullopt;
  if (rows_->schema()->num_fields() == 0)
    return count == 0 ? Result<std::optional<Delivery>>() : fail("its records have no fields");
  handed_over_ += count;
  return Delivery{.records = spool_.split_off(count),
                  .columns = rows_->columns(),
                  .schema = rows_->schema(),
                  .key = rows_->key(),
                  .version = std::exchange(activated_, std::nullopt),
                  .bookmark = bookmark_in(state, streams_)};
}

Result<void> TapTable::try_write(const Delivery& delivery, bool activates) {
  Table& table = *table_;
  const Plan plan{.columns = activates ? table.layout().columns : delivery.schema,
                  .key = activates ? table.layout().key : delivery.key};
  Load::Options options = TG_TRY(context_.target.load_options(spec_, table, plan));
  const bool is_whole = whole_ && !activates;
  options.scope = is_whole ? Scope::whole : Scope::changes;
  options.rebuilds = is_whole && afresh_;
  options.repeats = !plan.key.empty();
  options.adds_only = plan.key.empty();
  options.cancels = activates && plan.key.empty() && spec_.mode == WriteMode::append;
  options.threads = context_.executor.threads();
  options.chunk_bytes = merged_at_a_time;
  Bookmark bookmark = activates ? *TG_TRY(Bookmark::of(table)) : Bookmark::of(spec_.source, plan);
  if (activates) {
    options.replaced = {.column = version_column, .below = delivery.version};
    options.layout = table.layout();
    bookmark.position["commits"] = commits_ + 1;
  } else {
    const Result<void> grown =
        continues_ ? grow(table, spec_, stored_columns_, dropped_, options, report_.record.warnings) : Result<void>();
    if (!grown && (!whole_ || grown.error().kind != ErrorKind::changed)) return grown;
    bookmark.reader = Reader::tap;
    bookmark.position = position_of(delivery.bookmark, delivery.columns, commits_ + 1);
    if (options.evolution) bookmark.dropped = options.evolution->dropped;
  }
  const auto shown = [](const Json& json) {
    return json.at("position").contains("shown") ? json["position"]["shown"] : Json();
  };
  const bool moved = !table.state() || afresh_ || shown(table.state()->bookmark) != bookmark.position["shown"] ||
                     table.state()->bookmark.at("method") != name_of(bookmark.method);
  TG_TRY(with_load(table, options, report_.record, [&](Load& load) -> Result<void> {
    std::vector<Staged> staged;
    const auto records = [&](const VisitChanges& visit) { return delivery.records.for_each(visit); };
    if (!activates) staged.push_back(TG_TRY(write_records(load, delivery.schema, spec_.source, records)));
    note_commit(load, {}, TG_TRY(load.commit(std::move(staged), bookmark.to_json(), moved)), report_.record);
    return {};
  }));
  // It may have had nothing to commit.
  const Bookmark reached = *TG_TRY(Bookmark::of(table));
  commits_ = reached.position.at("commits").get<int64_t>();
  stored_columns_ = TG_TRY(Evidence::from_json(reached.position.at("columns")));
  dropped_ = reached.dropped;
  whole_ = false;
  continues_ = true;
  return table.publish();
}

// Upkeep may get in between, but not another run: its records could be newer than ours.
Result<void> TapTable::write(const Delivery& delivery, bool activates) {
  return retry_conflicts([&]() -> Result<void> {
    Result<void> done = table_->unless_overtaken(catching([&] { return try_write(delivery, activates); }));
    if (done || done.error().kind != ErrorKind::conflict) return done;
    const std::optional<TableState> before = table_->state();
    table_ = TG_TRY(table_->reopen());
    if (table_->state() ? before && before->bookmark == table_->state()->bookmark : !before) return done;
    return fail("another run has written to it meanwhile",
                "nothing is lost: see to it that runs of this pipeline do not overlap");
  });
}

Result<void> TapTable::commit(const Delivery& delivery) {
  Result<void> done = delivery.schema ? write(delivery, false) : Result<void>();
  if (done && delivery.version) {
    const auto versions = table_->layout().columns->GetFieldByName(version_column);
    if (versions && versions->type()->id() == arrow::Type::INT64) done = write(delivery, true);
  }
  if (done) return done;
  if (done.error().kind == ErrorKind::changed) done.error().hint = reload_hint(context_.pipeline(), spec_);
  report_.record.error = done.error();
  return fail(done.error().kind, fmt::format("the tap was stopped, because table {} failed", quote(spec_.name)));
}

TableReport TapTable::finish(const std::optional<Error>& failure) && {
  TableRecord& record = report_.record;
  if (is_open() && !context_.options.dry_run) {
    note_reading({rows_->count(), bytes_, rows_->losses()}, record);
    for (const std::string& note : rows_->notes()) warn(note);
    if (rows_->key().empty() && rows_->count() > 0 && !is_full()) {
      warn(
          "it has no key, so each record is added at least once: one that the tap sends again is a second row. Set "
          "`primary_key`, or `replication_method: full`");
    }
    if (!failure && !rows_->has_begun() && afresh_) warn("the tap sent nothing for it");
    if (!record.error && table_->state() && interrupting_signal() == 0) {
      if (const Result<void> done = conclude(context_, spec_, *table_, report_); !done) record.error = done.error();
    }
  }
  record.duration = steady_now() - started_at_;
  context_.observer.finished(context_.title(spec_), record);
  // The run's own failure is told once, and not for each table.
  if (!record.error && failure) record.error = Error{failure->kind, "the tap did not finish"};
  return std::move(report_);
}

}  // namespace tidegate
