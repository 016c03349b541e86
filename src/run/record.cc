#include "run/record.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/random.h"

namespace tidegate {
namespace {

constexpr int record_version = 1;

Outcome outcome_of(const std::optional<Error>& error) {
  if (!error) return Outcome::success;
  return error->kind == ErrorKind::interrupted ? Outcome::interrupted : Outcome::failure;
}

TableRecord table_from_json(const Json& json) {
  return {.name = json.at("name").get<std::string>(),
          .method = json.at("method").get<std::string>(),
          .reading = json.at("reading").get<std::string>(),
          .whole = json.at("whole").get<bool>(),
          .duration = duration_in(json),
          .rows_read = json.at("rows_read").get<int64_t>(),
          .bytes_read = json.at("bytes_read").get<int64_t>(),
          .inserted = json.at("inserted").get<int64_t>(),
          .updated = json.at("updated").get<int64_t>(),
          .deleted = json.at("deleted").get<int64_t>(),
          .bytes_written = json.at("bytes_written").get<int64_t>(),
          .changed = json.at("changed").get<bool>(),
          .bookmark = json.at("bookmark").get<std::string>(),
          .upkeep = json.at("upkeep"),
          .partitions = json.value("partitions", Json()),
          .full_load = FullLoad::in(json),
          .warnings = json.at("warnings").get<Names>(),
          .error = error_in(json)};
}

// The start of a record's name. Names sort by time.
std::string name_at(Micros time) {
  std::string text = format_timestamp(time / one_second * one_second);
  std::ranges::replace(text, ':', '-');
  return fmt::format("{}.{:06}Z", text, time % one_second);
}

}  // namespace

std::string_view name_of(Outcome outcome) {
  return outcome == Outcome::success ? "success" : outcome == Outcome::failure ? "failure" : "interrupted";
}

double seconds_of(Micros length) { return std::round(static_cast<double>(length) / 1000) / 1000; }

Json instant_or_null(std::optional<Micros> time) { return time ? Json(format_instant(*time)) : Json(); }

Result<Micros> time_in(const Json& object, const char* key) {
  if (const auto parsed = parse_timestamp(object.at(key).get<std::string>())) return parsed->time;
  return fail(fmt::format("{} is not a time", key));
}

Micros duration_in(const Json& json) { return std::llround(json.at("duration_seconds").get<double>() * one_second); }

std::optional<Error> error_in(const Json& json) {
  const Json& error = json.at("error");
  if (error.is_null()) return std::nullopt;
  return Error{json.at("status") == name_of(Outcome::interrupted) ? ErrorKind::interrupted : ErrorKind::failed,
               error.at("message").get<std::string>(), error.at("hint").get<std::string>()};
}

Json error_to_json(const std::optional<Error>& error) {
  return error ? Json{{"message", error->message}, {"hint", error->hint}} : Json();
}

Json FullLoad::to_json() const {
  return {{"rows_read", rows}, {"bytes_read", bytes}, {"duration_seconds", seconds_of(duration)}};
}

std::optional<FullLoad> FullLoad::in(const Json& holder) {
  if (!holder.contains("full_load")) return std::nullopt;
  const Json& json = holder.at("full_load");
  return FullLoad{json.at("rows_read").get<int64_t>(), json.at("bytes_read").get<int64_t>(), duration_in(json)};
}

Outcome TableRecord::outcome() const { return outcome_of(error); }

void TableRecord::warn_once(const std::string& text) {
  if (!std::ranges::contains(warnings, text)) warnings.push_back(text);
}

int64_t TableRecord::rows() const { return method == "full" ? rows_read : inserted + updated; }

Json TableRecord::to_json() const {
  Json json{{"name", name},
            {"method", method},
            {"status", name_of(outcome())},
            {"reading", reading},
            {"whole", whole},
            {"duration_seconds", seconds_of(duration)},
            {"rows", rows()},
            {"rows_read", rows_read},
            {"bytes_read", bytes_read},
            {"inserted", inserted},
            {"updated", updated},
            {"deleted", deleted},
            {"bytes_written", bytes_written},
            {"changed", changed},
            {"bookmark", bookmark},
            {"upkeep", upkeep},
            {"warnings", warnings},
            {"error", error_to_json(error)}};
  if (!partitions.is_null()) json["partitions"] = partitions;
  if (full_load) json["full_load"] = full_load->to_json();
  return json;
}

Outcome RunRecord::outcome() const {
  Outcome worst = outcome_of(error);
  for (const TableRecord& table : tables) worst = std::max(worst, table.outcome());
  return worst;
}

bool RunRecord::has_only_wrong_settings() const {
  const auto is_wrong = [](const TableRecord& table) { return table.error && table.error->kind == ErrorKind::config; };
  return (!error || error->kind == ErrorKind::config) && std::ranges::all_of(tables, is_wrong);
}

int64_t RunRecord::rows() const {
  int64_t total = 0;
  for (const TableRecord& table : tables) total += table.rows();
  return total;
}

int64_t RunRecord::bytes_written() const {
  int64_t total = 0;
  for (const TableRecord& table : tables) total += table.bytes_written;
  return total;
}

std::optional<Saving> RunRecord::saving() const {
  const auto add = [](FullLoad& sum, const FullLoad& one) {
    sum = {sum.rows + one.rows, sum.bytes + one.bytes, sum.duration + one.duration};
  };
  Saving sums;
  for (const TableRecord& table : tables) {
    if (!table.full_load || table.error) continue;
    add(sums.read, {table.rows_read, table.bytes_read, table.duration});
    add(sums.whole, *table.full_load);
  }
  return sums.whole.rows > 0 ? std::optional(sums) : std::nullopt;
}

Json RunRecord::to_json() const {
  Json list = Json::array();
  for (const TableRecord& table : tables) list.push_back(table.to_json());
  return {{"version", record_version},
          {"pipeline", pipeline},
          {"status", name_of(outcome())},
          {"dry_run", dry_run},
          {"follow", follows},
          {"started_at", format_instant(started_at)},
          {"session_time", instant_or_null(session)},
          {"duration_seconds", seconds_of(duration)},
          {"rows", rows()},
          {"bytes_written", bytes_written()},
          {"store_requests", value_or_null(store_requests)},
          {"error", error_to_json(error)},
          {"tables", std::move(list)}};
}

Result<RunRecord> RunRecord::from_json(const Json& json) {
  return catching([&]() -> Result<RunRecord> {
    TG_TRY(check_version(json, record_version));

    const Micros started_at = TG_TRY(time_in(json, "started_at"));
    RunRecord record{.pipeline = json.at("pipeline").get<std::string>(),
                     .started_at = started_at,
                     .duration = duration_in(json),
                     .follows = json.value("follow", false),
                     .store_requests = optional_member<int64_t>(json, "store_requests"),
                     .error = error_in(json)};
    if (const auto session = parse_timestamp(optional_member<std::string>(json, "session_time").value_or("")))
      record.session = session->time;
    for (const Json& table : json.at("tables")) record.tables.push_back(table_from_json(table));
    return record;
  });
}

Result<void> RunLog::add(const RunRecord& record) {
  const std::string name = fmt::format("{}-{}.json", name_at(record.started_at), to_hex(random_bytes(4)));
  return store_.put(join_path(folder_, name), pretty_json(record.to_json()));
}

Result<int64_t> RunLog::trim() {
  constexpr size_t always_kept = 1000;
  const std::string oldest_kept = name_at(now() - 7 * one_day);
  const Names names = TG_TRY(store_.list(folder_));
  Names paths;
  for (size_t i = 0; i + always_kept < names.size() && names[i] < oldest_kept; ++i) {
    if (names[i].ends_with(".json")) paths.push_back(join_path(folder_, names[i]));
  }
  TG_TRY(remove_all(store_, paths));
  return std::ssize(paths);
}

Result<Names> RunLog::names() const {
  Names all = TG_TRY(store_.list(folder_));
  std::erase_if(all, [](const std::string& name) { return !name.ends_with(".json"); });
  std::ranges::reverse(all);
  return all;
}

Result<std::optional<RunRecord>> RunLog::get(const std::string& name, Names& warnings) const {
  const std::string path = join_path(folder_, name);
  const std::optional<std::string> text = TG_TRY(get_if_present(store_, path));
  if (!text) return std::nullopt;  // A run has trimmed it since it was listed.
  const Result<Json> json = parse_json(*text);
  Result<RunRecord> record = json.and_then(RunRecord::from_json);
  if (record) return *std::move(record);
  const Error& error = record.error();
  const std::string message = fmt::format("the run record {} cannot be read: {}", store_.uri(path), error.message);
  if (json && is_newer(*json, record_version)) return fail(message, error.hint);
  warnings.push_back(message);
  return std::nullopt;
}

Result<void> RunLog::read(const std::function<bool(RunRecord)>& visit, Names& warnings) const {
  for (const std::string& name : TG_TRY(names())) {
    if (std::optional<RunRecord> record = TG_TRY(get(name, warnings)); record && !visit(*std::move(record))) break;
  }
  return {};
}

}  // namespace tidegate
