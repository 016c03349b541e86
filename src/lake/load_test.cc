#include "lake/load.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include <random>
#include <set>

#include "base/testing.h"
#include "lake/file_reader.h"
#include "lake/task_writer.h"

namespace tidegate {
namespace {

using Row = std::pair<int64_t, int64_t>;  // id, value
using Rows = std::multiset<Row>;

Schema columns() { return arrow::schema({arrow::field("id", arrow::int64()), arrow::field("value", arrow::int64())}); }

Batch batch_of(const Row& row) {
  const auto single = [](int64_t value) {
    return std::make_shared<arrow::Int64Array>(1, arrow::Buffer::FromVector(std::vector{value}));
  };
  return arrow::RecordBatch::Make(columns(), 1, arrow::ArrayVector{single(row.first), single(row.second)});
}

// Fails one call, either before it takes effect or after.
class FaultyStore final : public Store {
 public:
  explicit FaultyStore(std::shared_ptr<Store> real) : real_(std::move(real)) {}

  int calls_until_fault = -1;
  bool takes_effect = false;

  std::string uri(std::string_view path) const override { return real_->uri(path); }
  std::optional<std::string> local_path(std::string_view path) const override { return real_->local_path(path); }
  Result<std::string> get(std::string_view path) override {
    return maybe([&] { return real_->get(path); });
  }
  Result<bool> exists(std::string_view path) override {
    return maybe([&] { return real_->exists(path); });
  }
  Result<std::string> read(std::string_view path, int64_t offset, int64_t length) override {
    return maybe([&] { return real_->read(path, offset, length); });
  }
  Result<std::vector<Object>> list_all(std::string_view folder) override {
    return maybe([&] { return real_->list_all(folder); });
  }
  Result<std::vector<Object>> find(std::string_view folder, const Search& search) override {
    return real_->find(folder, search);
  }
  Result<std::string> read_version(const Object& object, int64_t offset, int64_t length) override {
    return real_->read_version(object, offset, length);
  }
  Result<void> move(std::string_view from, std::string_view to) override {
    return maybe([&] { return real_->move(from, to); });
  }
  Result<void> check_writable(std::string_view path, std::string_view bytes, bool for_commits) override {
    return maybe([&] { return real_->check_writable(path, bytes, for_commits); });
  }
  Result<Names> list(std::string_view folder) override {
    return maybe([&] { return real_->list(folder); });
  }
  Result<void> put(std::string_view path, std::string_view bytes) override {
    return maybe([&] { return real_->put(path, bytes); });
  }
  Result<void> put_if_absent(std::string_view path, std::string_view bytes) override {
    return maybe([&] { return real_->put_if_absent(path, bytes); });
  }
  Result<std::shared_ptr<arrow::io::OutputStream>> create(std::string_view path) override {
    return maybe([&] { return real_->create(path); });
  }
  Result<void> remove(std::string_view path) override {
    return maybe([&] { return real_->remove(path); });
  }

 private:
  template <typename Call>
  std::invoke_result_t<Call> maybe(const Call& call) {
    if (calls_until_fault-- != 0) return call();
    if (takes_effect) std::ignore = call();
    return fail("the reply was lost");
  }

  std::shared_ptr<Store> real_;
};

struct Lake {
  TempFolder folder;
  std::shared_ptr<FaultyStore> store = std::make_shared<FaultyStore>(must(open_store(folder.path().native())));
  Layout layout{.columns = columns(), .key = {"id"}};

  // Deals the rows out to `tasks` tasks, in chunks of a few rows, so that every seam between them is crossed.
  Result<Committed> load(Scope scope, const Rows& upserts, const Rows& deletes = {}, size_t tasks = 1) const {
    Table table = TG_TRY(Table::open(store, "t"));
    const auto load =
        TG_TRY(Load::begin(table, {.layout = layout, .scope = scope, .tasks = tasks, .chunk_bytes = 300}));
    const auto write = [&]() -> Result<Committed> {
      std::vector<Staged> staged;
      for (size_t task = 0; task < tasks; ++task) {
        TaskWriter writer(*load);
        for (const Row& row : upserts) {
          if (row.first % tasks == task) TG_TRY(writer.upsert(batch_of(row)));
        }
        for (const Row& row : deletes) {
          if (row.first % tasks == task) TG_TRY(writer.remove(batch_of(row)->SelectColumns({0}).ValueOrDie()));
        }
        staged.push_back(TG_TRY(writer.finish()));
      }
      return load->commit(std::move(staged), "bookmark", false);
    };
    Result<Committed> committed = write();
    TG_TRY(load->clean_up());
    if (committed) TG_TRY(table.publish());
    return committed;
  }

  // The current rows: of a table with history, each key's newest version unless that is a delete.
  Rows rows() const {
    const Table table = must(Table::open(store, "t"));
    const arrow::Schema& stored = *table.metadata().schema();
    const bool history = layout.mode == WriteMode::append;
    std::map<std::pair<int64_t, int64_t>, std::optional<int64_t>> versions;  // By id and sequence number.
    Rows all;
    for (const StoredFile& file : must(stored_files(must(table.manifests())))) {
      const Positions deleted = must(read_deletes(table.folder(), file));
      const auto reader = must(DataFileReader::open(table.folder(), file.data));
      const auto column = [&](int index) { return must(reader->read(0, *stored.field(index)))->data(); };
      const auto ids = column(0);
      const auto values = column(1);
      const auto seqs = history ? column(3) : nullptr;
      for (uint32_t i = 0; i < file.data.rows; ++i) {
        if (history) {
          EXPECT_TRUE(
              versions.emplace(std::pair(*integer_at(*ids, i), *integer_at(*seqs, i)), integer_at(*values, i)).second);
        } else if (!deleted.contains(i)) {
          all.emplace(*integer_at(*ids, i), *integer_at(*values, i));
        }
      }
    }
    std::map<int64_t, std::optional<int64_t>> newest;
    for (const auto& [version, value] : versions) newest[version.first] = value;
    for (const auto& [id, value] : newest) {
      if (value) all.emplace(id, *value);
    }
    return all;
  }
};

class KeyedLoad : public testing::TestWithParam<WriteMode> {};

TEST_P(KeyedLoad, random_loads_agree_with_a_map_and_write_only_what_differs) {
  std::mt19937 random(1);
  Lake lake;
  lake.layout.mode = GetParam();
  std::map<int64_t, int64_t> model;
  for (int step = 0; step < 40; ++step) {
    SCOPED_TRACE(step);
    const Scope scope = step % 8 == 0 ? Scope::whole : Scope::changes;
    const auto before = model;
    if (scope == Scope::whole) model.clear();
    Rows upserts;
    Rows deletes;
    for (int64_t id = 0; id < 30; ++id) {
      if (const auto choice = random() % 8; choice < 3) {
        upserts.emplace(id, model[id] = static_cast<int64_t>(random() % 2));
      } else if (choice == 3 && scope == Scope::changes) {
        deletes.emplace(id, 0);
        model.erase(id);
      }
    }
    const RowCounts counts = must(lake.load(scope, upserts, deletes, 1 + random() % 3)).counts;
    ASSERT_EQ(lake.rows(), Rows(model.begin(), model.end()));
    if (scope == Scope::whole && GetParam() == WriteMode::merge) continue;
    const auto is_new = [&](const auto& row) { return !before.contains(row.first); };
    const auto differs = [&](const auto& row) { return !is_new(row) && before.at(row.first) != row.second; };
    EXPECT_EQ(counts.inserted, std::ranges::count_if(model, is_new));
    EXPECT_EQ(counts.updated, std::ranges::count_if(model, differs));
    EXPECT_EQ(counts.deleted, std::ssize(before) + counts.inserted - std::ssize(model));
  }
}

TEST_P(KeyedLoad, after_any_store_fault_the_table_is_whole_and_a_rerun_completes_it) {
  const Rows before{{1, 0}, {2, 0}, {3, 0}};
  const Rows after{{1, 0}, {2, 9}, {4, 0}};
  for (const bool takes_effect : {false, true}) {
    bool fired = true;
    for (int call = 0; fired; ++call) {
      SCOPED_TRACE(call);
      Lake lake;
      lake.layout.mode = GetParam();
      must(lake.load(Scope::whole, before));
      const auto change = [&] { return lake.load(Scope::changes, {{2, 9}, {4, 0}}, {{3, 0}}); };
      lake.store->calls_until_fault = call;
      lake.store->takes_effect = takes_effect;
      const bool succeeded = change().has_value();
      fired = std::exchange(lake.store->calls_until_fault, -1) < 0;
      ASSERT_EQ(succeeded, !fired);
      ASSERT_THAT(lake.rows(), testing::AnyOf(before, after));
      must(change());
      ASSERT_EQ(lake.rows(), after);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Modes, KeyedLoad, testing::Values(WriteMode::merge, WriteMode::append));

TEST(Load, a_key_that_comes_twice_is_refused_rather_than_half_kept) {
  const Lake lake;
  must(lake.load(Scope::whole, {{1, 0}}));
  EXPECT_THAT(error_of(lake.load(Scope::changes, {{1, 1}, {1, 2}})),
              testing::HasSubstr("more than one row has the key id=1"));
}

TEST(Load, equal_keyless_rows_are_counted_across_chunks) {
  Lake lake;
  lake.layout.key.clear();
  Rows rows;
  must(lake.load(Scope::whole, rows));
  for (int64_t added = 1; added < 8; ++added) {
    for (int64_t i = 0; i < added; ++i) rows.emplace(i % 2, 7);
    EXPECT_EQ(must(lake.load(Scope::changes, rows)).counts.inserted, added);
    EXPECT_EQ(lake.rows(), rows);
  }
  EXPECT_FALSE(must(lake.load(Scope::changes, rows)).new_snapshot);
}

TEST(Load, that_has_run_for_days_commits_only_if_its_files_are_still_there) {
  const Lake lake;
  Table table = must(Table::open(lake.store, "t"));
  const auto load = must(Load::begin(table, {.layout = lake.layout, .scope = Scope::whole, .safe_for = 0}));
  TaskWriter writer(*load);
  must(writer.upsert(batch_of({1, 1})));
  const Staged staged = must(writer.finish());
  must(lake.store->remove(must(table.folder().path_of(staged.files.at(0).uri))));
  EXPECT_THAT(error_of(load->commit({staged}, "", true)), testing::HasSubstr("removed as orphans"));
}

TEST(DataWriter, puts_each_row_in_a_file_of_its_partition_in_whatever_order_they_come) {
  std::mt19937 random(1);
  for (const unsigned stays : {0, 90, 99}) {  // The chance in a hundred that a row's partition is the last one's.
    const Lake lake;
    Table table = must(Table::open(lake.store, "t"));
    const auto load =
        must(Load::begin(table, {.layout = lake.layout, .partition_by = {{.column = "value"}}, .scope = Scope::whole}));
    const Schema schema = load->metadata().schema();
    DataWriter writer(load->new_files(), schema, load->metadata().spec(), 200);
    Rows written;
    for (int64_t id = 0, value = 0; id < 400; ++id) {
      if (random() % 100 >= stays) value = static_cast<int64_t>(random() % 5);
      must(writer.write(batch_of(*written.emplace(id, value))));
    }
    Rows found;
    for (const iceberg::DataFile& file : must(writer.finish())) {
      const Batch rows = must(must(DataFileReader::open(table.folder(), file))->read_all(0, schema));
      for (int64_t i = 0; i < rows->num_rows(); ++i) {
        found.emplace(*integer_at(*rows->column_data(0), i), static_cast<int64_t>(std::get<Int128>(file.partition[0])));
      }
    }
    EXPECT_EQ(found, written);
  }
}

TEST(KeylessLoad, rows_whose_columns_are_all_new_are_all_added) {
  const Lake lake{.layout = {.columns = columns()}};
  must(lake.load(Scope::whole, Rows()));
  Table table = must(Table::open(lake.store, "t"));
  const auto load = must(Load::begin(table, {.layout = lake.layout, .evolution = Evolution{.added = {"id", "value"}}}));
  TaskWriter writer(*load);
  for (int i = 0; i < 2; ++i) must(writer.upsert(batch_of({1, 2})));
  must(load->commit({must(writer.finish())}, "bookmark", false));
  EXPECT_EQ(lake.rows().count(Row(1, 2)), 2U);
}

TEST(Fingerprint, is_the_same_in_every_release) {
  Fingerprint fingerprint;
  fingerprint.add(*batch_of({1, 2}));
  EXPECT_EQ(fingerprint.text(), "1:51b01d53ca27e54d");
}

}  // namespace
}  // namespace tidegate
