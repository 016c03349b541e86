#include "models/cluster_writer.h"

#include <arrow/type.h>

#include <algorithm>
#include <deque>

#include "base/wire.h"

namespace tidegate {

template <>
struct Wire<std::shared_ptr<arrow::Field>> {
  static Json write(const std::shared_ptr<arrow::Field>& field) {
    return field ? to_wire(arrow::schema({field})) : Json();
  }

  static std::shared_ptr<arrow::Field> read(const Json& json) {
    return json.is_null() ? nullptr : from_wire<Schema>(json)->field(0);
  }
};

// Rows that do not fit are part of its answer: another attempt would not help, and only their partition fails.
Result<Json> ClusterWriter::do_convert(const Json& setup, const Json& task) {
  const Handover handover = TG_TRY(Handover::join(setup.at("handover")));
  Json answers = Json::array();
  for (const Json& item : task) {
    ResultRoom room{.handover = &handover};
    ResultRows rows(room);
    rows.become(item.at("rows"));
    const Result<void> fits = TG_TRY(rows.convert(from_wire<arrow::FieldVector>(item.at("fields"))));
    if (fits) TG_TRY(rows.leave());
    answers.push_back(fits ? Json{{"rows", rows.describe()}} : Json{{"error", to_wire(fits.error())}});
  }
  return answers;
}

Result<void> ClusterWriter::convert(std::span<ResultConversion* const> conversions) const {
  const size_t tasks = std::min<size_t>(conversions.size(), TG_TRY(shared.cluster.width()));
  const auto task = [&](size_t number) {
    Json items = Json::array();
    for (size_t i = number; i < conversions.size(); i += tasks)
      items.push_back({{"rows", conversions[i]->rows->describe()}, {"fields", to_wire(conversions[i]->fields)}});
    return items;
  };
  const auto take = [&](size_t number, const Json& answers) -> Result<void> {
    for (size_t i = number; i < conversions.size(); i += tasks) {
      const Json& answer = answers.at(i / tasks);
      if (answer.contains("error")) conversions[i]->outcome = std::unexpected(from_wire<Error>(answer.at("error")));
      if (answer.contains("rows")) conversions[i]->rows->become(answer.at("rows"));
    }
    return {};
  };
  return shared.cluster.run({.kind = convert_task,
                             .title = "converting " + shared.name,
                             .setup = {{"handover", handover.address()}},
                             .count = tasks,
                             .task = task,
                             .take = take,
                             .check = check});
}

Result<Json> ClusterWriter::do_write(const Json& setup, const Json& task) {
  const Handover handover = TG_TRY(Handover::join(setup.at("handover")));
  return SharedLoad::join(setup, [&](Load& load) -> Result<Json> {
    ResultRoom room{.handover = &handover};
    std::deque<ResultRows> rows;
    // Should this attempt fail, the next one needs the earlier files.
    ResultShare share{.staged = load.take_over(task.at("earlier"), true)};
    for (const Json& part : task.at("parts")) {
      rows.emplace_back(room).become(part.at("rows"));
      share.parts.push_back({from_wire<std::optional<std::string>>(part.at("partition")), &rows.back()});
    }
    TG_TRY(share.write(load, from_wire<Schema>(setup.at("columns")), setup.at("key").get<std::vector<int>>()));
    return load.hand_over(share.staged);
  });
}

Result<void> ClusterWriter::write(Load& load, const Schema& columns, const std::vector<int>& key,
                                  std::span<ResultShare> shares) const {
  const auto task = [&](size_t number) {
    Json parts = Json::array();
    for (const auto& [partition, rows] : shares[number].parts)
      parts.push_back({{"partition", to_wire(partition)}, {"rows", rows->describe()}});
    return Json{{"parts", std::move(parts)}, {"earlier", load.hand_over(shares[number].staged)}};
  };
  return shared.run(load, {.kind = write_task,
                           .title = "writing " + shared.name,
                           .setup = {{"handover", handover.address()}, {"columns", to_wire(columns)}, {"key", key}},
                           .count = shares.size(),
                           .task = task,
                           .take = [&](size_t number, const Json& answer) -> Result<void> {
                             shares[number].staged = load.take_over(answer, false);
                             return {};
                           },
                           .check = check});
}

}  // namespace tidegate
