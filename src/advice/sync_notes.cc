#include "advice/sync_notes.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidegate {
namespace {

constexpr int notes_version = 1;
constexpr int64_t few_rows = 1000;

// The least value that a run could read from that floor, whatever the clocks do.
Result<int64_t> least_read(const TableSpec& spec, CursorKind kind, int64_t floor) {
  return std::max(floor, INT64_MIN / 2) - TG_TRY(lookback_of(spec, kind)) -
         (kind == CursorKind::timestamp ? 2 * one_hour : 0);
}

std::string digest_of(const Table& table, const Bookmark& bookmark) {
  const iceberg::Snapshot* snapshot = table.metadata().current_snapshot();
  return digest(compact_json({bookmark.to_json(), snapshot != nullptr ? snapshot->id : 0}));
}

// Whether a row could have been changed and changed back around the snapshot, with the same cursor all along.
bool is_still_warm(const CursorPosition& position) {
  if (position.kind == CursorKind::id || !position.floor) return false;
  return position.kind == CursorKind::date ? position.floor->value >= day_of(position.floor->taken_at) - 1
                                           : position.high > position.floor->value;
}

}  // namespace

std::string SyncNotes::path(const std::string& pipeline) {
  return fmt::format(".tidegate/state/{}/sync.json", path_safe(pipeline));
}

SyncNotes::Table* SyncNotes::find(const TableName& name) {
  const auto found = std::ranges::find_if(tables, [&](const Table& table) {
    return table.choice.table.table == name.table && table.choice.table.schema == name.schema;
  });
  return found == tables.end() ? nullptr : &*found;
}

Result<SyncNotes> SyncNotes::read(Store& lake, const std::string& pipeline) {
  const std::optional<std::string> text = TG_TRY(get_if_present(lake, path(pipeline)));
  const auto parse = [&]() -> Result<SyncNotes> {
    const Json json = TG_TRY(parse_json(*text));
    TG_TRY(check_version(json, notes_version));
    SyncNotes notes{.source = json.at("source").get<std::string>()};
    for (const Json& entry : json.at("tables")) {
      Table& table = notes.tables.emplace_back(Choice::from_json(entry), entry.at("table_version").get<std::string>());
      if (const Json& counts = entry.at("counts"); !counts.is_null())
        table.counts = {counts.at("inserts"), counts.at("updates"), counts.at("deletes")};
      if (const Json& calm = entry.at("calm"); !calm.is_null())
        table.calm = {calm.at("bookmark"), calm.at("from"), calm.at("sum")};
    }
    return notes;
  };
  if (!text) return SyncNotes();
  return within(lake.uri(path(pipeline)) + " cannot be read", catching(parse), "delete it, and sync with --full");
}

std::string SyncNotes::text() const {
  Json list = Json::array();
  for (const Table& table : tables) {
    Json& entry = list.emplace_back(table.choice.to_json());
    entry["table_version"] = table.version;
    entry["counts"] = table.counts ? Json{{"inserts", table.counts->inserts},
                                          {"updates", table.counts->updates},
                                          {"deletes", table.counts->deletes}}
                                   : Json();
    entry["calm"] = table.calm
                        ? Json{{"bookmark", table.calm->bookmark}, {"from", table.calm->from}, {"sum", table.calm->sum}}
                        : Json();
  }
  return pretty_json({{"version", notes_version}, {"source", source}, {"tables", list}});
}

// `from` is empty for every row. It is parsed and written anew, so nothing that is stored becomes SQL.
Result<std::string> SyncLookout::sum_from(const TableSpec& spec, const TableSign& sign, CursorKind kind,
                                          const std::string& from) {
  const std::string cursor = "t." + enclose(spec.cursor, sign.sql_name[0]);
  const std::string rows = from.empty() ? ""
                                        : fmt::format(" WHERE {} >= {} OR {}", cursor,
                                                      inspector_.literal(kind, TG_TRY(parse_cursor(kind, from))),
                                                      inspector_.has_no_value(cursor, kind));
  // A run also looks for ids below the least.
  const std::string least =
      kind == CursorKind::id ? fmt::format(", (SELECT min({}) FROM {} t)", cursor, sign.sql_name) : "";
  return join(TG_TRY(inspector_.ask(
                  fmt::format("SELECT count(*), {}{} FROM {} t{}", sign.checksum, least, sign.sql_name, rows))),
              " ");
}

// Before a first load there is no floor yet, but it will be near the greatest value.
Result<SyncLookout::Sum> SyncLookout::take_sum(const TableSpec& spec, const TableSign& sign,
                                               const std::optional<CursorPosition>& position) {
  const TableFacts table = position ? TableFacts() : TG_TRY(inspector_.describe(spec));
  const ColumnFacts* column = table.column(spec.cursor);
  if (!position && (column == nullptr || !column->kind)) return fail("it has no such cursor");
  const CursorKind kind = position ? position->kind : *column->kind;
  std::optional<int64_t> floor = position && position->floor ? std::optional(position->floor->value) : std::nullopt;
  if (!position) {
    const std::string greatest =
        TG_TRY(inspector_.ask(fmt::format("SELECT max({}) FROM {}", table.quoted(spec.cursor), sign.sql_name)))[0];
    const bool has_seconds = kind == CursorKind::timestamp || kind == CursorKind::timestamptz;
    if (!greatest.empty()) floor = TG_TRY(inspector_.parse(kind, greatest)) - (has_seconds ? one_minute : 0);
  }
  Sum sum;
  if (floor) sum.calm.from = format_cursor(kind, sum.from.emplace(TG_TRY(least_read(spec, kind, *floor))));
  sum.calm.sum = TG_TRY(sum_from(spec, sign, kind, sum.calm.from));
  return sum;
}

// If a question fails, the table is read as usual, which says what is wrong.
Result<bool> SyncLookout::is_calm(const PipelineTable& spec, const Table& table,
                                  const std::optional<Bookmark>& bookmark) {
  const std::scoped_lock lock(mutex_);
  const auto sign =
      std::ranges::find(signs_, spec.source.name.text(), [](const TableSign& one) { return one.name.text(); });
  SyncNotes::Table* noted = notes_.find(spec.source.name);
  sums_.erase(spec.name);
  if (sign == signs_.end() || sign->checksum.empty() || noted == nullptr) return false;
  const std::optional<CursorPosition> position = bookmark ? TG_TRY(bookmark->cursor_position()) : std::nullopt;
  const std::optional<SyncNotes::Calm>& calm = noted->calm;
  if (position && calm && noted->version == sign->version && calm->bookmark == digest_of(table, *bookmark) &&
      sum_from(spec.source, *sign, position->kind, calm->from) == calm->sum)
    return true;
  noted->calm.reset();
  if (Result<Sum> sum = take_sum(spec.source, *sign, position)) sums_[spec.name] = *std::move(sum);
  return false;
}

Result<void> SyncLookout::loaded(const PipelineTable& spec, const Table& table) {
  const std::scoped_lock lock(mutex_);
  const Bookmark bookmark = *TG_TRY(Bookmark::of(table));
  const std::optional<CursorPosition> position = TG_TRY(bookmark.cursor_position());
  // An open transaction could yet commit a row below the floor that is to come, so the floor has to get there first.
  if (!sums_.contains(spec.name) || !position || !position->pending.empty() || is_still_warm(*position)) return {};
  Sum& sum = sums_.at(spec.name);
  std::optional<int64_t> next;
  if (position->floor) next = TG_TRY(least_read(spec.source, position->kind, position->floor->value));
  // The sum must cover what the next run would read. If it covers far more, that run takes a narrower one.
  if (next < sum.from || (next > sum.from && parse_integer(split(sum.calm.sum, ' ')[0]) > few_rows)) return {};
  sum.calm.bookmark = digest_of(table, bookmark);
  notes_.find(spec.source.name)->calm = sum.calm;
  return {};
}

}  // namespace tidegate
