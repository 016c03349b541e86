#include "schedule/session_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "run/record.h"

namespace tidegate {
namespace {

using Kind = Schedule::Kind;

constexpr int session_version = 1;
constexpr std::array kinds{Kind::run, Kind::full, Kind::verify};
constexpr std::array statuses{"running", "success", "failure", "interrupted", "skipped"};

Result<SessionStatus> status_in(const Json& json) {
  const auto* const found = std::ranges::find(statuses, json.at("status").get<std::string>());
  if (found == statuses.end()) return fail("its status is not known");
  return static_cast<SessionStatus>(found - statuses.begin());
}

// Names sort by time, and hold no colon.
std::string name_at(Micros time) {
  std::string name = format_instant(time);
  std::ranges::replace(name, ':', '-');
  return name;
}

}  // namespace

std::string_view name_of(SessionStatus status) { return statuses.at(static_cast<size_t>(status)); }

SessionStatus status_after(const std::optional<Error>& error) {
  if (!error) return SessionStatus::success;
  return error->kind == ErrorKind::interrupted ? SessionStatus::interrupted : SessionStatus::failure;
}

std::string sessions_folder(const std::string& name) { return ".tidegate/sessions/" + path_safe(name); }

Json SessionRecord::to_json() const {
  Json list = Json::array();
  for (const StepRecord& step : steps) {
    list.push_back({{"name", step.name},
                    {"status", name_of(step.status)},
                    {"duration_seconds", seconds_of(step.duration)},
                    {"error", error_to_json(step.error)},
                    {"log", step.log},
                    {"stored", step.stored}});
  }
  Json skip;
  if (skipped > 0)
    skip = {{"reason", skip_reason}, {"sessions", skipped}, {"last_session_time", format_instant(last_skipped)}};
  return {{"version", session_version},
          {"session_time", format_instant(time)},
          {"kind", name_of(kind)},
          {"status", name_of(status)},
          {"attempts", attempts},
          {"deaths", deaths},
          {"early", is_early},
          {"started_at", format_instant(started_at)},
          {"duration_seconds", seconds_of(duration)},
          {"error", error_to_json(error)},
          {"skipped", std::move(skip)},
          {"steps", std::move(list)}};
}

Result<SessionRecord> SessionRecord::from_json(const Json& json) {
  TG_TRY(check_version(json, session_version));
  SessionRecord record{.time = TG_TRY(time_in(json, "session_time")),
                       .status = TG_TRY(status_in(json)),
                       .attempts = json.at("attempts").get<int64_t>(),
                       .deaths = json.at("deaths").get<int64_t>(),
                       .started_at = TG_TRY(time_in(json, "started_at")),
                       .is_early = json.at("early").get<bool>(),
                       .duration = duration_in(json),
                       .error = error_in(json)};
  const auto kind = std::ranges::find_if(kinds, [&](Kind one) { return json.at("kind") == name_of(one); });
  if (kind == std::ranges::end(kinds)) return fail("its kind is unknown");
  record.kind = *kind;
  for (const Json& step : json.at("steps")) {
    const SessionStatus status = TG_TRY(status_in(step));
    record.steps.push_back({step.at("name").get<std::string>(), status, duration_in(step), error_in(step),
                            step.at("log").get<std::string>(), step.at("stored").get<Variables::Values>()});
  }
  if (const Json& skip = json.at("skipped"); !skip.is_null()) {
    record.skip_reason = skip.at("reason").get<std::string>();
    record.skipped = skip.at("sessions").get<int64_t>();
    record.last_skipped = TG_TRY(time_in(skip, "last_session_time"));
  }
  return record;
}

SessionLog::SessionLog(Store& store, const std::string& name) : store_(&store), folder_(sessions_folder(name)) {}

std::string SessionLog::path_of(Kind kind, Micros time) const {
  return fmt::format("{}/{}/{}.json", folder_, name_of(kind), name_at(time));
}

Result<std::optional<SessionRecord>> SessionLog::get(Kind kind, Micros time) const {
  const std::string path = path_of(kind, time);
  const std::optional<std::string> text = TG_TRY(get_if_present(*store_, path));
  if (!text) return std::nullopt;
  const auto read = [&] { return parse_json(*text).and_then(SessionRecord::from_json); };
  return TG_TRY(within(fmt::format("the session record {} cannot be read", store_->uri(path)), catching(read),
                       "delete it, and that session counts as not run"));
}

Result<void> SessionLog::put(const SessionRecord& record) const {
  return within("the session could not be recorded",
                store_->put(path_of(record.kind, record.time), pretty_json(record.to_json())));
}

Result<std::vector<Micros>> SessionLog::times(Kind kind) const {
  std::vector<Micros> all;
  for (std::string name : TG_TRY(store_->list(fmt::format("{}/{}", folder_, name_of(kind))))) {
    if (name.size() != 25 || !name.ends_with("Z.json")) continue;
    name[13] = name[16] = ':';
    if (const auto parsed = parse_timestamp(name.substr(0, 20))) all.push_back(parsed->time);
  }
  return all;
}

Result<std::vector<SessionRecord>> SessionLog::newest(size_t count) const {
  std::vector<std::pair<Micros, Kind>> all;
  for (const Kind kind : kinds) {
    for (const Micros time : TG_TRY(times(kind))) all.emplace_back(time, kind);
  }
  std::ranges::sort(all, std::greater());
  std::vector<SessionRecord> records;
  for (const auto& [time, kind] : all | std::views::take(count)) {
    if (std::optional<SessionRecord> record = TG_TRY(get(kind, time))) records.push_back(*std::move(record));
  }
  return records;
}

// Mostly the one just before is all that it takes, which spares a listing.
Result<void> SessionLog::walk_back(const Session& session,
                                   const std::function<bool(const SessionRecord&)>& visit) const {
  if (const auto last = TG_TRY(get(Kind::run, session.last()));
      last && last->status == SessionStatus::success && !visit(*last))
    return {};
  const std::vector<Micros> all = TG_TRY(times(Kind::run));
  for (const Micros time : std::views::reverse(all)) {
    if (time >= session.time) continue;
    if (const auto record = TG_TRY(get(Kind::run, time)); record && !visit(*record)) break;
  }
  return {};
}

Session SessionLog::with_history(Session session) const {
  const Session plain = session;
  session.last_executed = [log = *this, plain]() -> Result<std::optional<Micros>> {
    std::optional<Micros> found;
    TG_TRY(log.walk_back(plain, [&](const SessionRecord& record) {
      if (record.status != SessionStatus::skipped) found = record.time;
      return !found;
    }));
    return found;
  };
  session.completed_until = [log = *this, plain]() -> Result<std::optional<Micros>> {
    std::optional<Micros> found;
    TG_TRY(log.walk_back(plain, [&](const SessionRecord& record) {
      found = record.status == SessionStatus::success ? record.time : plain.timetable.before(record.time);
      return record.status != SessionStatus::success;
    }));
    return found;
  };
  return session;
}

std::string SessionLog::rerun_path(Span range) const {
  return fmt::format("{}/reruns/{}-{}.json", folder_, name_at(range.from), name_at(range.to));
}

Result<Micros> SessionLog::begin_rerun(Span range, Micros time, bool is_dry) const {
  if (const std::optional<std::string> text = TG_TRY(get_if_present(*store_, rerun_path(range)))) {
    const auto read = [&]() -> Result<Micros> {
      const Json json = TG_TRY(parse_json(*text));
      TG_TRY(check_version(json, session_version));
      return time_in(json, "started_at");
    };
    return within(store_->uri(rerun_path(range)) + " cannot be read", catching(read),
                  "delete it, and the backfill starts anew");
  }
  if (!is_dry)
    TG_TRY(store_->put(rerun_path(range),
                       pretty_json({{"version", session_version}, {"started_at", format_instant(time)}})));
  return time;
}

Result<void> SessionLog::end_rerun(Span range) const { return store_->remove(rerun_path(range)); }

Result<void> SessionLog::trim() const {
  constexpr size_t kept = 10'000;
  Names paths;
  for (const Kind kind : kinds) {
    std::vector<Object> all = TG_TRY(store_->list_all(fmt::format("{}/{}", folder_, name_of(kind))));
    std::ranges::sort(all, {}, &Object::path);
    for (size_t i = 0; i + kept < all.size(); ++i) {
      if (all[i].modified < now() - 30 * one_day) paths.push_back(all[i].path);
    }
  }
  return remove_all(*store_, paths);
}

}  // namespace tidegate
