#include "project/timing.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/zone.h"
#include "project/length.h"

namespace tidegate {
namespace {

Result<Schedule> cron_schedule(const Setting& setting, const std::string& zone, Schedule::Kind kind) {
  const std::string text(trim(TG_TRY(setting.text())));
  const Cron cron = TG_TRY(within(setting.origin(), Cron::parse(text)));
  return Schedule{.kind = kind, .text = text, .timetable = {cron, zone}};
}

Result<Timetable> interval_timetable(const Setting& setting, Micros interval, const std::string& zone) {
  if (interval >= one_second && interval % one_second == 0) return Timetable(interval, zone);
  return setting.wrong(setting.key() + " must be a whole number of seconds", "write one second at least");
}

// The keys that all kinds of file share.
Result<void> parse_rules(const Section& keys, Timing& timing) {
  if (const Setting* webhook = keys.find("webhook")) timing.webhook = *webhook;
  for (Schedule& schedule : timing.schedules) {
    // A second reload straight after the first is of no use.
    schedule.catches_up = schedule.kind == Schedule::Kind::run &&
                          (keys.find("catch_up") != nullptr ? TG_TRY(keys.flag("catch_up")) : timing.uses_session);
    schedule.skips_overtime = TG_TRY(keys.flag("skip_on_overtime"));
    if (const Setting* most = keys.find("skip_delayed_by")) schedule.most_delay = TG_TRY(parse_length(*most));
    for (const bool is_end : {false, true}) {
      const Setting* bound = keys.find(is_end ? "end" : "start");
      if (bound == nullptr) continue;
      const std::string text = TG_TRY(bound->text());
      const std::optional<ParsedTime> date = parse_timestamp(text);
      if (!date || text.size() != 10)
        return bound->wrong(bound->key() + " is not a date", "write one such as 2026-04-27");
      (is_end ? schedule.active.to : schedule.active.from) =
          instant_of(timing.zone, date->time + (is_end ? one_day : 0));
      if (schedule.active.to <= schedule.active.from) return bound->wrong("end is before start", "change one of them");
    }
  }
  return {};
}

// "HH:MM:SS" if it has three `parts`, or "MM:SS". As in Digdag, the hours may run into the next days.
std::optional<Micros> parse_delay(std::string_view text, size_t parts) {
  const std::vector<std::string_view> numbers = split(trim(text), ':');
  Micros seconds = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const int64_t number = parse_integer(numbers[i]).value_or(-1);
    if (numbers.size() != parts || number < 0 || number >= (i == 0 ? 1000 : 60)) return std::nullopt;
    seconds = seconds * 60 + number;
  }
  return seconds * one_second;
}

// Digdag's operators for schedules, as cron and a delay.
Result<Schedule> digdag_schedule(const Setting& setting, const std::string& zone) {
  const std::string& key = setting.key();
  const std::string text(trim(TG_TRY(setting.text())));
  Schedule schedule{.text = key + " " + text, .timetable = Timetable(zone)};
  const int64_t count = parse_integer(text).value_or(0);
  if (key == "seconds_interval>") {
    const Micros interval = count > 0 && count < 1'000'000'000 ? count * one_second : 0;
    schedule.timetable = TG_TRY(interval_timetable(setting, interval, zone));
    return schedule;
  }
  if (key == "cron>") {
    schedule.timetable = {TG_TRY(within(setting.origin(), Cron::parse(text, Cron::Dialect::digdag))), zone};
    return schedule;
  }
  const size_t comma = text.find(',');
  const std::string day = lower(trim(text.substr(0, comma)));
  const std::string time = comma == std::string::npos ? "" : text.substr(comma + 1);
  struct Form {
    std::string cron;
    std::optional<Micros> delay;
    const char* example;
  };
  const Form form = key == "hourly>"    ? Form{"0 * * * *", parse_delay(text, 2), "30:00"}
                    : key == "daily>"   ? Form{"0 0 * * *", parse_delay(text, 3), "07:00:00"}
                    : key == "weekly>"  ? Form{"0 0 * * " + day.substr(0, 3), parse_delay(time, 3), "Sun,09:00:00"}
                    : key == "monthly>" ? Form{fmt::format("0 0 {} * *", day), parse_delay(time, 3), "1,09:00:00"}
                                        : Form{fmt::format("*/{} * * * *", count <= 60 ? count : 0), 0, "30, up to 60"};
  const Result<Cron> cron = Cron::parse(form.cron, Cron::Dialect::digdag);
  if (!cron || !form.delay)
    return setting.wrong(fmt::format("{} cannot be {}", key, quote(text)), fmt::format("write it as {}", form.example));
  schedule.timetable = {*cron, zone};
  schedule.delay = *form.delay;
  return schedule;
}

}  // namespace

std::optional<Micros> Schedule::first_after(Micros instant) const {
  const Micros session = timetable.after(std::max(instant, active.from - 1) - delay);
  return session + delay < active.to ? std::optional(session) : std::nullopt;
}

std::optional<Micros> Schedule::last_due(Micros instant) const {
  const Micros session = timetable.at_or_before(std::min(instant, active.to - 1) - delay);
  return session + delay >= active.from ? std::optional(session) : std::nullopt;
}

std::string_view name_of(Schedule::Kind kind) {
  return kind == Schedule::Kind::run ? "run" : kind == Schedule::Kind::full ? "full" : "verify";
}

const Schedule* Timing::find(Schedule::Kind kind) const {
  const auto found = std::ranges::find(schedules, kind, &Schedule::kind);
  return found == schedules.end() ? nullptr : &*found;
}

Timetable Timing::timetable() const {
  const Schedule* schedule = find(Schedule::Kind::run);
  return schedule != nullptr ? schedule->timetable : Timetable(zone);
}

Session Timing::session_at(Micros time) const {
  return {.time = time, .timetable = find(Schedule::Kind::run) != nullptr ? timetable() : Timetable::daily(time, zone)};
}

Session Timing::latest(Micros instant) const {
  const Schedule* schedule = find(Schedule::Kind::run);
  Session session{.timetable = timetable()};
  session.time = session.timetable.at_or_before(instant - (schedule != nullptr ? schedule->delay : 0));
  return session;
}

Names with_schedule_keys(Names keys) {
  keys.insert(keys.end(), {"catch_up", "skip_on_overtime", "skip_delayed_by", "start", "end", "webhook"});
  return keys;
}

Result<Micros> parse_session_time(const std::string& text, const std::string& zone) {
  constexpr Micros earliest_session = -25'567 * one_day;  // 1900, and the next is 3000.
  constexpr Micros latest_session = 376'200 * one_day;
  const std::optional<ParsedTime> parsed = parse_timestamp(text);
  if (parsed && parsed->time % one_second == 0 && parsed->time >= earliest_session && parsed->time < latest_session)
    return parsed->has_offset ? parsed->time : instant_of(zone, parsed->time);
  return fail(ErrorKind::config, quote(text) + " is not a session's time",
              "write a date or a time in whole seconds, such as 2026-04-27 or 2026-04-27T06:00:00+02:00");
}

Result<Micros> parse_length(const Setting& setting) {
  std::string text = lower(TG_TRY(setting.text()));
  std::erase(text, ' ');
  if (parse_integer(text)) text += 's';
  if (const auto length = length_of(text)) return *length;
  return setting.wrong(setting.key() + " is not a length of time", "write one such as 90s, 10m or 3h");
}

Result<void> parse_pipe_schedule(const Setting* setting, Timing& timing) {
  const Section keys = setting != nullptr ? TG_TRY(setting->section()) : Section();
  if (const Setting* cron = keys.find("cron"))
    timing.schedules.push_back(TG_TRY(cron_schedule(*cron, timing.zone, Schedule::Kind::run)));
  return {};
}

Result<void> parse_pipeline_schedule(const Setting* setting, Timing& timing) {
  if (setting == nullptr) return {};
  const Section keys =
      TG_TRY(setting->section(with_schedule_keys({"cron", "full_cron", "verify_cron", "timezone", "time_zone"})));
  if (std::string zone = TG_TRY(keys.timezone()); !zone.empty()) timing.zone = std::move(zone);
  for (const auto& [key, kind] : {std::pair{"cron", Schedule::Kind::run},
                                  {"full_cron", Schedule::Kind::full},
                                  {"verify_cron", Schedule::Kind::verify}}) {
    if (const Setting* cron = keys.find(key))
      timing.schedules.push_back(TG_TRY(cron_schedule(*cron, timing.zone, kind)));
  }
  return parse_rules(keys, timing);
}

Result<void> parse_workflow_schedule(const Setting* setting, Timing& timing) {
  if (setting == nullptr) return {};
  const Section keys = TG_TRY(setting->section(with_schedule_keys(
      {"daily>", "hourly>", "weekly>", "monthly>", "minutes_interval>", "seconds_interval>", "cron>", "delay"})));
  for (const Setting& member : keys.members()) {
    if (member.key().ends_with('>')) timing.schedules.push_back(TG_TRY(digdag_schedule(member, timing.zone)));
  }
  if (timing.schedules.size() != 1)
    return setting->wrong("a schedule needs one operator", "write one, as in `daily>: 07:00:00`");
  if (const Setting* delay = keys.find("delay")) timing.schedules[0].delay += TG_TRY(parse_length(*delay));
  return parse_rules(keys, timing);
}

Result<void> parse_refresh(const Section& keys, std::string_view environment, Timing& timing) {
  if (std::string zone = TG_TRY(keys.timezone()); !zone.empty()) timing.zone = std::move(zone);
  const Setting* cron = keys.find("cron");
  const Setting* every = keys.find("every");
  if (cron != nullptr) {
    timing.schedules.push_back(TG_TRY(cron_schedule(*cron, timing.zone, Schedule::Kind::run)));
  } else if (every != nullptr) {
    const std::string length = TG_TRY(every->text());
    const Timetable timetable = TG_TRY(interval_timetable(*every, TG_TRY(parse_length(*every)), timing.zone));
    timing.schedules.push_back({.text = "every " + length, .timetable = timetable});
  }
  if (TG_TRY(keys.flag("disable")) || (environment == "dev" && !TG_TRY(keys.flag("run_in_dev"))))
    timing.schedules.clear();
  return parse_rules(keys, timing);
}

}  // namespace tidegate
