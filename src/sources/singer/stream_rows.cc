#include "sources/singer/stream_rows.h"

#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <fmt/format.h>

#include <algorithm>

#include "sources/singer/json_schema.h"

namespace tidegate {
namespace {

constexpr std::string_view deleted_column = "_sdc_deleted_at";

Names names_in(const JsonValue* list) {
  Names names;
  if (list == nullptr) return names;
  if (!list->is_nested() && !list->text.empty()) names.emplace_back(list->text);
  for (const JsonValue& name : *list) {
    if (!std::ranges::contains(names, name.text)) names.emplace_back(name.text);
  }
  return names;
}

int count_times(const arrow::DataType& type) {
  int count = arrow::is_temporal(type.id()) ? 1 : 0;
  for (const auto& member : type.fields()) count += count_times(*member->type());
  return count;
}

bool is_alike(const Destination& a, const Destination& b) {
  return (a.type ? b.type && a.type->Equals(b.type) : !b.type) && a.is_key == b.is_key &&
         a.evidence.has(Evidence::json) == b.evidence.has(Evidence::json);
}

}  // namespace

StreamRows::StreamRows(const TableSpec& spec, Evidence known, Names key, VisitChanges on_changes)
    : spec_(spec),
      columns_(std::move(known)),
      key_(spec.primary_key.value_or(std::move(key))),
      on_changes_(std::move(on_changes)) {}

Result<void> StreamRows::declare(const JsonValue& message) {
  const JsonValue* schema = message.find("schema");
  if (schema == nullptr || schema->kind != JsonValue::Kind::object) return fail("its SCHEMA has no schema");
  std::string text = message.json();
  if (text == declared_) return {};
  declared_ = std::move(text);
  seen_version_.reset();
  const JsonValue* declared_key = message.find("key_properties");
  const Names key = spec_.primary_key.value_or(declared_key != nullptr ? names_in(declared_key) : key_);
  if (!std::ranges::is_permutation(key, key_) && count_ > 0) {
    return fail(fmt::format("{}, {}", listing("its key was", key_), listing("and a later SCHEMA makes it", key)),
                "set `primary_key` to the one that holds");
  }
  if (count_ == 0) key_ = key;
  columns_.add(TG_TRY(declared_columns(*schema)));
  return fit_columns();
}

Result<void> StreamRows::fit_columns() {
  for (const std::string& name : key_) columns_.field(name);
  TG_TRY(check_width(columns_));
  may_delete_ = !key_.empty() && !spec_.endpoint && columns_.find(deleted_column) != nullptr;
  std::vector<Destination> wanted;
  for (const auto& [name, evidence] : columns_.fields()) {
    Destination& column = wanted.emplace_back(destination_of(spec_, name, evidence));
    column.is_key = std::ranges::contains(key_, name);
    if (column.is_key && !column.type)
      return spec_.wrong("columns", fmt::format("excludes {}, which its key needs", quote(name)),
                         "keep that column, or set `primary_key`");
    if (name.empty() && column.type)
      return fail("a field has no name", R"(leave it out with `columns: {"": {exclude: true}}`)");
  }
  if (rows_ && std::ranges::equal(wanted, rows_->columns(), is_alike)) return {};
  TG_TRY(flush());
  if (rows_) rows_->count_losses(earlier_);
  for (size_t i = 0; (count_ > 0 || goes_on_) && i < rows_->columns().size(); ++i) {
    const Type& before = rows_->columns()[i].type;
    if (!before || count_times(*wanted[i].type) >= count_times(*before)) continue;
    const std::string change = fmt::format("column {} went from {} to {}", quote(wanted[i].name), type_name(*before),
                                           type_name(*wanted[i].type));
    if (spec_.strict)
      return fail(change + ", which would respell its times, and `strict` is set", "give it `type: string`");
    notes_.push_back(change + ", so its earlier times are spelled as ISO 8601; `type: string` keeps them as they come");
  }
  rows_.emplace(spec_, std::move(wanted));
  return {};
}

Result<void> StreamRows::append(const JsonValue& record, const JsonValue* version, bool was_mended) {
  const bool zoned = !spec_.timezone.empty();
  bool learnt = columns_.see_members(record, zoned);
  JsonValue stamp;
  const bool is_stamped = version != nullptr && record.find(version_column) == nullptr;
  if (is_stamped) {
    stamp = {.kind = JsonValue::Kind::number, .key = version_column, .text = version->text};
    if (!seen_version_ || *seen_version_ != stamp.text) {
      if (!parse_integer(stamp.text)) return fail("a record's version is not a whole number");
      learnt |= columns_.field(version_column).see(stamp, zoned);
      seen_version_ = std::string(stamp.text);
    }
  }
  if (learnt || !rows_) TG_TRY(fit_columns());
  if (was_mended) TG_TRY(rows_->count_mended());
  const JsonValue* deleted_at = may_delete_ ? record.find(deleted_column) : nullptr;
  const bool removes = deleted_at != nullptr && !deleted_at->text.empty();
  TG_TRY(removes ? rows_->append_some(record, key_) : rows_->append(record, is_stamped ? &stamp : nullptr));
  kinds_.push_back(removes ? Change::remove : Change::update);
  ++count_;
  return {};
}

Result<void> StreamRows::flush() {
  if (kinds_.empty()) return {};
  return on_changes_({.rows = rows_->finish(), .kinds = std::exchange(kinds_, {})});
}

Schema StreamRows::schema() const { return rows_->schema(); }

std::map<std::string, int64_t> StreamRows::losses() const {
  ReadStats all = earlier_;
  if (rows_) rows_->count_losses(all);
  return all.losses;
}

}  // namespace tidegate
