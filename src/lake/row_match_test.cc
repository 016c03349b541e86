#include "lake/row_match.h"

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <algorithm>
#include <random>

#include "base/testing.h"
#include "lake/task_writer.h"

namespace tidegate {
namespace {

using Values = std::vector<int64_t>;

Schema columns() { return arrow::schema({arrow::field("value", arrow::int64())}); }

Batch batch_of(const Values& values) {
  const auto array = std::make_shared<arrow::Int64Array>(values.size(), arrow::Buffer::FromVector(values));
  return arrow::RecordBatch::Make(columns(), array->length(), arrow::ArrayVector{array});
}

void append(Values& values, const Batch& rows) {
  const arrow::Int64Array column(rows->column_data(0));
  values.insert(values.end(), column.raw_values(), column.raw_values() + column.length());
}

Values without(Values values, Values others) {
  std::ranges::sort(values);
  std::ranges::sort(others);
  Values left;
  std::ranges::set_difference(values, others, std::back_inserter(left));
  return left;
}

TEST(RowMatch, LeavesWhatEitherSideHasMoreOftenWhateverItMayHold) {
  std::mt19937 random(7);
  const auto draw = [&] {
    Values values(3000);
    std::ranges::generate(values, [&] { return random() % 2000; });
    return values;
  };
  const Values stored = draw();
  const Values incoming = draw();
  const TempFolder folder;
  Table table = must(Table::open(must(open_store(folder.path().native())), "t"));
  const auto load = must(Load::begin(table, {.layout = {.columns = columns()}, .scope = Scope::whole, .tasks = 1}));
  TaskWriter writer(*load);
  ASSERT_EQ(error_of(writer.upsert(batch_of(stored))), "no error");
  must(load->commit({must(writer.finish())}, "bookmark", false));

  for (const int64_t most_held_rows : {1'000'000, 1'000, 90}) {
    const auto match = must(RowMatch::begin(table, {{"value"}, 2, most_held_rows}));
    for (auto first = incoming.begin(); first != incoming.end(); first += 500)
      ASSERT_EQ(error_of(match->take(batch_of(Values(first, first + 500)))), "no error");
    ASSERT_EQ(error_of(match->finish()), "no error");

    Values strays;
    Values left_over;
    const auto keep_in = [](Values& values) {
      return [&values](const Batch& rows, auto... /*place*/) -> Result<void> {
        append(values, rows);
        return {};
      };
    };
    ASSERT_EQ(error_of(match->for_each_stray(keep_in(strays))), "no error");
    ASSERT_EQ(error_of(match->scan(match->left_over(), keep_in(left_over))), "no error");
    EXPECT_EQ(match->stored_rows(), 3000);
    EXPECT_EQ(without(strays, {}), without(incoming, stored)) << most_held_rows;
    EXPECT_EQ(without(left_over, {}), without(stored, incoming)) << most_held_rows;
  }
}

}  // namespace
}  // namespace tidegate
