#include "lake/task_writer.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/byte_size.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/arrow_result.h"
#include "base/interrupt.h"
#include "base/value_text.h"
#include "lake/batches.h"

namespace tidegate {

TaskWriter::TaskWriter(Load& load, const std::vector<iceberg::DataFile>& earlier)
    : load_(load), with_history_(load.options_.layout.mode == WriteMode::append), writer_(load.new_writer()) {
  for (const iceberg::DataFile& file : earlier) earlier_.push_back({.data = file});
}

Result<void> TaskWriter::upsert(const Batch& incoming) {
  const Batch rows = TG_TRY(load_.admit(incoming));
  if ((load_.options_.cancels || load_.options_.adds_only) && !load_.replaces_) return write(rows, Op::insert);
  if (!load_.replaces_) return hold(rows, Holding::rows);
  if (!load_.options_.fingerprints) return write(rows, Op::insert);
  staged_.fingerprint.add(*rows);
  // A small table is held back to its end, when we know whether it needs writing at all.
  return load_.options_.tasks == 1 && staged_.counts.inserted == 0 ? hold(rows, Holding::rows)
                                                                   : write(rows, Op::insert);
}

Result<void> TaskWriter::remove(const Batch& keys) {
  return hold(TG_TRY(conform(keys, load_.options_.layout.columns)), Holding::deletes);
}

Result<void> TaskWriter::keep(const Batch& keys) { return hold(keys, Holding::keeps); }

void TaskWriter::keep_all() {
  for (uint32_t file = 0; file < earlier_.size(); ++file) kept_[file].addRange(0, earlier_[file].data.rows);
}

Result<void> TaskWriter::delete_all_but(Staged::ByFile kept) {
  // Each look-up adds all versions of its keys to `matched`, so that no key is deleted twice.
  staged_.matched = std::move(kept);
  arrow::FieldVector fields;
  for (const int column : load_.key_) fields.push_back(load_.stored_->field(column));
  const std::vector<StoredFile>& files = *TG_TRY(load_.stored());
  for (uint32_t file = 0; file < files.size(); ++file) {
    TG_TRY(scan_file(load_.folder_, files[file].data, arrow::schema(fields), staged_.matched[file],
                     [&](const Batch& keys) { return remove(keys); }));
  }
  return {};
}

Result<Staged> TaskWriter::finish() {
  if (load_.replaces_ && load_.options_.tasks == 1 && load_.is_unchanged(staged_.fingerprint)) chunk_ = {};
  TG_TRY(flush());
  staged_.files = TG_TRY(writer_.finish());
  for (uint32_t file = 0; file < earlier_.size(); ++file) {
    Positions gone = kept_[file];
    gone.flip(0, earlier_[file].data.rows);
    staged_.counts.inserted += static_cast<int64_t>(kept_[file].cardinality());
    staged_.adopted.push_back({earlier_[file].data, std::move(gone)});
  }
  return std::move(staged_);
}

Result<void> TaskWriter::hold(const Batch& rows, Holding holding) {
  if (holding != holding_) TG_TRY(flush());
  holding_ = holding;
  const bool looks_up = !load_.replaces_ || holding == Holding::keeps;
  chunk_.batches.push_back(rows);
  chunk_.bytes += arrow::util::TotalBufferSize(*rows) + (looks_up ? rows->num_rows() * bytes_to_look_up_a_row : 0);
  return chunk_.bytes >= load_.options_.chunk_bytes ? flush() : Result<void>();
}

Result<void> TaskWriter::flush() {
  TG_TRY(check_interrupt());
  std::vector<Batch> batches = std::exchange(chunk_, {}).batches;
  if (batches.empty()) return {};
  if (load_.replaces_ && holding_ == Holding::rows) {
    for (const Batch& batch : batches) TG_TRY(write(batch, Op::insert));
    return {};
  }
  const Batch rows = TG_TRY(concatenate(std::move(batches)));
  return holding_ == Holding::keeps ? mark_kept(rows) : load_.key_.empty() ? merge_keyless(rows) : merge_keyed(rows);
}

Result<void> TaskWriter::mark_kept(const Batch& keys) {
  const KeyIndex index(keys->column_data());
  const std::vector<Match> matches = TG_TRY(find_matches({.folder = load_.unpublished_,
                                                          .files = earlier_,
                                                          .stored = *load_.stored_,
                                                          .rows = *keys,
                                                          .index = index,
                                                          .key = load_.key_}));
  if (std::ssize(matches) != keys->num_rows()) {
    return fail(ErrorKind::damaged, "the files of an earlier run lack rows that the source has had since");
  }
  for (const Match& match : matches) kept_[match.file].add(match.position);
  return {};
}

Result<std::vector<Match>> TaskWriter::find(const arrow::RecordBatch& rows, const KeyIndex& index,
                                            const std::vector<int>& key) {
  Lookup lookup{.folder = load_.folder_,
                .files = *TG_TRY(load_.stored()),
                .stored = *load_.stored_,
                .rows = rows,
                .index = index,
                .key = key,
                .with_history = load_.options_.layout.keeps_versions(),
                .threads = load_.options_.tasks == 1 ? load_.options_.threads : 1};
  if (holding_ != Holding::deletes && !load_.key_.empty()) lookup.compared = load_.compared_columns();
  return find_matches(lookup);
}

Result<void> TaskWriter::merge_keyed(const Batch& rows) {
  const bool removing = holding_ == Holding::deletes;
  const KeyIndex index(*rows, load_.key_);
  const std::vector<Match> matches = TG_TRY(find(*rows, index, load_.key_));
  const auto repeats = [&](uint32_t row) {
    return fail(fmt::format("more than one row has the key {}", describe_row(*rows, load_.key_, row)),
                "name a `primary_key` that is unique, and load the table again with `run --full`");
  };

  std::vector<const Match*> current(rows->num_rows());
  std::vector<bool> settled(rows->num_rows());  // By an earlier chunk of deletes.
  for (const Match& match : matches) {
    const Match*& newest = current[match.row];
    if (newest != nullptr && !with_history_) return repeats(match.row);
    if (newest == nullptr || match.seq > newest->seq) newest = &match;
    if (with_history_ && !staged_.matched[match.file].addChecked(match.position)) settled[match.row] = true;
    if (load_.options_.window) staged_.matched[match.file].add(match.position);
  }

  std::map<Op, std::vector<uint32_t>> chosen;
  for (uint32_t row = 0; row < current.size(); ++row) {
    if (index.first_like(row) != row && !removing) return repeats(row);
    const Match* old = current[row] != nullptr && !current[row]->is_delete ? current[row] : nullptr;
    if (removing ? old == nullptr || settled[row] : old != nullptr && old->same) continue;
    if (old != nullptr && !with_history_) staged_.superseded[old->file].add(old->position);
    chosen[removing ? Op::remove : old != nullptr ? Op::update : Op::insert].push_back(row);
  }
  for (const auto& [op, some] : chosen) TG_TRY(write(rows, some, op));
  return {};
}

Result<void> TaskWriter::merge_keyless(const Batch& rows) {
  // Stored rows have no values for new columns, so they are told apart without them. With no others, none can match.
  if (load_.lasting_.empty()) return write(rows, Op::insert);
  const KeyIndex index(*rows, load_.lasting_);
  const auto count = static_cast<uint32_t>(rows->num_rows());
  std::vector<uint32_t> first_unmatched(count, KeyIndex::absent);  // Of each set of equal rows, by its first.
  std::vector<uint32_t> next_equal(count);
  for (uint32_t row = count; row-- > 0;) next_equal[row] = std::exchange(first_unmatched[index.first_like(row)], row);

  std::vector<std::optional<Op>> ops(count, Op::insert);
  for (const Match& match : TG_TRY(find(*rows, index, load_.lasting_))) {
    uint32_t& row = first_unmatched[match.row];
    if (row == KeyIndex::absent || !staged_.matched[match.file].addChecked(match.position)) continue;
    const bool gains =
        std::ranges::any_of(load_.added_, [&](int column) { return rows->column_data()[column]->IsValid(row); });
    if (gains) staged_.superseded[match.file].add(match.position);
    ops[row] = gains ? std::optional(Op::update) : std::nullopt;
    row = next_equal[row];
  }
  std::map<Op, std::vector<uint32_t>> chosen;
  for (uint32_t row = 0; row < count; ++row) {
    if (ops[row]) chosen[*ops[row]].push_back(row);
  }
  for (const auto& [op, some] : chosen) TG_TRY(write(rows, some, op));
  return {};
}

Result<void> TaskWriter::write(const Batch& rows, const std::vector<uint32_t>& chosen, Op op) {
  return write(TG_TRY(take_rows(rows, chosen)), op);
}

Result<void> TaskWriter::write(const Batch& rows, Op op) {
  const int64_t count = rows->num_rows();
  RowCounts& counts = staged_.counts;
  (op == Op::insert ? counts.inserted : op == Op::update ? counts.updated : counts.deleted) += count;
  if (op == Op::remove && !with_history_) return {};

  arrow::ArrayVector columns = rows->columns();
  if (with_history_) {
    const arrow::StringScalar name(op == Op::insert ? "insert" : op == Op::update ? "update" : "delete");
    const arrow::Int64Scalar seq(load_.first_seq_);
    const arrow::TimestampScalar loaded_at(load_.started_at_, timestamptz_type());
    for (const arrow::Scalar* value : std::initializer_list<const arrow::Scalar*>{&name, &seq, &loaded_at}) {
      columns.push_back(TG_TRY(checked(arrow::MakeArrayFromScalar(*value, count))));
    }
  }
  return writer_.write(arrow::RecordBatch::Make(load_.stored_, count, std::move(columns)));
}

}  // namespace tidegate
