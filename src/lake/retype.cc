#include "lake/retype.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/parallel.h"
#include "iceberg/schema.h"
#include "lake/data_writer.h"
#include "lake/stored_file.h"
#include "lake/transaction.h"

namespace tidegate {

Result<void> retype(Table& table, const Schema& columns, const std::vector<iceberg::PartitionRule>& partition_by,
                    const Convert& convert, int threads) {
  Layout layout = table.layout();
  layout.columns = columns;
  const auto edit = [&](iceberg::TableMetadata& next) {
    next.set_schema(*layout.stored_columns(), {});
    return next.set_partitioning(partition_by);
  };
  Transaction transaction(table, layout.plain);
  Result<void> done = catching([&]() -> Result<void> {
    iceberg::TableMetadata next = table.metadata();
    TG_TRY(edit(next));
    const std::vector<StoredFile> files = TG_TRY(stored_files(*TG_TRY(transaction.base())));
    iceberg::FileChanges changes{.replaces_all = true};
    std::mutex mutex;
    TG_TRY(parallel_for(files.size(), threads, [&](size_t i) -> Result<void> {
      DataWriter writer(transaction.new_files(), next.schema(), next.spec());
      const Positions deleted = TG_TRY(read_deletes(table.folder(), files[i]));
      TG_TRY(scan_file(
          table.folder(), files[i].data, table.metadata().schema(), deleted,
          [&](const Batch& rows) -> Result<void> { return writer.write(TG_TRY(convert(rows, next.schema()))); }));
      const std::vector<iceberg::DataFile> written = TG_TRY(writer.finish());
      const std::scoped_lock lock(mutex);
      changes.added.insert(changes.added.end(), written.begin(), written.end());
      return {};
    }));
    TableState state = *table.state();
    state.fingerprint.reset();
    for (const auto& field : next.schema()->fields()) state.field_ids[field->name()] = iceberg::field_id(*field);
    return transaction.commit(edit, changes, state);
  });
  if (const Result<void> cleaned = transaction.clean_up(); !cleaned && !done) {
    done.error().message += "; and " + cleaned.error().message;
  }
  return done;
}

}  // namespace tidegate
