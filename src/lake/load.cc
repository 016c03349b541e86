#include "lake/load.h"

#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/parallel.h"
#include "base/time.h"
#include "iceberg/schema.h"
#include "lake/batches.h"
#include "lake/change_writer.h"
#include "lake/stored_file.h"
#include "lake/task_writer.h"

namespace tidegate {
namespace {

Staged::ByFile unite(std::span<const Staged> staged, Staged::ByFile Staged::* member) {
  Staged::ByFile all;
  for (const Staged& task : staged) {
    for (const auto& [file, positions] : task.*member) all[file] |= positions;
  }
  return all;
}

Result<void> check_layout(const Layout& layout) {
  const Schema stored = layout.stored_columns();
  for (const auto& field : stored->fields()) {
    if (stored->GetFieldIndex(field->name()) >= 0) continue;
    return fail(fmt::format("column {} has a name that `write_mode: append` needs for itself", quote(field->name())),
                "leave it out with `columns`, or use `write_mode: merge`");
  }
  return {};
}

Result<void> edit_metadata(const Load::Options& options, iceberg::TableMetadata& next) {
  next.set_schema(*options.layout.stored_columns(), options.evolution.value_or(Evolution()).new_names);
  TG_TRY(next.set_partitioning(options.partition_by));
  for (const auto& [name, value] : options.properties) next.set_property(name, value);
  // Spark's vectorised Iceberg reader has long refused the delta encodings that we write.
  constexpr const char* vectorised = "read.parquet.vectorization.enabled";
  if (!next.property(vectorised)) next.set_property(vectorised, "false");
  return {};
}

bool widens_an_int(const arrow::Schema& before, const arrow::Schema& after) {
  return std::ranges::any_of(before.fields(), [&](const auto& old) {
    const auto field = after.GetFieldByName(old->name());
    return field && old->type()->id() == arrow::Type::INT32 && field->type()->id() == arrow::Type::INT64;
  });
}

void remove_file(const StoredFile& file, bool with_data, iceberg::FileChanges& changes) {
  if (with_data) changes.removed.insert(file.data.uri);
  for (const iceberg::DataFile& old : file.deletes) {
    if (old.sole_target()) changes.removed.insert(old.uri);
  }
}

}  // namespace

void RowCounts::add(const RowCounts& other) {
  inserted += other.inserted;
  updated += other.updated;
  deleted += other.deleted;
}

Load::Load(Table& table, Options options, iceberg::TableMetadata metadata)
    : table_(table),
      options_(std::move(options)),
      metadata_(std::move(metadata)),
      transaction_(table, options_.layout.plain),
      folder_(table.folder()),
      unpublished_(options_.layout.plain ? folder_.staged() : folder_),
      stored_(metadata_.schema()),
      first_seq_(metadata_.next_sequence_number() + (table.state() ? table.state()->seq_lead : 0)),
      started_at_(now()) {
  const arrow::Schema& columns = *options_.layout.columns;
  for (const std::string& name : options_.layout.key) key_.push_back(columns.GetFieldIndex(name));
  const Evolution evolution = options_.evolution.value_or(Evolution());
  for (int column = 0; column < columns.num_fields(); ++column) {
    const std::string& name = columns.field(column)->name();
    if (std::ranges::contains(evolution.dropped, name)) continue;
    (std::ranges::contains(evolution.added, name) ? added_ : lasting_).push_back(column);
  }
}

Result<std::unique_ptr<Load>> Load::begin(Table& table, Options options) {
  TG_TRY(check_layout(options.layout));
  iceberg::TableMetadata next = table.metadata();
  TG_TRY(edit_metadata(options, next));
  if (!table.folder().shared_store()) {
    TG_TRY(table.reserve(next));
    next = table.metadata();
    TG_TRY(edit_metadata(options, next));
  }
  std::unique_ptr<Load> load(new Load(table, std::move(options), std::move(next)));
  TG_TRY(load->look_at_base());
  return load;
}

Result<void> Load::look_at_base() {
  const Layout& layout = options_.layout;
  Layout had = table_.exists() ? table_.layout() : Layout();
  if (options_.evolution) had.columns = layout.columns;
  const bool continues = table_.state() && had == layout && !folder_.was_moved();
  if (options_.scope == Scope::changes && (!continues || (key_.empty() && options_.tasks > 1 && !options_.adds_only))) {
    return fail(ErrorKind::changed, "these changes do not fit the table in the lake");
  }
  replaces_ = options_.scope != Scope::changes && !(continues && (layout.keeps_versions() || options_.cancels));

  if (options_.rebuilds) {
    const auto base = transaction_.base();
    if (!base && base.error().kind != ErrorKind::damaged) return std::unexpected(base.error());
    if (!base) {
      replaces_ = true;
      transaction_.forget_base();
      warnings_.push_back("the old rows are unreadable, and are being replaced: " + base.error().message);
      return {};
    }
    if (!replaces_) return set_aside_damaged_files();
  } else if (folder_.store().is_local()) {
    // On a disk it costs nothing to find damage before anything depends on it.
    for (const std::string& uri : iceberg::live_uris(*TG_TRY(transaction_.base()))) {
      if (TG_TRY(folder_.store().exists(TG_TRY(folder_.path_of(uri))))) continue;
      return fail(ErrorKind::damaged, printable(uri) + " is missing", damage_hint);
    }
  }
  if (replaces_ && (had.keeps_versions() || options_.cancels) && table_.exists()) {
    warnings_.emplace_back(
        fmt::format("its history starts anew{}",
                    layout.plain ? "" : "; the versions so far remain in the table's earlier snapshots"));
  }
  return {};
}

// So that a reload mends a table with history, and still keeps what can be kept of that.
Result<void> Load::set_aside_damaged_files() {
  std::vector<StoredFile> all = TG_TRY(stored_files(*TG_TRY(transaction_.base())));
  std::vector<Result<void>> verdicts(all.size());
  TG_TRY(parallel_for(all.size(), options_.threads, [&](size_t i) -> Result<void> {
    verdicts[i] = scan_file(folder_, all[i].data, stored_, {}, [](const Batch&) { return Result<void>(); });
    return verdicts[i] || verdicts[i].error().kind == ErrorKind::damaged ? Result<void>() : verdicts[i];
  }));
  files_.emplace();
  for (size_t i = 0; i < all.size(); ++i) {
    if (!verdicts[i]) {
      warnings_.push_back(fmt::format("{} are lost from its history: {}", counted(all[i].data.rows, "version"),
                                      verdicts[i].error().message));
    }
    (verdicts[i] ? *files_ : lost_).push_back(std::move(all[i]));
  }
  return {};
}

Result<const std::vector<StoredFile>*> Load::stored() {
  const std::scoped_lock lock(mutex_);
  if (!files_) files_ = TG_TRY(stored_files(*TG_TRY(transaction_.base())));
  return &*files_;
}

Result<Batch> Load::admit(const Batch& incoming) const {
  Batch rows = TG_TRY(conform(incoming, options_.layout.columns));
  for (const int column : key_) {
    if (rows->column_data()[column]->GetNullCount() == 0) continue;
    return fail(fmt::format("the key column {} is NULL in some rows", quote(rows->column_name(column))),
                "name a `primary_key` that every row has, or leave those rows out with `where`");
  }
  return rows;
}

// New columns and times are the likeliest to differ, and the first difference ends a comparison.
std::vector<int> Load::compared_columns() const {
  std::vector<int> columns = lasting_;
  std::erase_if(columns, [&](int column) { return std::ranges::contains(key_, column); });
  std::ranges::stable_partition(columns,
                                [&](int column) { return arrow::is_temporal(stored_->field(column)->type()->id()); });
  columns.insert(columns.begin(), added_.begin(), added_.end());
  return columns;
}

bool Load::is_unchanged(const Fingerprint& fingerprint) const {
  return options_.fingerprints && !options_.rebuilds && table_.state() &&
         table_.state()->fingerprint == fingerprint.text() && table_.layout() == options_.layout &&
         table_.unfilled_columns().empty() && metadata_.spec().id == table_.metadata().spec().id &&
         !folder_.was_moved();
}

// What stands for `data` once the rows at `gone` are: a delete file beside it, or files in its place, or nothing.
Result<std::vector<iceberg::DataFile>> Load::thin_out(const iceberg::TableFolder& folder, const iceberg::DataFile& data,
                                                      const Positions& gone) {
  if (!options_.rewrites && std::cmp_less(gone.cardinality(), data.rows)) {
    return std::vector{TG_TRY(write_deletes(new_files(), data, gone))};
  }
  DataWriter writer = new_writer();
  TG_TRY(scan_file(folder, data, stored_, gone, [&](const Batch& rows) { return writer.write(rows); }));
  return writer.finish();
}

// Brings `rows` from the number that the table has to the number that it will have. It takes the tasks' files.
Result<iceberg::FileChanges> Load::file_changes(std::span<Staged> staged, int64_t& rows) {
  struct Thinned {
    StoredFile file;
    const Positions* gone;
    bool is_adopted;
  };
  iceberg::FileChanges changes{.replaces_all = replaces_};
  std::vector<Thinned> thinned;
  if (replaces_) rows = 0;
  for (Staged& task : staged) {
    for (iceberg::DataFile& file : task.files) rows += changes.added.emplace_back(std::move(file)).rows;
    for (const auto& [file, gone] : task.adopted) {
      rows += file.rows;
      if (gone.isEmpty()) changes.added.push_back(file);
      if (!gone.isEmpty()) thinned.push_back({{.data = file}, &gone, true});
    }
  }
  const Staged::ByFile superseded = unite(staged, &Staged::superseded);
  for (const auto& [index, gone] : superseded) thinned.push_back({TG_TRY(stored())->at(index), &gone, false});
  for (const StoredFile& file : lost_) {
    rows -= file.data.rows;
    remove_file(file, true, changes);
  }

  std::mutex mutex;
  const int threads =
      options_.rewrites ? options_.threads : std::max(options_.threads, concurrent_requests(folder_.store()));
  TG_TRY(parallel_for(thinned.size(), threads, [&](size_t i) -> Result<void> {
    const auto& [file, gone, is_adopted] = thinned[i];
    // Each data file has one delete file, so its old deletes are written again with the new.
    const Positions all_gone = TG_TRY(read_deletes(folder_, file)) | *gone;
    const auto written = TG_TRY(thin_out(is_adopted ? unpublished_ : folder_, file.data, all_gone));
    const bool stays = !written.empty() && written[0].content != iceberg::Content::data;
    const std::scoped_lock lock(mutex);
    rows -= static_cast<int64_t>(gone->cardinality());
    changes.added.insert(changes.added.end(), written.begin(), written.end());
    if (is_adopted && stays) changes.added.push_back(file.data);
    if (!is_adopted) remove_file(file, !stays, changes);
    return {};
  }));
  return changes;
}

Result<void> Load::check_still_there(const iceberg::FileChanges& changes) const {
  if (now() - started_at_ < options_.safe_for) return {};
  return parallel_for(changes.added.size(), concurrent_requests(folder_.store()), [&](size_t i) -> Result<void> {
    if (TG_TRY(folder_.store().exists(TG_TRY(unpublished_.path_of(changes.added[i].uri))))) return {};
    return fail("the load took so long that its first files were removed as orphans",
                "run again, and keep other runs and `maintain` away from this table meanwhile");
  });
}

// False if the rows of the window have to stay.
Result<bool> Load::sweep_window(std::vector<Staged>& staged) {
  const bool is_empty = std::ranges::all_of(
      staged, [](const Staged& task) { return task.files.empty() && task.adopted.empty() && task.matched.empty(); });
  ChangeWriter sweeper(*this);
  TG_TRY(sweeper.remove_where(*options_.window, unite(staged, &Staged::matched)));
  const int64_t deleted = staged.emplace_back(TG_TRY(sweeper.finish())).counts.deleted;
  if (!is_empty || deleted == 0 || options_.allows_empty) return true;
  warnings_.push_back(
      fmt::format("the source has no row in this window, but the lake keeps its {}; "
                  "`allow_empty: true` deletes them",
                  counted(deleted, "row")));
  TG_TRY(new_files().remove_all());
  return false;
}

Result<Committed> Load::commit(std::vector<Staged> staged, const Json& bookmark, bool bookmark_moved) {
  if (options_.scope != Scope::changes && !replaces_ && options_.cancels) {
    ChangeWriter sweeper(*this);
    TG_TRY(sweeper.truncate());
    staged.push_back(TG_TRY(sweeper.finish()));
  } else if (options_.scope != Scope::changes && !replaces_) {
    TaskWriter sweeper(*this);
    TG_TRY(sweeper.delete_all_but(unite(staged, &Staged::matched)));
    staged.push_back(TG_TRY(sweeper.finish()));
  } else if (options_.replaced && !replaces_) {
    ChangeWriter sweeper(*this);
    TG_TRY(sweeper.remove_where(*options_.replaced));
    staged.push_back(TG_TRY(sweeper.finish()));
  } else if (options_.window && !replaces_ && !TG_TRY(sweep_window(staged))) {
    return Committed();
  }
  Committed committed;
  Fingerprint fingerprint;
  int64_t seq_lead = first_seq_ - metadata_.next_sequence_number();
  for (const Staged& task : staged) {
    seq_lead += task.numbered;
    committed.counts.add(task.counts);
    fingerprint.add(task.fingerprint);
  }
  const Layout& layout = options_.layout;
  TableState state{.key = layout.key,
                   .mode = layout.mode,
                   .plain = layout.plain,
                   .rows = table_.state() ? table_.state()->rows : 0,
                   .bookmark = bookmark,
                   .seq_lead = seq_lead};
  for (const auto& field : stored_->fields()) state.field_ids[field->name()] = iceberg::field_id(*field);
  if (replaces_ && options_.fingerprints) state.fingerprint = fingerprint.text();

  std::optional<iceberg::FileChanges> changes;
  if (replaces_ && is_unchanged(fingerprint)) {
    committed.counts = {};
    TG_TRY(new_files().remove_all());
  } else {
    changes = TG_TRY(file_changes(staged, state.rows));
    TG_TRY(check_still_there(*changes));
    for (const iceberg::DataFile& file : changes->added) committed.bytes += file.bytes;
    changes->rewrites_manifests = !replaces_ && widens_an_int(*table_.metadata().schema(), *stored_);
    changes->keeps_rows = !replaces_ && changes->added.empty() && changes->removed.empty();
    if (changes->keeps_rows && !changes->rewrites_manifests) changes.reset();
  }
  committed.new_snapshot = changes && !changes->keeps_rows;
  const iceberg::TableMetadata& stored = table_.metadata();
  const bool layout_changed = metadata_.schema_id() != stored.schema_id() || metadata_.spec().id != stored.spec().id;
  if (!changes && !bookmark_moved && !layout_changed && !table_.state_is_presumed()) return committed;
  const auto edit = [&](iceberg::TableMetadata& next) {
    if (folder_.was_moved()) next.set_location(folder_.uri());
    return edit_metadata(options_, next);
  };
  TG_TRY(transaction_.commit(edit, changes, state));
  return committed;
}

}  // namespace tidegate
