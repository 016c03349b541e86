#pragma once

#include <mutex>

#include "sources/files/file_reader.h"
#include "sources/files/text_file.h"

namespace tidegate {

// What the readers of text share: finding the encoding, and dividing a large file into parts.
class TextReader : public FileReader {
 public:
  Result<Survey> survey(const Names& known, int threads) final;
  Result<ReadStats> read(size_t part, const std::vector<Destination>& columns, const VisitBatch& take) const final;

 protected:
  TextReader(FileBytes file, const TableSpec& spec) : file_(std::move(file), spec.files.encoding), spec_(spec) {}

  // May be called twice. It reads the file through `look_at_blocks`.
  virtual Result<Survey> look(const Names& known, int threads) = 0;
  virtual size_t whole_records(std::string_view text) const = 0;
  virtual Result<void> read_block(Block& block, ValueRows& rows) const = 0;

  Result<void> look_at_blocks(int64_t from, int threads, const std::function<Result<void>(Block&)>& visit);

  const TextFile& file() const { return file_; }
  const TableSpec& spec() const { return spec_; }

 private:
  TextFile file_;
  const TableSpec& spec_;
  std::vector<int64_t> bounds_;  // Of the blocks, and then of the parts.
};

}  // namespace tidegate
