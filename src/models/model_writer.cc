#include "models/model_writer.h"

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/parallel.h"
#include "iceberg/schema.h"
#include "lake/batches.h"
#include "lake/task_writer.h"
#include "run/transfer.h"

namespace tidegate {
namespace {

constexpr int64_t least_task_bytes = int64_t{16} << 20;

// As in SQL, case does not count. -1 if there is none.
int index_of(const arrow::FieldVector& fields, const std::string& name) {
  const auto found = std::ranges::find(fields, lower(name), [](const auto& field) { return lower(field->name()); });
  return found == fields.end() ? -1 : static_cast<int>(found - fields.begin());
}

Json schema_of(const Load& load) { return iceberg::schema_to_json(*load.metadata().schema(), 0); }

// In their order, with about as many rows in each.
std::vector<ResultShare> share_out(const std::vector<ResultShare::Part>& parts, int64_t most) {
  int64_t bytes = 0;
  int64_t rows = 0;
  for (const ResultShare::Part& part : parts) {
    bytes += part.rows->bytes();
    rows += part.rows->size();
  }
  const int64_t tasks =
      std::clamp<int64_t>(bytes / least_task_bytes, 1, std::min(most, std::max<int64_t>(std::ssize(parts), 1)));
  std::vector<ResultShare> shares(tasks);
  for (int64_t before = 0; const ResultShare::Part& part : parts)
    shares[std::exchange(before, before + part.rows->size()) * tasks / (rows + 1)].parts.push_back(part);
  return shares;
}

}  // namespace

ModelWriter::ModelWriter(const Model& model, const Target& target, Table& table, TableRecord& record, bool rebuilds,
                         int threads)
    : model_(model),
      target_(target),
      table_(table),
      record_(record),
      rebuilds_(rebuilds),
      threads_(threads),
      columns_(rebuilds ? nullptr : table.layout().columns) {}

ModelWriter::~ModelWriter() { clean_up(); }

void ModelWriter::clean_up() {
  for (const std::unique_ptr<Load>& load : std::exchange(loads_, {})) {
    if (const Result<void> cleaned = load->clean_up(); !cleaned)
      record_.warnings.push_back("some files that no snapshot uses were left behind: " + cleaned.error().message);
  }
}

const Handover& ModelWriter::use(Cluster& cluster, std::function<Result<void>()> check) {
  const SharedLoad shared{cluster, model_.home, model_.name(), table_};
  return elsewhere_.emplace(shared, Handover(target_.store()), std::move(check)).handover;
}

Result<ModelWriter::Fit> ModelWriter::fit_of(Result<ResultRows>& result) const {
  ResultRows& rows = *result;
  const arrow::FieldVector own = rows.columns()->fields();
  for (const std::string& key : model_.key) {
    if (index_of(own, key) < 0)
      return fail(fmt::format("the SQL gives no column {} to replace rows by", quote(key)),
                  listing("its columns are", rows.columns()->field_names()));
  }
  // That of a model which it reads gives way to its own.
  const auto is_ours = [&](const std::string& name) {
    return model_.is_partitioned() && lower(name) == partition_column;
  };
  const bool adds = !columns_ || model_.on_other_columns == Model::OnOtherColumns::add;
  arrow::FieldVector fields = columns_ ? columns_->fields() : arrow::FieldVector();
  arrow::FieldVector wanted;
  Names differences;
  Names notes;
  for (const auto& field : own) {
    const int index = index_of(fields, field->name());
    if (is_ours(field->name()) || (index < 0 && !adds)) {
      wanted.emplace_back();
    } else {
      wanted.push_back(index < 0 ? fields.emplace_back(field) : fields[index]);
    }
    if (index >= 0 || !columns_ || is_ours(field->name())) continue;
    differences.push_back("the new column " + quote(field->name()));
    notes.push_back(fmt::format("column {} is new{}", quote(field->name()), adds ? "" : ", and is left out"));
  }
  for (const auto& field : fields) {
    if (!is_ours(field->name()) && index_of(own, field->name()) < 0)
      differences.push_back("no column " + quote(field->name()));
  }
  if (!differences.empty() && model_.on_other_columns == Model::OnOtherColumns::fail)
    return fail(listing("its rows have", differences),
                "set `output.on_schema_change` to append_new_columns or ignore, or name the columns in the SQL");
  const auto stays = [](const auto& field, const auto& to) {
    return to && field->name() == to->name() && field->type()->Equals(to->type());
  };
  if (!columns_ && model_.is_partitioned()) fields.push_back(arrow::field(partition_column, arrow::utf8()));
  Fit fit{.result = &result, .columns = arrow::schema(std::move(fields)), .notes = std::move(notes)};
  if (!std::ranges::equal(own, wanted, stays)) fit.conversion = {.rows = &rows, .fields = std::move(wanted)};
  return fit;
}

Result<void> ModelWriter::settle(std::vector<Fit> fits) {
  std::vector<ResultConversion*> left;
  for (Fit& fit : fits) {
    if (!fit.conversion) continue;
    ResultConversion& conversion = *fit.conversion;
    if (conversion.rows->was_left()) {
      left.push_back(&conversion);
    } else {
      conversion.outcome = TG_TRY(conversion.rows->convert(conversion.fields));
    }
  }
  if (!left.empty()) TG_TRY(elsewhere_->convert(left));
  for (Fit& fit : fits) {
    if (fit.conversion && !fit.conversion->outcome) {
      *fit.result = std::unexpected(fit.conversion->outcome.error());
      continue;
    }
    columns_ = fit.columns;
    for (const auto& [what, count] : (*fit.result)->losses()) fit.notes.push_back(what);
    for (const std::string& note : fit.notes) record_.warn_once(note);
  }
  return {};
}

// They are converted together, up to one that adds columns: those after it depend on whether it fits.
Result<void> ModelWriter::admit(std::span<Result<ResultRows>* const> results) {
  std::vector<Fit> fits;
  for (Result<ResultRows>* result : results) {
    Result<Fit> fit = fit_of(*result);
    if (!fit) {
      *result = std::unexpected(fit.error());
      continue;
    }
    const Schema& columns = fits.emplace_back(*std::move(fit)).columns;
    if (!columns_ || columns->num_fields() > columns_->num_fields()) TG_TRY(settle(std::exchange(fits, {})));
  }
  return settle(std::move(fits));
}

// Columns only ever come after the others, so each load gives those of the one before the same ids.
Result<Load*> ModelWriter::begin_load(Names replaced) {
  Load::Options options = TG_TRY(target_.load_options(model_.home.tables[0], table_, {.columns = columns_}));
  options.scope = rebuilds_ ? Scope::whole : Scope::changes;
  options.fingerprints = rebuilds_ && !model_.incremental && model_.key.empty();
  options.rebuilds = rebuilds_ && !options.fingerprints;
  options.adds_only = true;
  options.tasks = SIZE_MAX;
  options.threads = threads_;
  if (!rebuilds_) options.evolution = Evolution();
  for (const std::string& name : rebuilds_ ? Names() : columns_->field_names()) {
    if (!table_.metadata().schema()->GetFieldByName(name)) options.evolution->added.push_back(name);
  }
  std::ranges::sort(replaced);
  if (!replaced.empty()) options.replaced = {.column = partition_column, .among = std::move(replaced)};
  Result<std::unique_ptr<Load>> load = Load::begin(table_, options);
  if (!load && load.error().kind == ErrorKind::damaged && options.fingerprints) {
    options.rebuilds = true;
    load = Load::begin(table_, options);
  }
  return loads_.emplace_back(TG_TRY(std::move(load))).get();
}

Result<void> ModelWriter::stage(std::span<const PartitionResult> results, Names replaced) {
  Load& load = *TG_TRY(begin_load(std::move(replaced)));
  std::vector<ResultShare::Part> parts;
  for (const PartitionResult& result : results) {
    if (!result.succeeded() || (*result.rows)->size() == 0) continue;
    parts.push_back({model_.is_partitioned() ? std::optional(result.partition->key) : std::nullopt, &**result.rows});
  }
  std::vector<int> key;
  for (const std::string& name : model_.key) {
    if (key.emplace_back(index_of(columns_->fields(), name)) < 0)
      return fail("the table has no column " + quote(name), "rebuild it with `run --full`");
  }
  const bool were_left = !parts.empty() && parts[0].rows->was_left();
  const int most_tasks = !key.empty() ? 1 : were_left ? TG_TRY(elsewhere_->shared.cluster.width()) : threads_;
  std::vector<ResultShare> shares = share_out(parts, most_tasks);
  if (!key.empty() && !staged_.empty()) shares[0].staged = std::move(std::exchange(staged_, {})[0]);
  TG_TRY(were_left ? elsewhere_->write(load, columns_, key, shares)
                   : parallel_for(shares.size(), threads_,
                                  [&](size_t task) { return shares[task].write(load, columns_, key); }));
  last_staging_ = staged_.size();
  for (ResultShare& share : shares) staged_.push_back(std::move(share.staged));
  return {};
}

Result<bool> ModelWriter::keep_stored(const Names& keys) {
  const Schema& stored = table_.metadata().schema();
  for (const auto& field : stored->fields()) {
    const auto same = columns_->GetFieldByName(field->name());
    if (!same || !same->type()->Equals(field->type())) return false;
  }
  const std::set<std::string, std::less<>> wanted(keys.begin(), keys.end());
  TaskWriter writer(*loads_.back());
  for (const StoredFile& file : TG_TRY(stored_files(TG_TRY(table_.manifests())))) {
    TG_TRY(scan_file(table_.folder(), file.data, stored, TG_TRY(read_deletes(table_.folder(), file)),
                     [&](const Batch& rows) -> Result<void> {
                       const arrow::StringArray owners(rows->GetColumnByName(partition_column)->data());
                       std::vector<uint32_t> chosen;
                       for (uint32_t row = 0; row < rows->num_rows(); ++row) {
                         if (wanted.contains(owners.GetView(row))) chosen.push_back(row);
                       }
                       return chosen.empty() ? Result<void>() : writer.upsert(TG_TRY(take_rows(rows, chosen)));
                     }));
  }
  staged_.emplace_back(TG_TRY(writer.finish())).counts = {};
  return true;
}

Result<void> ModelWriter::save_checkpoint(const std::string& settings, const Partitions& partitions) {
  Json note{{"saved_at", now()}, {"schema", schema_of(*loads_.back())}, {"partitions", Json::array()}};
  for (const Partition& partition : partitions) note["partitions"].push_back(encode_partition(partition));
  std::vector<iceberg::DataFile> files;
  for (const Staged& task : std::span(staged_).subspan(last_staging_))
    files.insert(files.end(), task.files.begin(), task.files.end());
  has_checkpoints_ = true;
  return target_.checkpoints(model_.name()).save(table_, settings, *loads_.back(), note, files);
}

Result<void> ModelWriter::resume(const std::string& settings, const std::function<bool(const Partitions&)>& accept) {
  std::vector<Checkpoints::Entry> entries = TG_TRY(target_.checkpoints(model_.name()).find(table_, settings, false));
  has_checkpoints_ = !entries.empty();
  std::ranges::sort(entries, {},
                    [](const Checkpoints::Entry& entry) { return entry.note.at("saved_at").get<Micros>(); });
  for (const Checkpoints::Entry& entry : entries) {
    // Whoever asks for a rebuild wants fresh rows, also where no fingerprint could tell.
    if (now() - entry.note.at("saved_at").get<Micros>() > one_day) continue;
    const Schema before =
        std::exchange(columns_, columns_ ? columns_ : TG_TRY(iceberg::schema_from_json(entry.note.at("schema"))));
    const Load& load = *TG_TRY(begin_load({}));
    Partitions partitions;
    for (const Json& partition : entry.note.at("partitions")) partitions.push_back(decode_partition(partition));
    if (schema_of(load) != entry.note.at("schema") || !accept(partitions)) {
      columns_ = before;
      continue;
    }
    staged_.push_back({.files = TG_TRY(Checkpoints::files_of(entry, load)), .counts = {.inserted = entry.rows}});
  }
  return {};
}

Result<void> ModelWriter::commit(const Json& bookmark) {
  const int64_t rows_before = table_.state() ? table_.state()->rows : 0;
  const bool moved = !table_.state() || table_.state()->bookmark != bookmark;
  const Result<Committed> committed = loads_.back()->commit(std::exchange(staged_, {}), bookmark, moved);
  // Only the last load knows whether the commit has, or may have, taken the files.
  if (committed ? committed->new_snapshot : committed.error().kind != ErrorKind::conflict)
    loads_.erase(loads_.begin(), loads_.end() - 1);
  Committed done = TG_TRY(committed);
  done.counts.deleted = done.new_snapshot && !rebuilds_ ? rows_before + done.counts.inserted - table_.state()->rows : 0;
  note_commit(*loads_.back(), {}, done, record_);
  clean_up();
  rebuilds_ = false;
  TG_TRY(table_.publish());
  if (const Result<void> cleared =
          std::exchange(has_checkpoints_, false) ? target_.checkpoints(model_.name()).clear() : Result<void>();
      !cleared)
    record_.warnings.push_back("its checkpoints, which are of no more use, were left behind: " +
                               cleared.error().message);
  return {};
}

}  // namespace tidegate
