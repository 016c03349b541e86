// The first byte chooses a table. The rest is read both as one value and as messages, each ended by 0xFF.

#include "sources/postgres/log/testing.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tidegate::postgres;
  static const std::vector<tidegate::Type> types = decoded_types();
  if (size == 0) return 0;
  const DecodedTable table = two_columns(types[data[0] / 2 % types.size()], data[0] % 2 == 0);
  const std::string rest(data + 1, data + size);

  const std::string insert = insert_message(rest);
  std::vector<std::string_view> messages{begin_message, relation_message, insert};
  std::ignore = decode_messages(table, messages);
  messages.pop_back();
  for (const std::string_view message : tidegate::split(rest, '\xFF')) messages.push_back(message);
  std::ignore = decode_messages(table, messages);
  return 0;
}
