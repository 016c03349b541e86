#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sources/files/file_reader.h"
#include "sources/files/ledger.h"

namespace tidegate {

class Cluster;

// Files that go into one commit: which of them are sound, the columns that they and the table have between them, and
// the tasks that read them.
class FileSet final : public TaskReader {
 public:
  struct File {
    Object object;
    std::string content;  // A digest.
    std::optional<Error> error;
    bool is_unchanged = false;  // It was written again with the same bytes, and is not read.

    bool is_loaded() const { return !error && !is_unchanged; }
  };

  struct Options {
    Evidence known;           // The table's columns so far.
    bool keeps_types = true;  // A file is bad if it would turn one of them into text.
    int threads = 1;
    Cluster* cluster = nullptr;  // Unless null, it does all the reading, and the plan's tasks are only for it.
    int width = 1;               // The cluster's.
  };

  // `store` and `spec` must outlive it.
  FileSet(Store& store, const TableSpec& spec, Options options);
  ~FileSet() override;

  // Looks at every value of `objects`, which are in the order in which their rows count.
  Result<void> survey(std::span<const Object> objects, const Ledger& ledger);

  // Reads the files without writing, for the faults that show only then. False if there are none.
  Result<bool> try_out();

  const std::vector<File>& files() const { return files_; }
  const Evidence& columns() const { return columns_; }
  int64_t rows() const;
  Names warnings() const;

  // With `_tg_file`. It fails for a column that the spec names and no file has.
  Result<Plan> plan() const;
  Result<ReadStats> read(const Json& task, Sink& sink) override;

  // On a cluster's worker: `join` gives a set that can read the tasks of the one described.
  Json describe() const;
  static Result<std::unique_ptr<FileSet>> join(const Json& description);
  static constexpr const char* survey_task = "survey";
  static constexpr const char* trial_task = "trial";
  static Result<Json> do_survey(const Json& setup, const Json& task);
  static Result<Json> do_trial(const Json& setup, const Json& task);

 private:
  struct Joined;
  struct Opened {
    std::unique_ptr<FileReader> reader;
    Survey survey;
    Names names;  // The table's, for the survey's columns.
  };

  static constexpr int64_t least_task_bytes = int64_t{16} << 20;

  Result<void> look_at_all(const Ledger& ledger);
  Result<void> look_at(size_t index, const Ledger& ledger, int threads);
  Result<void> try_one(size_t index);
  Result<ReadStats> read_part(size_t index, size_t part, Sink& sink) const;
  Result<void> reject(size_t index, Error error);
  Result<void> reject_strangers();
  Result<void> settle();
  Result<void> add_columns(Opened& file);
  std::vector<Destination> destinations(const Opened& file) const;
  std::vector<Task> tasks() const;

  // In file_set_cluster.cc.
  Result<void> look_on_cluster(const Ledger& ledger);
  Result<void> try_on_cluster();
  Result<void> confirm_faults(const std::vector<size_t>& indices, bool in_rows);
  std::vector<Task> tasks_for_cluster(bool in_one) const;
  Result<void> ask_cluster(const char* kind, const std::vector<size_t>& indices,
                           const std::function<Json(size_t)>& item,
                           const std::function<void(size_t, const Json&)>& take) const;
  std::vector<std::vector<size_t>> share_out(const std::vector<size_t>& indices) const;
  std::vector<size_t> with_rows() const;
  Json item_of(size_t index) const;
  Result<void> take_up(const Json& item);  // As its only file.

  std::shared_ptr<const Joined> joined_;  // On a worker, it owns the next two.
  Store& store_;
  const TableSpec& spec_;
  Options options_;
  std::shared_ptr<ScratchFile> cache_ = std::make_shared<ScratchFile>();
  std::vector<File> files_;
  std::vector<Opened> opened_;  // One for each file.
  Evidence columns_;
};

}  // namespace tidegate
