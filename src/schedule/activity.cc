#include "schedule/activity.h"

#include <fmt/format.h>

#include "base/interrupt.h"
#include "base/random.h"
#include "run/record.h"
#include "schedule/session_log.h"

namespace tidegate {
namespace {

constexpr int activity_version = 1;
constexpr const char* folder = ".tidegate/running";
constexpr Micros usual_interval = 5 * one_second;
constexpr Micros watched_interval = one_second / 2;
constexpr Micros longest_silence = one_minute;

std::string path_of(const Activity& activity, std::string_view ending) {
  return fmt::format("{}/{}.{}", folder, path_safe(activity.id), ending);
}

Result<Activity> parse_activity(const std::string& text) {
  const Json json = TG_TRY(parse_json(text));
  TG_TRY(check_version(json, activity_version));
  const Micros started_at = TG_TRY(time_in(json, "started_at"));
  const Micros seen_at = TG_TRY(time_in(json, "seen_at"));
  Activity activity{json.at("id").get<std::string>(), json.at("name").get<std::string>(),
                    ProcessName::from_json(json.at("process")), started_at, seen_at};
  for (const Json& table : json.at("tables")) {
    const Micros table_start = TG_TRY(time_in(table, "started_at"));
    activity.tables[table.at("name").get<std::string>()] = {
        table.at("reading").get<std::string>(), table.at("rows").get<int64_t>(),
        optional_member<int64_t>(table, "expected_rows"), table_start};
  }
  return activity;
}

}  // namespace

Json Activity::to_json() const {
  Json list = Json::array();
  for (const auto& [title, work] : tables) {
    list.push_back({{"name", title},
                    {"reading", work.reading},
                    {"rows", work.rows},
                    {"expected_rows", value_or_null(work.expected_rows)},
                    {"started_at", format_instant(work.started_at)}});
  }
  return {{"version", activity_version},
          {"id", id},
          {"name", name},
          {"process", process.to_json()},
          {"started_at", format_instant(started_at)},
          {"seen_at", format_instant(seen_at)},
          {"tables", std::move(list)}};
}

Result<std::vector<Activity>> read_activities(Store& store, Host& host) {
  std::vector<Activity> all;
  for (const std::string& name : TG_TRY(store.list(folder))) {
    const std::string path = join_path(folder, name);
    const std::optional<std::string> text =
        name.ends_with(".json") ? TG_TRY(get_if_present(store, path)) : std::nullopt;
    if (!text) continue;
    Activity activity = TG_TRY(
        within(store.uri(path) + " cannot be read", catching([&] { return parse_activity(*text); }), "delete it"));
    activity.has_died = host.now() - activity.seen_at >= longest_silence || host.has_ended(activity.process);
    all.push_back(std::move(activity));
  }
  return all;
}

Result<void> ask_to_cancel(Store& store, const Activity& activity) {
  return store.put(path_of(activity, "cancel"), activity.id);
}

bool Beacon::is_watched() { return !environment(watched_variable).empty(); }

void Beacon::begin(const std::string& bucket, const std::string& name) {
  end();
  has_warned_ = false;
  activity_ = {.id = random_uuid(), .name = name, .started_at = host_.now()};
  heartbeat_ = host_.every(is_watched() ? watched_interval : usual_interval, [this, bucket, name] {
    if (interrupting_signal() != 0) return;
    const Result<void> sent = catching([&] { return beat(bucket); });
    has_failed_ = !sent && sent.error().kind != ErrorKind::interrupted;
    if (has_failed_ && !std::exchange(has_warned_, true))
      warn(name, "the web page may not show this run until it ends: " + sent.error().message);
  });
}

Result<void> Beacon::remove_dead() {
  Names paths;
  for (const Activity& other : TG_TRY(read_activities(*store_, host_))) {
    if (other.has_died && other.name == activity_.name)
      paths.insert(paths.end(), {path_of(other, "json"), path_of(other, "cancel")});
  }
  return remove_all(*store_, paths);
}

Result<void> Beacon::beat(const std::string& bucket) {
  if (!store_) {
    store_ = TG_TRY(open_store(bucket));
    TG_TRY(remove_dead());
  }
  std::unique_lock lock(mutex_);
  Activity shown = activity_;
  lock.unlock();
  shown.process = host_.self();
  shown.seen_at = host_.now();
  TG_TRY(store_->put(path_of(shown, "json"), pretty_json(shown.to_json())));
  if (TG_TRY(get_if_present(*store_, path_of(shown, "cancel"))) != shown.id) return {};
  warn(shown.name, "it was cancelled on the web page");
  host_.cancel_work();
  return {};
}

void Beacon::end() {
  heartbeat_.reset();
  const std::shared_ptr<Store> store = std::exchange(store_, nullptr);
  if (std::exchange(has_failed_, false) || !store) return;
  const FinishDespiteSignal despite;
  const Names paths{path_of(activity_, "json"), path_of(activity_, "cancel")};
  if (const Result<void> removed = remove_all(*store, paths); !removed)
    warn(activity_.name, "the web page may show it as running for a minute more: " + removed.error().message);
}

void Beacon::started(const std::string& table, const std::string& reading, std::optional<int64_t> expected_rows) {
  inner_.started(table, reading, expected_rows);
  const std::scoped_lock lock(mutex_);
  activity_.tables[table] = {reading, 0, expected_rows, host_.now()};
}

void Beacon::advanced(const std::string& table, int64_t rows) {
  inner_.advanced(table, rows);
  const std::scoped_lock lock(mutex_);
  activity_.tables[table].rows += rows;
}

void Beacon::finished(const std::string& table, const TableRecord& record) {
  inner_.finished(table, record);
  const std::scoped_lock lock(mutex_);
  activity_.tables.erase(table);
}

}  // namespace tidegate
