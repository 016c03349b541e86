#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sources/files/file_reader.h"
#include "sources/files/ledger.h"

namespace tidegate {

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

 private:
  struct Opened;

  Result<void> look_at(size_t index, const Ledger& ledger, int threads);
  Result<void> reject(size_t index, Error error);
  Result<void> reject_strangers();
  Result<void> settle();
  Result<void> join(Opened& file);
  std::vector<Destination> destinations(const Opened& file) const;
  std::vector<Task> tasks() const;

  Store& store_;
  const TableSpec& spec_;
  Options options_;
  std::shared_ptr<ScratchFile> cache_ = std::make_shared<ScratchFile>();
  std::vector<File> files_;
  std::vector<Opened> opened_;  // One for each file.
  Evidence columns_;
};

}  // namespace tidegate
