#include "server/api.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "project/version.h"
#include "server/assets.h"
#include "server/metrics.h"
#include "server/partition_list.h"
#include "server/worker.h"

namespace tidegate::web {
namespace {

using Kind = Runnable::Kind;

const std::map<std::string, Kind> kinds{
    {"pipelines", Kind::pipeline}, {"models", Kind::model}, {"workflows", Kind::workflow}};

constexpr Micros longest_listing = 5 * one_minute;

// "*" is any one part.
bool matches(const Names& path, const Names& pattern) {
  return std::ranges::equal(path, pattern, [](const std::string& part, const std::string& wanted) {
    return wanted == "*" || part == wanted;
  });
}

std::unexpected<Error> no_route(const Request& request) {
  return fail(ErrorKind::not_found,
              fmt::format("there is no {} {}", request.method, quote("/" + join(request.path, "/"))),
              "see /api/v1/openapi.json");
}

Result<bool> wants_fresh(const Request& request) {
  return TG_TRY(request.choice("fresh", {"false", "true"})) == "true";
}

Reply dated(Json json) {
  json["as_of"] = format_instant(now());
  return Reply::of(json);
}

}  // namespace

struct Api::Survey {
  Views views;  // Which the assets point into.
  std::vector<Surveyed> all;
  Reply overview;
  Reply tables;
};

struct Api::Activities {
  std::vector<std::pair<Activity, std::shared_ptr<Store>>> all;
  Names names;  // Of the assets that they run, or write tables of.
  Deaths deaths;
  Names warnings;
};

Reply Api::answer(const Request& request) {
  if (request.method != "GET" && request.method != "POST") {
    Reply reply = Reply::refusal(405, "only GET and POST are answered", "see /api/v1/openapi.json");
    reply.headers["Allow"] = "GET, HEAD, POST";
    return reply;
  }
  Result<Reply> reply = catching([&] { return route(request); });
  return reply ? *std::move(reply) : Reply::failure(reply.error());
}

Result<Reply> Api::route(const Request& request) {
  const Names& path = request.path;
  if (path.size() > 2 && path[0] == "api" && path[1] == "v1") {
    const Names rest(path.begin() + 2, path.end());
    return request.method == "GET" ? get(rest, request) : post(rest, request);
  }
  if (request.method != "GET" || (!path.empty() && path[0] == "api")) return no_route(request);
  if (matches(path, {"healthz"})) return Reply{.type = "text/plain", .body = "ok\n"};
  if (!matches(path, {"metrics"})) return asset(path.size() == 1 && path[0] != "openapi.json" ? path[0] : "");
  const std::shared_ptr<const Survey> surveyed = TG_TRY(survey(request));
  const auto active = TG_TRY(activities(surveyed->views, false));
  return Reply{.type = "text/plain; version=0.0.4; charset=utf-8",
               .body = metrics_text(surveyed->all, running(*active))};
}

Result<Reply> Api::get(const Names& path, const Request& request) {
  if (matches(path, {"openapi.json"})) return asset(path[0]);
  if (matches(path, {"overview"})) return TG_TRY(survey(request))->overview;
  if (matches(path, {"tables"})) return TG_TRY(survey(request))->tables;
  if (matches(path, {"tables", "*"})) return Reply::of(TG_TRY(TG_TRY(views()).table(path[1])));
  if (matches(path, {"activity"})) return activity(request);
  if (matches(path, {"jobs", "*"})) return Reply::of(TG_TRY(jobs_.find(path[1])));
  if (path.size() < 2 || !kinds.contains(path[0])) return no_route(request);
  const Views present = TG_TRY(views());
  const Asset& found = *TG_TRY(present.catalogue->find(kinds.at(path[0]), path[1]));
  if (path.size() == 2) return details(present, found, request);
  if (matches(path, {"models", "*", "partitions"})) return partitions(present, found, request);
  if (matches(path, {"workflows", "*", "sessions", "*"})) return Reply::of(TG_TRY(present.session(found, path[3])));
  return no_route(request);
}

Result<Reply> Api::post(const Names& path, const Request& request) {
  if (matches(path, {"query"})) return query(request);
  if (path.size() != 3 || !kinds.contains(path[0])) return no_route(request);
  const Views present = TG_TRY(views());
  const Asset& found = *TG_TRY(present.catalogue->find(kinds.at(path[0]), path[1]));
  if (path[2] == "cancel")
    return Fields::of(request, {}).and_then([&](const Fields&) { return cancel(present, found); });
  const Jobs::Taken taken = TG_TRY(jobs_.take(TG_TRY(order_for(found, path[2], request))));
  return Reply::of(taken.job, taken.is_new ? 202 : 200);
}

Result<Views> Api::views() {
  const std::string version =
      *TG_TRY(readings_.get<std::string>({"version"}, [this] { return version_of_project(project_); }));
  const std::scoped_lock lock(mutex_);
  if (!catalogue_ || catalogue_->version() != version)
    catalogue_ = TG_TRY(Catalogue::open(project_, version, statuses_));
  return Views{catalogue_, max_age_};
}

Result<std::shared_ptr<const Api::Survey>> Api::survey(const Request& request) {
  Views present = TG_TRY(views());
  const bool is_fresh = TG_TRY(wants_fresh(request));
  present.deaths = TG_TRY(activities(present, is_fresh))->deaths;
  const std::string stamp = fmt::format("{} {} {}", present.catalogue->version(), jobs_.ended(), changes_.load());
  return readings_.get<Survey>({"survey", stamp, is_fresh}, [present, is_fresh]() -> Result<Survey> {
    const std::vector<Surveyed> all = TG_TRY(present.survey(is_fresh));
    return Survey{present, all, dated(present.overview(all)), dated(Views::tables(all))};
  });
}

Result<std::shared_ptr<const Api::Activities>> Api::activities(const Views& views, bool is_fresh) {
  const auto read = [this, catalogue = views.catalogue]() -> Result<Activities> {
    Activities found;
    std::string ids;
    for (const auto& [bucket, store] : catalogue->stores()) {
      const auto listed = store.and_then([](const auto& opened) { return read_activities(*opened, this_host()); });
      if (!listed) found.warnings.push_back("what is running is not known: " + listed.error().message);
      for (const Activity& one : listed.value_or(std::vector<Activity>())) {
        if (one.has_died) {
          found.deaths[one.name] = std::max(found.deaths[one.name], one.seen_at);
          continue;
        }
        found.all.emplace_back(one, *store);
        found.names.push_back(one.name);
        ids += one.id;
        for (const auto& [title, work] : one.tables) {
          if (const Asset* owner = catalogue->owner_of(title)) found.names.push_back(owner->name);
        }
      }
    }
    const std::scoped_lock lock(mutex_);
    if (std::exchange(activity_ids_, ids) != ids) ++changes_;
    return found;
  };
  return readings_.get<Activities>(
      {"activities", fmt::format("{} {}", views.catalogue->version(), jobs_.ended()), is_fresh}, read);
}

Names Api::running(const Activities& activities) const {
  std::set<std::string> names(activities.names.begin(), activities.names.end());
  for (const std::string& name : jobs_.running()) names.insert(name);
  return {names.begin(), names.end()};
}

Result<Reply> Api::activity(const Request& request) {
  const std::shared_ptr<const Activities> found = TG_TRY(activities(TG_TRY(views()), TG_TRY(wants_fresh(request))));
  Json runs = Json::array();
  for (const auto& [one, store] : found->all) runs.push_back(one.to_json());
  return Reply::of(
      {{"running", running(*found)}, {"runs", runs}, {"jobs", jobs_.list()}, {"warnings", found->warnings}});
}

Result<Reply> Api::details(Views views, const Asset& asset, const Request& request) {
  const bool is_fresh = TG_TRY(wants_fresh(request));
  views.deaths = TG_TRY(activities(views, is_fresh))->deaths;
  const auto history =
      static_cast<size_t>(TG_TRY(request.number("last", asset.kind == Kind::workflow ? 30 : 60, 1, 1000)));
  const Readings::Wanted wanted{fmt::format("{} {} {}", name_of(asset.kind), history, asset.name),
                                fmt::format("{} {} {} {}", views.catalogue->version(), jobs_.ended(), changes_.load(),
                                            views.catalogue->stamp(asset)),
                                is_fresh};
  return *TG_TRY(
      readings_.get<Reply>(wanted, [views, &asset, history] { return dated(views.details(asset, history)); }));
}

Result<Reply> Api::partitions(const Views& views, const Asset& asset, const Request& request) {
  TG_TRY(asset.runnable);
  const bool fresh = TG_TRY(wants_fresh(request));
  const Readings::Wanted wanted{"partitions " + asset.name, views.catalogue->version() + views.catalogue->stamp(asset),
                                fresh};
  const auto read = [this, name = asset.name]() -> Result<PartitionList> {
    const Micros start = now();
    Names warnings;
    Partitions all = TG_TRY(ask_partitions(project_, name, {longest_listing}, warnings));
    return PartitionList(std::move(all), std::move(warnings), start);
  };
  return Reply::of(TG_TRY(TG_TRY(readings_.get<PartitionList>(wanted, read))->page(request)));
}

Result<Reply> Api::cancel(const Views& views, const Asset& asset) {
  const int64_t own = jobs_.cancel(asset.name);
  const std::shared_ptr<const Activities> found = TG_TRY(activities(views, true));
  if (own == 0 && !found->warnings.empty()) return fail(found->warnings[0], "stop its process with a signal");
  int64_t others = 0;
  for (const auto& [one, store] : found->all) {
    if (one.name != asset.name) continue;
    TG_TRY(ask_to_cancel(*store, one));
    ++others;
  }
  return Reply::of({{"cancelled", own + others > 0}});
}

Result<Reply> Api::query(const Request& request) {
  const Fields fields = TG_TRY(Fields::of(request, {"sql", "limit", "timeout_seconds", "csv"}));
  const bool as_csv = TG_TRY(fields.flag("csv"));
  const std::string sql = TG_TRY(fields.text("sql"));
  const auto limit = TG_TRY(fields.number("limit", 1000, as_csv ? 1'000'000 : 10'000));
  const Question question{sql, limit, as_csv};
  const Micros timeout = TG_TRY(fields.number("timeout_seconds", 30, 300)) * one_second;
  if (trim(question.sql).empty())
    return fail(ErrorKind::config, "the SQL is empty", "as in `SELECT count(*) FROM shop.orders`");
  if (!queries_.try_acquire())
    return fail(ErrorKind::conflict, "four queries are running", "try again once one has ended");
  const Micros start = steady_now();
  Result<Answer> asked = catching([&] { return ask_query(project_, question, {timeout, request.is_abandoned}); });
  queries_.release();
  Answer answer = TG_TRY(std::move(asked));
  if (as_csv) {
    return Reply{.type = "text/csv; charset=utf-8",
                 .body = std::move(answer.text),
                 .headers = {{"Content-Disposition", "attachment; filename=\"query.csv\""},
                             {"Tidegate-Rows", compact_json(answer.facts.at("row_count"))},
                             {"Tidegate-Truncated", compact_json(answer.facts.at("truncated"))}}};
  }
  answer.facts["duration_seconds"] = seconds_of(steady_now() - start);
  // The rows are JSON already, and would take many times their size as values.
  return Reply{.body = fmt::format("{{\"rows\":{},{}\n", answer.text, compact_json(answer.facts).substr(1))};
}

}  // namespace tidegate::web
