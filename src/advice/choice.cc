#include "advice/choice.h"

#include <fmt/format.h>

#include <algorithm>

#include "advice/evidence.h"

namespace tidegate {
namespace {

// Why the column that says when a row was updated cannot be relied on. Empty if it can.
Result<std::string> doubt_about(Inspector& source, const TableFacts& table, const TableSign& sign,
                                const std::string& column) {
  const CursorSample sample = TG_TRY(sample_cursor(source, table, column, ""));
  if (sample.nulls * 2 > sample.rows) return fmt::format("{} is mostly NULL", column);
  if (looks_unmaintained(sample, *table.column(column), sign)) return fmt::format("its updates do not move {}", column);
  if (!table.column(column)->is_stamped && sample.before_created * 100 > sample.rows)
    return fmt::format("{} is often older than {}", column, sample.created);
  return "";
}

// One that a sequence fills, and that is the key if there is one.
std::optional<size_t> rising_id(const TableFacts& table) {
  const Names& key = table.relation.default_key;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    const bool fits =
        key.empty() || std::ranges::contains(key, table.relation.columns[i].name) || table.columns[i].is_indexed;
    if (table.columns[i].rises && table.columns[i].kind == CursorKind::id && table.columns[i].cached == 1 && fits)
      return i;
  }
  return std::nullopt;
}

}  // namespace

std::string Choice::describe() const { return std::string(name_of(method)) + (cursor.empty() ? "" : " by " + cursor); }

Json Choice::to_json() const {
  return {{"table", table.text()},
          {"replication_method", name_of(method)},
          {"replication_key", cursor.empty() ? Json() : Json(cursor)},
          {"by_id", is_by_id},
          {"reason", reason},
          {"cannot_catch", misses}};
}

Choice Choice::from_json(const Json& json) {
  const Json& method = json.at("replication_method");
  return {.table = TableName::parse(json.at("table").get<std::string>()).value(),
          .method = method == "incremental" ? Method::incremental
                    : method == "log_based" ? Method::log_based
                                            : Method::full,
          .cursor = optional_member<std::string>(json, "replication_key").value_or(""),
          .is_by_id = json.at("by_id").get<bool>(),
          .reason = json.at("reason").get<std::string>(),
          .misses = json.at("cannot_catch").get<std::string>()};
}

Result<std::string> Chooser::obstacle_to_log(const TableSpec& spec) {
  if (!log_) log_ = inspector_.check_log();
  Result<void> usable = *log_;
  if (usable)
    usable =
        source_.plan({.table = spec, .dry_run = true}).and_then([](const Plan& plan) { return plan.lease->release(); });
  if (!usable && (usable.error().kind == ErrorKind::interrupted || usable.error().kind == ErrorKind::unavailable))
    return std::unexpected(usable.error());
  if (!usable) return usable.error().message.substr(usable.error().message.starts_with(": ") ? 2 : 0);
  return inspector_.log_needs_slot() && !may_make_slot_ ? "its change log takes a replication slot, which --log allows"
                                                        : "";
}

Result<Choice> Chooser::choose(const TableSign& sign) {
  const TableSpec spec{.name = sign.name, .method = Method::log_based, .origins = {{"", ""}}};
  const TableFacts table = TG_TRY(inspector_.describe(spec));
  const auto whole = [&](std::string reason) {
    return Choice{
        .table = sign.name, .reason = std::move(reason), .misses = "nothing, since every run reads every row"};
  };
  if (const int64_t rows = TG_TRY(count_rows(inspector_, table, small_table_rows)); rows < small_table_rows) {
    Choice choice = whole(fmt::format("it has only {}", counted(rows, "row")));
    choice.is_small = true;
    return choice;
  }

  // Counters that have not seen the inserts have not seen the updates either.
  const bool is_counted =
      sign.counts && (sign.counts->inserts > 0 || sign.counts->updates > 0 || sign.counts->deletes > 0);
  const bool is_keyless = table.relation.default_key.empty();
  if (is_keyless && (!is_counted || sign.counts->updates > 0))
    return whole(is_counted ? "it has no key, and gets updates"
                            : "it has no key, and nothing shows that it gets no updates");

  const std::string updated = updated_column(table);
  const std::string doubt =
      updated.empty() ? "it has no updated_at" : TG_TRY(doubt_about(inspector_, table, sign, updated));
  if (doubt.empty()) {
    const bool is_stamped = table.column(updated)->is_stamped;
    const std::string deletes = is_counted && sign.counts->deletes > 0
                                    ? fmt::format(" (the server has counted {})", thousands(sign.counts->deletes))
                                    : "";
    return Choice{.table = sign.name,
                  .method = Method::incremental,
                  .cursor = updated,
                  .reason = fmt::format(fmt::runtime(is_stamped ? "the database sets {} on every update"
                                                                : "{} says when a row was last written"),
                                        updated),
                  .misses = fmt::format("deletes{}{}", deletes,
                                        is_keyless   ? ", and updates, which would be second rows"
                                        : is_stamped ? ""
                                                     : ", and updates that leave " + updated + " alone")};
  }
  const std::optional<size_t> id = rising_id(table);
  if (id && is_counted && sign.counts->updates == 0 && sign.counts->deletes == 0) {
    const std::string& name = table.relation.columns[*id].name;
    return Choice{.table = sign.name,
                  .method = Method::incremental,
                  .cursor = name,
                  .is_by_id = true,
                  .reason = fmt::format("{} rises, and the server has counted {} and no update or delete", name,
                                        counted(sign.counts->inserts, "insert")),
                  .misses = "updates and deletes"};
  }
  const std::string no_cursor = doubt + (!id          ? ", it has no rising id"
                                         : is_counted ? ", it gets updates or deletes"
                                                      : ", nothing shows that it is only added to");
  const std::string obstacle = TG_TRY(obstacle_to_log(spec));
  if (!obstacle.empty()) return whole(fmt::format("{}, and {}", no_cursor, obstacle));
  return Choice{.table = sign.name,
                .method = Method::log_based,
                .reason = no_cursor + ", and the server has a change log",
                .misses = inspector_.log_needs_slot() ? "nothing, but its slot holds WAL between runs"
                                                      : "nothing, unless the log expires between runs"};
}

}  // namespace tidegate
