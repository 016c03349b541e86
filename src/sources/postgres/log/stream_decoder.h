#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sources/postgres/log/table_decoder.h"

namespace tidegate::postgres {

// The tables that a stream has described. It describes each once, so this must last as long as the stream.
using Relations = std::map<uint32_t, pgoutput::Relation>;

// Hands a stream's messages to the decoders of the tables that do not have them yet. Does no I/O.
class StreamDecoder {
 public:
  // `relations` must outlive it.
  explicit StreamDecoder(Relations& relations) : relations_(relations) {}

  // `sink` must outlive it. The same table may be added more than once.
  void add(DecodedTable table, ChangeSink& sink);

  // A failure is of the stream as a whole. One that concerns a single table is kept for `finish`.
  Result<void> take(const pgoutput::Message& message, int64_t bytes);

  bool in_transaction() const { return commit_.has_value(); }

  // For each table, in the order added.
  std::vector<Result<ReadStats>> finish();

 private:
  struct Entry {
    TableDecoder decoder;
    Result<void> outcome;
  };

  template <typename Step>
  Result<void> for_each_wanting(uint32_t oid, const Step& step);

  Relations& relations_;
  std::vector<std::unique_ptr<Entry>> entries_;
  std::multimap<uint32_t, Entry*> by_oid_;
  std::optional<Lsn> commit_;               // Of the open transaction.
  std::optional<uint32_t> last_described_;  // If no change has come since.
};

}  // namespace tidegate::postgres
