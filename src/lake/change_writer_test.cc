#include "lake/change_writer.h"

#include <arrow/array.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <random>
#include <set>

#include "base/testing.h"

namespace tidegate {
namespace {

using Row = std::array<int64_t, 3>;  // An id and two values.
using Rows = std::multiset<Row>;

constexpr int64_t unsent = -1;

Schema columns() {
  return arrow::schema(
      {arrow::field("id", arrow::int64()), arrow::field("a", arrow::int64()), arrow::field("b", arrow::int64())});
}

Changes changes_of(const std::vector<std::pair<Change, Row>>& list) {
  Changes changes;
  std::array<arrow::Int64Builder, 3> builders;
  for (const auto& [kind, row] : list) {
    for (uint32_t column = 0; column < row.size(); ++column) {
      if (row[column] == unsent) changes.unsent.push_back({static_cast<uint32_t>(changes.kinds.size()), column});
      EXPECT_TRUE((row[column] == unsent ? builders[column].AppendNull() : builders[column].Append(row[column])).ok());
    }
    changes.kinds.push_back(kind);
  }
  arrow::ArrayVector values;
  for (arrow::Int64Builder& builder : builders) values.push_back(builder.Finish().ValueOrDie());
  changes.rows = arrow::RecordBatch::Make(columns(), std::ssize(list), values);
  return changes;
}

// The current rows. A history is replayed, and must make sense at each step.
Rows read_rows(const Table& table) {
  const Layout layout = table.layout();
  std::map<int64_t, std::pair<std::string, Row>> versions;
  for (const StoredFile& file : must(stored_files(must(table.manifests())))) {
    const auto take = [&](const Batch& batch) -> Result<void> {
      for (int64_t i = 0; i < batch->num_rows(); ++i) {
        const auto at = [&](int column) { return integer_at(*batch->column_data(column), i).value_or(unsent); };
        const bool is_version = layout.mode == WriteMode::append;
        const std::string op = is_version ? arrow::StringArray(batch->column_data(3)).GetString(i) : "insert";
        EXPECT_TRUE(versions.emplace(is_version ? at(4) : std::ssize(versions), std::pair(op, Row{at(0), at(1), at(2)}))
                        .second);
      }
      return {};
    };
    must(scan_file(table.folder(), file.data, table.metadata().schema(), must(read_deletes(table.folder(), file)),
                   take));
  }
  Rows rows;
  for (const auto& [seq, version] : versions) {
    const auto& [op, row] = version;
    const auto old =
        std::ranges::find_if(rows, [&](const Row& one) { return layout.key.empty() ? one == row : one[0] == row[0]; });
    EXPECT_TRUE(op == "insert" || old != rows.end());
    if (op != "insert" && old != rows.end()) rows.erase(old);
    if (op != "delete") rows.insert(row);
  }
  return rows;
}

// Makes one change to `rows`, and returns what a log would say of it.
Changes random_change(std::mt19937& random, bool keyed, Rows& rows) {
  const auto value = [&] { return static_cast<int64_t>(random() % (keyed ? 1000 : 2)); };
  Row fresh{static_cast<int64_t>(random() % (keyed ? 24 : 3)), value(), value()};
  const bool is_free = !keyed || !std::ranges::contains(rows, fresh[0], [](const Row& row) { return row[0]; });
  if (rows.empty() || (is_free && random() % 2 == 0)) return changes_of({{Change::insert, *rows.insert(fresh)}});

  const Row old = rows.extract(std::next(rows.begin(), static_cast<ptrdiff_t>(random() % rows.size()))).value();
  if (!keyed || random() % 4 == 0) return changes_of({{Change::remove, old}});
  if (!is_free) fresh[0] = old[0];
  Row sent = fresh;
  for (const size_t column : {1, 2}) {
    if (random() % 2 == 0) continue;
    fresh[column] = old[column];
    sent[column] = unsent;
  }
  rows.insert(fresh);
  return is_free ? changes_of({{Change::remove, old}, {Change::move, sent}}) : changes_of({{Change::update, sent}});
}

struct Lake {
  Layout layout;
  TempFolder folder;
  Table table = must(Table::open(must(open_store(folder.path().native())), "t"));

  Result<Committed> load(int64_t chunk_bytes, const std::function<Result<void>(ChangeWriter&)>& write) {
    const Scope scope = table.exists() ? Scope::changes : Scope::whole;
    const auto load =
        TG_TRY(Load::begin(table, {.layout = layout, .scope = scope, .threads = 2, .chunk_bytes = chunk_bytes}));
    ChangeWriter writer(*load);
    TG_TRY(write(writer));
    return load->commit({TG_TRY(writer.finish())}, "bookmark", true);
  }
};

class LoggedLoad : public testing::TestWithParam<std::tuple<WriteMode, bool>> {};

TEST_P(LoggedLoad, random_changes_agree_with_a_model_however_they_are_cut_into_chunks) {
  const auto [mode, keyed] = GetParam();
  std::mt19937 random(1);
  Lake lake{.layout = {.columns = columns(), .key = keyed ? Names{"id"} : Names(), .mode = mode}};
  Rows model;
  for (int round = 0; round < 12; ++round) {
    const int64_t before = std::ssize(model);
    const Committed committed = must(lake.load(int64_t{600} << (round % 6), [&](ChangeWriter& writer) -> Result<void> {
      for (int i = 0; i < 40; ++i) {
        TG_TRY(writer.take(random_change(random, keyed, model)));
        if (mode == WriteMode::merge || round == 0 || random() % 60 != 0) continue;
        model.clear();
        TG_TRY(writer.truncate());
      }
      return {};
    }));
    ASSERT_EQ(read_rows(lake.table), model) << round;
    EXPECT_EQ(committed.counts.inserted - committed.counts.deleted, std::ssize(model) - before);
  }
}

INSTANTIATE_TEST_SUITE_P(Layouts, LoggedLoad,
                         testing::Combine(testing::Values(WriteMode::merge, WriteMode::append), testing::Bool()));

TEST(ChangeWriter, a_version_under_a_position_delete_does_not_get_its_row_deleted_twice) {
  for (const bool keyed : {true, false}) {
    Lake lake{.layout = {.columns = columns(), .key = keyed ? Names{"id"} : Names(), .mode = WriteMode::append}};
    const auto insert = [&](const Row& row) {
      must(lake.load(1 << 20, [&](ChangeWriter& writer) {
        return writer.take(changes_of({{Change::insert, row}, {Change::insert, {1, 1, 1}}}));
      }));
    };
    insert({2, 2, 2});
    {
      // As another engine would.
      const auto load = must(Load::begin(lake.table, {.layout = lake.layout}));
      Staged erased;
      erased.superseded[0].add(1);
      must(load->commit({erased}, "bookmark", true));
    }
    insert({3, 3, 3});
    const Committed committed = must(lake.load(1 << 20, [](ChangeWriter& writer) { return writer.truncate(); }));
    EXPECT_EQ(committed.counts.deleted, 3);
    EXPECT_EQ(read_rows(lake.table), Rows());
  }
}

TEST(ChangeWriter, a_change_that_needs_a_row_that_is_not_there_asks_for_a_copy) {
  for (const bool keyed : {true, false}) {
    Lake lake{.layout = {.columns = columns(), .key = keyed ? Names{"id"} : Names()}};
    const Changes change =
        keyed ? changes_of({{Change::update, {1, 2, unsent}}}) : changes_of({{Change::remove, {1, 2, 3}}});
    const auto result = lake.load(1, [&](ChangeWriter& writer) { return writer.take(change); });
    EXPECT_TRUE(!result && result.error().kind == ErrorKind::unlogged);
  }
}

}  // namespace
}  // namespace tidegate
