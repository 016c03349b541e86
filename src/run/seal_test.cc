#include "run/seal.h"

#include <arrow/util/base64.h>

#include "base/testing.h"
#include "base/wire.h"

namespace tidegate {
namespace {

TEST(Seal, OnlyItsKeyOpensAMessageAndOnlyWhileItIsWhole) {
  const std::string key = new_key();
  const std::map<std::string, std::optional<std::string>> message{{"password", "hunter2"}, {"\xFF", std::nullopt}};
  const std::string line = *seal(key, to_wire(message));

  EXPECT_EQ(from_wire<std::remove_const_t<decltype(message)>>(*unseal(key, line)), message);
  EXPECT_FALSE(arrow::util::base64_decode(line).contains("hunter2"));
  EXPECT_NE(*seal(key, to_wire(message)), line);
  EXPECT_FALSE(unseal(new_key(), line));
  for (size_t at = 0; at + 4 < line.size(); ++at) {
    std::string changed = line;
    changed[at] = line[at] == 'A' ? 'B' : 'A';
    EXPECT_FALSE(unseal(key, changed)) << at;
    EXPECT_FALSE(unseal(key, line.substr(0, at))) << at;
  }
}

}  // namespace
}  // namespace tidegate
