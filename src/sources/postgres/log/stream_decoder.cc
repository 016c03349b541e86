#include "sources/postgres/log/stream_decoder.h"

namespace tidegate::postgres {

using pgoutput::Tag;

void StreamDecoder::add(DecodedTable table, ChangeSink& sink) {
  const uint32_t oid = table.oid;
  entries_.push_back(std::make_unique<Entry>(TableDecoder(std::move(table), sink)));
  by_oid_.emplace(oid, entries_.back().get());
}

template <typename Step>
Result<void> StreamDecoder::for_each_wanting(uint32_t oid, const Step& step) {
  for (auto [at, end] = by_oid_.equal_range(oid); at != end; ++at) {
    Entry& entry = *at->second;
    if (!entry.outcome || *commit_ < entry.decoder.table().from) continue;
    entry.outcome = step(entry.decoder);
    if (!entry.outcome && entry.outcome.error().kind == ErrorKind::interrupted) return entry.outcome;
  }
  return {};
}

Result<void> StreamDecoder::take(const pgoutput::Message& message, int64_t bytes) {
  if (in_transaction() == (message.tag == Tag::begin)) return pgoutput::broken_stream();
  if (message.tag == Tag::type || message.tag == Tag::origin) return {};
  if (message.tag == Tag::begin || message.tag == Tag::commit) {
    commit_ = message.tag == Tag::begin ? std::optional(message.lsn) : std::nullopt;
    return {};
  }

  if (message.tag == Tag::relation) {
    const uint32_t oid = message.tables[0];
    relations_[oid] = message.relation;
    last_described_ = oid;
    for (auto [at, end] = by_oid_.equal_range(oid); at != end; ++at) at->second->decoder.unbind();
    return {};
  }

  // Before the first change to a partition, its root is described and then it.
  const std::optional<uint32_t> leaf = std::exchange(last_described_, std::nullopt);
  if (leaf && message.tag != Tag::truncate && leaf != message.tables[0]) {
    TG_TRY(for_each_wanting(message.tables[0], [&](const TableDecoder& root) {
      return root.check_partition(*leaf, relations_.at(*leaf));
    }));
    TG_TRY(for_each_wanting(*leaf, [](const TableDecoder&) -> Result<void> {
      return fail(ErrorKind::unlogged, "it has been a partition, whose changes were sent as its root's");
    }));
  }

  for (const uint32_t oid : message.tables) {
    TG_TRY(for_each_wanting(oid, [&](TableDecoder& decoder) -> Result<void> {
      if (!decoder.is_bound()) {
        if (!relations_.contains(oid)) return pgoutput::broken_stream();
        TG_TRY(decoder.bind(relations_.at(oid)));
      }
      return decoder.take(message, bytes);
    }));
  }
  return {};
}

std::vector<Result<ReadStats>> StreamDecoder::finish() {
  std::vector<Result<ReadStats>> results;
  results.reserve(entries_.size());
  for (const auto& entry : entries_)
    results.push_back(entry->outcome.and_then([&] { return entry->decoder.finish(); }));
  return results;
}

}  // namespace tidegate::postgres
