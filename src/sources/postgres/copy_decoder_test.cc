#include "sources/postgres/copy_decoder.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <random>

#include "base/testing.h"
#include "base/value_text.h"

namespace tidegate::postgres {
namespace {

// COPY (SELECT 7::int2, -12345.6::numeric(9,2), '{a,NULL}'::text[], '1999-12-31'::date, NULL::uuid) TO STDOUT (FORMAT
// binary)
std::string first_message() {
  return from_hex(
      "5047434f50590aff0d0a000000000000000000"
      "0005"
      "000000020007"
      "0000000e0003000140000002000109291770"
      "0000001d00000001000000010000001900000002000000010000000161ffffffff"
      "00000004ffffffff"
      "ffffffff");
}

struct Decoding final : Sink {
  std::string text;

  Result<void> upsert(const Batch& rows) override {
    EXPECT_TRUE(rows->ValidateFull().ok());
    for (const auto& column : rows->columns()) text += value_text(*column, 0) + " ";
    return {};
  }
  Result<void> remove(const Batch& /*keys*/) override { return fail("no deletes were asked for"); }
  Result<void> keep(const Batch& /*keys*/) override { return fail("no keys were asked for"); }
  void keep_all() override { ADD_FAILURE(); }

  Result<ReadStats> run(const Names& messages) {
    const auto column = [](const Type& type, Wire wire) { return Output{"c", type, static_cast<int>(wire)}; };
    const RowQuery query{.columns = {column(arrow::int32(), Wire::int2), column(arrow::decimal128(9, 2), Wire::numeric),
                                     column(list_of(arrow::utf8()), Wire::bytes), column(arrow::date32(), Wire::date),
                                     column(uuid_type(), Wire::bytes)},
                         .naming = {"c"}};
    CopyDecoder decoder(query, *this, /*checks_utf8=*/true);
    for (const std::string& message : messages) TG_TRY(decoder.take(message));
    return decoder.finish();
  }
};

TEST(CopyDecoder, reads_a_row) {
  Decoding decoding;
  EXPECT_EQ(must(decoding.run({first_message(), "\xFF\xFF"})).rows, 1);
  EXPECT_EQ(decoding.text, "7 -12345.60 [\"a\",null] 1999-12-31 NULL ");
}

TEST(CopyDecoder, a_stream_that_is_cut_anywhere_is_not_taken_for_whole) {
  EXPECT_FALSE(Decoding().run({first_message()}));
  for (size_t size = 20; size < first_message().size(); ++size) {
    EXPECT_FALSE(Decoding().run({first_message().substr(0, size), "\xFF\xFF"})) << size;
  }
}

TEST(CopyDecoder, damaged_bytes_give_an_error_or_valid_arrays) {
  std::mt19937 random(1);
  int refused = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string message = first_message();
    message[19 + random() % (message.size() - 19)] = static_cast<char>(random() % 2 == 0 ? random() : random() % 4);
    refused += Decoding().run({message, "\xFF\xFF"}) ? 0 : 1;
  }
  EXPECT_GT(refused, 2000);
}

}  // namespace
}  // namespace tidegate::postgres
