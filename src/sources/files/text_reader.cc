#include "sources/files/text_reader.h"

#include <algorithm>

namespace tidegate {
namespace {

constexpr int64_t least_part_bytes = int64_t{16} << 20;
constexpr int64_t most_part_bytes = int64_t{512} << 20;

}  // namespace

Result<void> TextReader::look_at_blocks(int64_t from, int threads, const std::function<Result<void>(Block&)>& visit) {
  std::mutex mutex;
  bounds_ = {from};
  const Cutter cut = [this](std::string_view text) { return whole_records(text); };
  return file_.for_each_block({from}, cut, threads, [&](Block& block) -> Result<void> {
    TG_TRY(visit(block));
    const std::scoped_lock lock(mutex);
    bounds_.push_back(block.offset + std::ssize(block.text()));
    return {};
  });
}

Result<Survey> TextReader::survey(const Names& known, int threads) {
  Survey found;
  TG_TRY(file_.find_encoding([&]() -> Result<void> {
    bounds_ = {0};
    found = TG_TRY(look(known, threads));
    return {};
  }));
  if (file_.encoding_is_guessed())
    found.warnings.emplace_back("it is not UTF-8, and was read as Windows-1252; `encoding` says what it is");

  std::ranges::sort(bounds_);
  const int64_t bytes = bounds_.back() - bounds_[0];
  const int64_t rounds = 1 + bytes / (threads * most_part_bytes);
  const int64_t parts = file_.can_seek() ? std::clamp<int64_t>(bytes / least_part_bytes, 1, rounds * threads) : 1;
  std::vector<int64_t> chosen{bounds_[0]};
  for (int64_t i = 1; i <= parts; ++i)
    chosen.push_back(*std::ranges::lower_bound(bounds_, bounds_[0] + bytes * i / parts));
  bounds_ = std::move(chosen);
  found.parts = parts;
  return found;
}

Result<ReadStats> TextReader::read(size_t part, const std::vector<Destination>& columns, const VisitBatch& take) const {
  ValueRows rows(spec_, columns);
  ReadStats stats;
  const Cutter cut = [this](std::string_view text) { return whole_records(text); };
  TG_TRY(file_.for_each_block({bounds_.at(part), bounds_.at(part + 1)}, cut, 1, [&](Block& block) -> Result<void> {
    TG_TRY(read_block(block, rows));
    stats.rows += rows.size();
    stats.bytes += std::ssize(block.text());
    return rows.size() > 0 ? take(rows.finish()) : Result<void>();
  }));
  rows.count_losses(stats);
  return stats;
}

}  // namespace tidegate
