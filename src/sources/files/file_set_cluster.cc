// The part of a FileSet that goes to a cluster, and that which runs there.
#include <algorithm>
#include <filesystem>
#include <numeric>

#include "base/cluster.h"
#include "base/parallel.h"
#include "sources/files/file_set.h"
#include "sources/source_wire.h"

namespace tidegate {
namespace {

constexpr int64_t most_task_bytes = int64_t{256} << 20;
constexpr size_t most_task_files = 200;

}  // namespace

TG_WIRE(Object, path, bytes, modified, version);
TG_WIRE(FileSet::File, object, content, error, is_unchanged);
TG_WIRE(Survey, columns, doubts, guesses, header_line, rows, parts, warnings);

struct FileSet::Joined {
  std::shared_ptr<Store> store;
  TableSpec spec;
};

Json FileSet::describe() const {
  return {{"store", to_wire(store_.uri(""))},
          {"spec", to_wire(spec_)},
          {"known", to_wire(options_.known)},
          {"keeps_types", options_.keeps_types},
          {"columns", to_wire(columns_)}};
}

Result<std::unique_ptr<FileSet>> FileSet::join(const Json& description) {
  const auto joined = std::make_shared<Joined>(TG_TRY(open_store(from_wire<std::string>(description.at("store")))),
                                               from_wire<TableSpec>(description.at("spec")));
  if (const auto folder = joined->store->local_path(""); folder && !std::filesystem::exists(*folder))
    return fail(ErrorKind::config, "a worker has no folder " + printable(*folder),
                "keep the files in a bucket, or on a disk that every worker has at that path");
  auto set = std::make_unique<FileSet>(
      *joined->store, joined->spec,
      Options{from_wire<Evidence>(description.at("known")), description.at("keeps_types").get<bool>()});
  set->joined_ = joined;
  set->columns_ = from_wire<Evidence>(description.at("columns"));
  return set;
}

Json FileSet::item_of(size_t index) const {
  return Json::array({to_wire(files_[index].object), to_wire(opened_[index].names)});
}

// A reader learns its file's layout by the survey, so that is made again.
Result<void> FileSet::take_up(const Json& item) {
  files_ = {{.object = from_wire<Object>(item.at(0))}};
  opened_.clear();
  opened_.resize(1);
  cache_ = std::make_shared<ScratchFile>();
  TG_TRY(look_at(0, {}, 1));
  opened_[0].names = from_wire<Names>(item.at(1));
  return {};
}

std::vector<std::vector<size_t>> FileSet::share_out(const std::vector<size_t>& indices) const {
  int64_t total = 0;
  for (const size_t index : indices) total += files_[index].object.bytes;
  const int64_t share = std::clamp(total / options_.width, least_task_bytes, most_task_bytes);
  std::vector<std::vector<size_t>> shares;
  int64_t bytes = share;
  for (const size_t index : indices) {
    if (bytes >= share || shares.back().size() == most_task_files) {
      shares.emplace_back();
      bytes = 0;
    }
    shares.back().push_back(index);
    bytes += files_[index].object.bytes;
  }
  return shares;
}

Result<void> FileSet::ask_cluster(const char* kind, const std::vector<size_t>& indices,
                                  const std::function<Json(size_t)>& item,
                                  const std::function<void(size_t, const Json&)>& take) const {
  const std::vector<std::vector<size_t>> shares = share_out(indices);
  return options_.cluster->run({.kind = kind,
                                .title = "looking at the files of " + spec_.name.text(),
                                .setup = describe(),
                                .count = shares.size(),
                                .task =
                                    [&](size_t number) {
                                      Json items = Json::array();
                                      for (const size_t index : shares[number]) items.push_back(item(index));
                                      return items;
                                    },
                                .take = [&](size_t number, const Json& answers) -> Result<void> {
                                  for (size_t i = 0; i < shares[number].size(); ++i)
                                    take(shares[number][i], answers.at(i));
                                  return {};
                                }});
}

Result<void> FileSet::look_on_cluster(const Ledger& ledger) {
  std::vector<size_t> all(files_.size());
  std::iota(all.begin(), all.end(), 0);
  const auto item = [&](size_t index) {
    const auto entry = ledger.files.find(files_[index].object.path);
    return Json::array({to_wire(files_[index].object), entry == ledger.files.end() ? "" : entry->second.content});
  };
  TG_TRY(ask_cluster(survey_task, all, item, [&](size_t index, const Json& answer) {
    files_[index] = from_wire<File>(answer.at(0));
    opened_[index].survey = from_wire<Survey>(answer.at(1));
  }));
  return confirm_faults(all, false);
}

Result<Json> FileSet::do_survey(const Json& setup, const Json& task) {
  const std::unique_ptr<FileSet> set = TG_TRY(join(setup));
  Ledger ledger;
  for (const Json& item : task) {
    const File& file = set->files_.emplace_back(from_wire<Object>(item.at(0)));
    ledger.files[file.object.path].content = item.at(1).get<std::string>();
  }
  set->opened_.resize(task.size());
  TG_TRY(set->look_at_all(ledger));
  Json answers = Json::array();
  for (size_t i = 0; i < task.size(); ++i)
    answers.push_back(Json::array({to_wire(set->files_[i]), to_wire(set->opened_[i].survey)}));
  return answers;
}

Result<void> FileSet::try_on_cluster() {
  const std::vector<size_t> tried = with_rows();
  TG_TRY(ask_cluster(
      trial_task, tried, [&](size_t index) { return item_of(index); },
      [&](size_t index, const Json& answer) { files_[index].error = from_wire<std::optional<Error>>(answer); }));
  return confirm_faults(tried, true);
}

// The fault may be the worker's. Were a sound file passed over, its rows would later take the place of newer ones.
Result<void> FileSet::confirm_faults(const std::vector<size_t>& indices, bool in_rows) {
  return parallel_for(indices.size(), options_.threads, [&](size_t i) -> Result<void> {
    const size_t index = indices[i];
    const std::optional<Error> told = std::exchange(files_[index].error, std::nullopt);
    if (!told) return {};
    const Result<void> looked = catching([&] { return look_at(index, {}, 1); });
    TG_TRY(!looked ? reject(index, looked.error()) : in_rows ? try_one(index) : Result<void>());
    if (files_[index].error) return {};
    return fail(ErrorKind::config, "a worker fails on a file that is sound: " + told->message,
                "every worker must be able to read the same files");
  });
}

Result<Json> FileSet::do_trial(const Json& setup, const Json& task) {
  const std::unique_ptr<FileSet> set = TG_TRY(join(setup));
  Json answers = Json::array();
  for (const Json& item : task) {
    const Result<void> taken = catching([&] { return set->take_up(item); });
    TG_TRY(taken ? set->try_one(0) : set->reject(0, taken.error()));
    answers.push_back(to_wire(set->files_[0].error));
  }
  return answers;
}

std::vector<size_t> FileSet::with_rows() const {
  std::vector<size_t> indices;
  for (size_t i = 0; i < files_.size(); ++i) {
    if (opened_[i].survey.rows > 0) indices.push_back(i);
  }
  return indices;
}

// Each takes whole files.
std::vector<Task> FileSet::tasks_for_cluster(bool in_one) const {
  std::vector<Task> tasks;
  for (const std::vector<size_t>& share : share_out(with_rows())) {
    if (!in_one || tasks.empty()) tasks.push_back({.work = Json::array()});
    for (const size_t index : share) tasks.back().work.push_back(item_of(index));
  }
  return tasks;
}

}  // namespace tidegate
