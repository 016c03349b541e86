#include "sync/growth.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/arrow_result.h"
#include "iceberg/schema.h"
#include "lake/batches.h"
#include "lake/retype.h"
#include "sources/values/convert.h"

namespace tidegate {
namespace {

bool is_empty(const Evidence& before, const std::string& column) {
  const Evidence* evidence = before.find(column);
  return evidence != nullptr && evidence->is_empty();
}

// Those who glob plain files know of no schema but the files' own.
bool must_rewrite(const Layout& stored, const Evidence& before, const arrow::Field& old, const arrow::Field& fresh) {
  if (old.type()->Equals(fresh.type())) return false;
  if (stored.plain) return true;
  // Iceberg can widen a decimal too, but Polars then refuses the older files.
  const bool is_simple = old.type()->num_fields() == 0 && old.type()->id() != arrow::Type::DECIMAL128;
  if (is_simple && iceberg::reads_as(*old.type(), *fresh.type())) return false;
  return !is_empty(before, old.name()) || std::ranges::contains(stored.key, old.name());
}

Result<void> rewrite(Table& table, const PipelineTable& spec, const Evidence& before, const Schema& columns,
                     int threads) {
  const Convert convert = [&](const Batch& rows, const Schema& schema) -> Result<Batch> {
    Batch kept = rows;
    // Words such as N/A were text only while the column had nothing else.
    for (int i = rows->num_columns(); i-- > 0;) {
      const bool changes = !rows->column(i)->type()->Equals(schema->field(i)->type());
      if (changes && is_empty(before, rows->column_name(i))) kept = TG_TRY(checked(kept->RemoveColumn(i)));
    }
    const Result<Batch> wider = widen(kept, schema, spec.source);
    if (!wider) return fail(ErrorKind::changed, "its stored rows do not fit their new types: " + wider.error().message);
    return conform(*wider, schema);
  };
  TG_TRY(retype(table, columns, spec.partition_by, convert, threads));
  return table.publish();
}

}  // namespace

bool outlasts_reload(const Table& table, const Pipeline& pipeline, const PipelineTable& spec) {
  const Layout stored = table.layout();
  // Only files have a history with no key.
  const bool is_history = pipeline.reader == Reader::files ? stored.mode == WriteMode::append : stored.keeps_versions();
  return is_history && spec.mode == WriteMode::append && stored.plain == pipeline.plain && !table.folder().was_moved();
}

bool needs_rewrite(const Table& table, const Evidence& before, const arrow::Schema& columns) {
  const Layout stored = table.layout();
  return std::ranges::any_of(stored.columns->fields(), [&](const auto& old) {
    const auto fresh = columns.GetFieldByName(old->name());
    return fresh && must_rewrite(stored, before, *old, *fresh);
  });
}

Result<void> grow(Table& table, const PipelineTable& spec, const Evidence& before, const Names& dropped_before,
                  Load::Options& options, Names& notes) {
  const Layout stored = table.layout();
  const Schema incoming = options.layout.columns;
  if (std::ranges::is_permutation(stored.key, options.layout.key)) options.layout.key = stored.key;
  if (stored.key != options.layout.key) {
    return fail(ErrorKind::changed, fmt::format("{}, {}", listing("its primary key was", stored.key),
                                                listing("and is now", options.layout.key)));
  }
  for (const std::string& name : table.unfilled_columns()) {
    if (table.state()->field_ids.contains(name) && !is_empty(before, name))
      return fail(ErrorKind::changed, fmt::format("it was rolled back to before column {} got its type", quote(name)));
  }

  const bool rewrites = needs_rewrite(table, before, *incoming);
  Evolution evolution;
  arrow::FieldVector fields;
  Names said;
  for (const auto& old : stored.columns->fields()) {
    const std::string& name = old->name();
    const auto fresh = incoming->GetFieldByName(name);
    fields.push_back(fresh ? fresh : old->RemoveMetadata());
    if (!fresh) evolution.dropped.push_back(name);
    if (!fresh && !std::ranges::contains(dropped_before, name))
      said.push_back(fmt::format("column {} is left out from now on; its stored values stay in the lake", quote(name)));
    if (!fresh || old->type()->Equals(fresh->type())) continue;
    if (!is_empty(before, name)) {
      said.push_back(
          fmt::format("column {} went from {} to {}", quote(name), type_name(*old->type()), type_name(*fresh->type())));
      continue;
    }
    if (!rewrites) evolution.added.push_back(name);
    if (!before.find(name)->has(Evidence::null_word)) continue;
    const std::string change = fmt::format("column {} has got the type {}", quote(name), type_name(*fresh->type()));
    if (spec.source.strict) {
      return fail(change + ", which would make its stored words such as N/A NULL, and `strict` is set",
                  "list them in `null_values` and reload, or give the column `type: string`");
    }
    said.push_back(change + ", so its stored words such as N/A became NULL");
  }
  if (rewrites) TG_TRY(rewrite(table, spec, before, arrow::schema(fields), options.threads));
  for (const auto& fresh : incoming->fields()) {
    if (stored.columns->GetFieldByName(fresh->name())) continue;
    fields.push_back(fresh);
    evolution.added.push_back(fresh->name());
    said.push_back(fmt::format("column {} is new", quote(fresh->name())));
  }
  options.layout.columns = arrow::schema(std::move(fields));
  options.evolution = std::move(evolution);
  notes.insert(notes.end(), said.begin(), said.end());
  return {};
}

}  // namespace tidegate
