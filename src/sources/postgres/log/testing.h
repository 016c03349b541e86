#pragma once

// Shared by the decoder's unit tests and its fuzz target.

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <cstdlib>

#include "base/value_text.h"
#include "sources/postgres/copy_decoder.h"
#include "sources/postgres/log/stream_decoder.h"

namespace tidegate::postgres {

// Writes each change as a line. It ends the process if it is given what the lake could not take.
struct ChangePrinter final : ChangeSink {
  std::string text;

  Result<void> take(Changes changes) override {
    if (!changes.rows->ValidateFull().ok() || changes.rows->num_rows() != std::ssize(changes.kinds) ||
        changes.kinds[0] == Change::move) {
      std::abort();
    }
    auto unsent = changes.unsent.begin();
    for (uint32_t row = 0; row < changes.kinds.size(); ++row) {
      text += "iurm"[static_cast<int>(changes.kinds[row])];
      for (int column = 0; column < changes.rows->num_columns(); ++column) {
        const bool is_unsent =
            unsent != changes.unsent.end() && unsent->row == row && std::cmp_equal(unsent->column, column);
        if (is_unsent) ++unsent;
        text += " " + (is_unsent ? "?" : value_text(*changes.rows->column(column), row));
      }
      text += "\n";
    }
    if (unsent != changes.unsent.end()) std::abort();
    return {};
  }

  Result<void> truncate() override {
    text += "truncate\n";
    return {};
  }
};

// Table 1, whose columns are "k" (an int of type 0, and the key if it is `keyed`) and "v" (of type 0 too).
inline DecodedTable two_columns(const Type& type, bool keyed) {
  const auto wire = static_cast<int>(Wire::bytes);
  return {.oid = 1,
          .from = 5,
          .columns = {{.output = {"k", arrow::int32(), wire}, .is_key = keyed},
                      {.output = {"v", type, wire}, .form = {.checks_utf8 = true}}}};
}

inline std::vector<Type> decoded_types() {
  return {arrow::utf8(),      arrow::boolean(),        arrow::int64(),           arrow::float64(), arrow::binary(),
          uuid_type(),        arrow::decimal128(9, 2), arrow::decimal128(38, 9), arrow::date32(),  time_type(),
          timestamptz_type(), list_of(arrow::utf8()),  list_of(arrow::int64())};
}

// The changes in `messages` as ChangePrinter writes them, or the first failure.
inline Result<std::string> decode_messages(DecodedTable table, std::span<const std::string_view> messages) {
  ChangePrinter printer;
  Relations relations;
  StreamDecoder decoder(relations);
  decoder.add(std::move(table), printer);
  pgoutput::Message message;
  for (const std::string_view bytes : messages) {
    TG_TRY(message.parse(bytes));
    TG_TRY(decoder.take(message, std::ssize(bytes)));
  }
  TG_TRY(decoder.finish()[0]);
  return printer.text;
}

inline constexpr std::string_view begin_message{"B\0\0\0\0\0\0\0\5time....xid.", 21};
inline constexpr std::string_view relation_message{"R\0\0\0\1s\0t\0f\0\2\1k\0\0\0\0\0mod.\1v\0\0\0\0\0mod.", 34};

// An insert of the key 7 with `text`.
inline std::string insert_message(std::string_view text) {
  const auto length = std::bit_cast<std::array<char, 4>>(std::byteswap(static_cast<uint32_t>(text.size())));
  return std::string("I\0\0\0\1N\0\2t\0\0\0\0017t", 15) + std::string(length.data(), length.size()) + std::string(text);
}

}  // namespace tidegate::postgres
