#include "sources/values/value_rows.h"

#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/zone.h"
#include "sources/losses.h"
#include "sources/parse_value.h"

namespace tidegate {
namespace {

using Id = arrow::Type;
using Kind = JsonValue::Kind;

}  // namespace

const ColumnRule* rule_for(const TableSpec& spec, const std::string& column) {
  auto rule = std::ranges::find(spec.columns, column, &ColumnRule::name);
  if (rule == spec.columns.end())
    rule = std::ranges::find(spec.columns, lower(column), [](const ColumnRule& other) { return lower(other.name); });
  return rule == spec.columns.end() ? nullptr : &*rule;
}

Destination destination_of(const TableSpec& spec, const std::string& column, const Evidence& evidence) {
  const ColumnRule* rule = rule_for(spec, column);
  if (rule != nullptr && rule->exclude) return {column, column};
  const bool retyped = rule != nullptr && rule->type;
  return {column, column, retyped ? rule->type : evidence.type(), retyped, retyped ? Evidence() : evidence};
}

Misfit append_text(ColumnBuilder& column, std::string_view text, bool may_round, const std::string& zone) {
  if (column.id() == Id::STRING) {
    column.append_bytes(text);
    return nullptr;
  }
  if (column.id() != Id::TIMESTAMP && column.id() != Id::TIME64) return append_parsed(column, text, may_round);
  const auto parsed = column.id() == Id::TIME64 ? parse_time_of_day(text) : parse_timestamp(text);
  if (!parsed) return append_parsed(column, text, may_round);
  const bool is_local = !zone.empty() && !parsed->has_offset && column.type().Equals(timestamptz_type());
  column.append(is_local ? instant_of(zone, parsed->time) : parsed->time);
  return parsed->exact ? nullptr : column.count_cut_time();
}

[[gnu::noinline]] std::unexpected<Error> refuse_value(const Destination& column, std::string_view value,
                                                      Misfit misfit) {
  return fail(
      fmt::format("column {} ({}): the value {} {}", quote(column.name), type_name(*column.type), quote(value), misfit),
      fmt::format("mend the value, or set `columns: {{{}: {{type: string}}}}` to keep such values as they are",
                  compact_json(column.name)));
}

Result<void> check_width(const Evidence& columns) {
  if (columns.fields().size() <= Evidence::most_columns) return {};
  return fail("there are more than 10,000 columns", "put keys that are data into an object of their own");
}

[[gnu::noinline]] std::unexpected<Error> refuse_null_key(const std::string& column) {
  return fail(fmt::format("the key column {} has no value", quote(column)), "name a `primary_key` that every row has");
}

void ValueRows::Slot::fill(ColumnBuilder& column, const Evidence* evidence) {
  builder = &column;
  holds_json = evidence != nullptr && evidence->has(Evidence::json);
  for (const auto& field : column.type().fields()) {
    const size_t place = places[field->name()] = members.size();
    const std::string name = column.id() == Id::LIST ? "" : field->name();
    members.emplace_back(name).fill(column.members()[place], evidence != nullptr ? evidence->find(name) : nullptr);
  }
}

// Most records have their keys in one order, so `next` is the likeliest.
ValueRows::Slot* ValueRows::Slot::find(std::string_view name, size_t& next) {
  if (next >= members.size() || !is_same_name(members[next].key, name)) [[unlikely]] {
    const auto place = places.find(std::string(name));
    if (place == places.end()) return nullptr;
    next = place->second;
  }
  return &members[next++];
}

ValueRows::ValueRows(const TableSpec& spec, std::vector<Destination> columns)
    : spec_(spec), columns_(std::move(columns)) {
  arrow::FieldVector fields;
  builders_.reserve(columns_.size());
  for (const Destination& column : columns_) {
    slots_.places[column.from] = slots_.members.size();
    Slot& slot = slots_.members.emplace_back(column.from);
    if (!column.type) continue;
    if (column.is_key) keys_.push_back(slots_.members.size() - 1);
    fields.push_back(arrow::field(column.name, column.type));
    slot.fill(builders_.emplace_back(column.type, spec.strict), &column.evidence);
  }
  schema_ = arrow::schema(std::move(fields));
}

[[gnu::noinline]] Misfit ValueRows::append(Slot& slot, const JsonValue& value, bool may_round) {
  ColumnBuilder& column = *slot.builder;
  if (value.is_null()) {
    column.append_null();
    return nullptr;
  }
  if (column.id() == Id::STRUCT) return append_members(slot, value, may_round);
  if (column.id() == Id::LIST) {
    if (value.kind != Kind::list) return "is not a list";
    for (const JsonValue& item : value) {
      if (const Misfit misfit = append(slot.members[0], item, may_round)) return misfit;
    }
    column.end_list();
    return nullptr;
  }
  if (!value.is_nested() && !slot.holds_json) return append_text(column, value.text, may_round, spec_.timezone);
  if (column.id() != Id::STRING) return "holds a list or an object where a single value belongs";
  column.append_bytes(value.json());
  return nullptr;
}

Misfit ValueRows::append_members(Slot& slot, const JsonValue& value, bool may_round) {
  if (value.kind != Kind::object) return "is not an object";
  const int64_t row = slot.builder->length();
  size_t next = 0;
  for (const JsonValue& member : value) {
    Slot* inner = slot.find(member.key, next);
    if (inner == nullptr) return "has a key that its column lacks";
    if (inner->builder->length() > row) return "has a key twice";
    if (const Misfit misfit = append(*inner, member, may_round)) return misfit;
  }
  for (const Slot& inner : slot.members) {
    if (inner.builder->length() == row) inner.builder->append_null();
  }
  slot.builder->end_struct();
  return nullptr;
}

Result<void> ValueRows::append_member(const JsonValue& member, size_t& next) {
  Slot* slot = slots_.find(member.key, next);
  if (slot == nullptr) [[unlikely]]
    return fail("the key " + quote(member.key) + " has no column");
  if (slot->builder == nullptr) return {};
  if (slot->builder->length() > rows_) [[unlikely]]
    return fail("the record has the key " + quote(member.key) + " twice", "mend it, or exclude that column");
  const Destination& column = columns_[next - 1];
  if (member.small >= 0 && slot->builder->id() == Id::INT64) {
    slot->builder->append(member.small);
    return {};
  }
  const bool is_plain = !member.is_null() && !member.is_nested() && !slot->holds_json && slot->members.empty();
  const Misfit misfit = is_plain ? append_text(*slot->builder, member.text, column.retyped, spec_.timezone)
                                 : append(*slot, member, column.retyped);
  if (misfit == nullptr) [[likely]]
    return {};
  return refuse_value(column, member.is_nested() ? member.json() : member.text, misfit);
}

Result<void> ValueRows::end_row() {
  for (const size_t key : keys_) {
    if (builder(key)->has_nulls()) return refuse_null_key(columns_[key].name);
  }
  ++rows_;
  return {};
}

Result<void> ValueRows::fill_row() {
  for (ColumnBuilder& column : builders_) {
    if (column.length() == rows_) column.append_null();
  }
  return end_row();
}

[[gnu::flatten]] Result<void> ValueRows::append(const JsonValue& record, const JsonValue* extra) {
  size_t next = 0;
  for (const JsonValue& member : record) TG_TRY(append_member(member, next));
  if (extra != nullptr) TG_TRY(append_member(*extra, next));
  return fill_row();
}

Result<void> ValueRows::append_some(const JsonValue& record, const Names& keys) {
  size_t next = 0;
  for (const JsonValue& member : record) {
    if (std::ranges::contains(keys, member.key)) TG_TRY(append_member(member, next));
  }
  return fill_row();
}

Result<void> ValueRows::count_mended() {
  ++mended_;
  if (!spec_.strict) return {};
  return fail("a string has an escape for half a character, and `strict` is set", "mend it, or remove `strict`");
}

Batch ValueRows::finish() {
  arrow::ArrayDataVector values;
  for (ColumnBuilder& column : builders_) {
    values.push_back(column.finish());
    if (values.back()->length > rows_) values.back() = values.back()->Slice(0, rows_);
  }
  return arrow::RecordBatch::Make(schema_, std::exchange(rows_, 0), std::move(values));
}

void ValueRows::count_losses(ReadStats& stats) const {
  if (mended_ > 0) stats.losses["an escape for half a character became U+FFFD"] += mended_;
  for (int i = 0; i < schema_->num_fields(); ++i) count_losses_of(schema_->field(i)->name(), builders_[i], stats);
}

}  // namespace tidegate
