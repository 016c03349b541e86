#include "sources/postgres/log/table_decoder.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidegate::postgres {
namespace {

using Kind = pgoutput::Value::Kind;
using pgoutput::Tag;

std::vector<Output> outputs_of(const DecodedTable& table) {
  std::vector<Output> outputs;
  outputs.reserve(table.columns.size());
  for (const DecodedTable::Column& column : table.columns) outputs.push_back(column.output);
  return outputs;
}

std::unexpected<Error> unlogged(std::string message) { return fail(ErrorKind::unlogged, std::move(message)); }

}  // namespace

TableDecoder::TableDecoder(DecodedTable table, ChangeSink& sink)
    : table_(std::move(table)),
      has_key_(std::ranges::any_of(table_.columns, &DecodedTable::Column::is_key)),
      changes_(outputs_of(table_), table_.strict, sink) {}

Result<void> TableDecoder::check_identity(const pgoutput::Relation& relation) const {
  const auto is_identified = [&](const DecodedTable::Column& column) {
    const auto sent = std::ranges::find(relation.columns, column.output.name, &pgoutput::Relation::Column::name);
    return !column.is_key || (sent != relation.columns.end() && sent->identifies);
  };
  if (has_key_ ? std::ranges::all_of(table_.columns, is_identified) : relation.sends_whole_rows) return {};
  return unlogged("it has had another replica identity since the last run");
}

Result<void> TableDecoder::check_partition(uint32_t oid, const pgoutput::Relation& partition) const {
  if (!table_.partitions.contains(oid) && !table_.will_be_copied)
    return unlogged("a partition has come and gone since the last run");
  return check_identity(partition);
}

Result<void> TableDecoder::bind(const pgoutput::Relation& relation) {
  const auto altered = [](const std::string& name) {
    return unlogged(fmt::format("column {} has been renamed or altered since the last run", quote(name)));
  };
  std::vector<size_t> places(table_.columns.size(), missing);
  auto next = table_.columns.begin();  // Columns keep their order, so one that is out of it has another's name.
  for (size_t place = 0; place < relation.columns.size(); ++place) {
    const pgoutput::Relation::Column& sent = relation.columns[place];
    if (std::ranges::contains(table_.unwanted, sent.name)) continue;
    next =
        std::find_if(next, table_.columns.end(), [&](const auto& column) { return column.output.name == sent.name; });
    if (next == table_.columns.end() || (next->type != sent.type && !table_.will_be_copied)) return altered(sent.name);
    places[next++ - table_.columns.begin()] = place;
  }
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] == missing && !table_.columns[i].is_new) return altered(table_.columns[i].output.name);
  }
  TG_TRY(check_identity(relation));
  places_ = std::move(places);
  width_ = relation.columns.size();
  return {};
}

// A large value that an update left as it was is not sent again, though `old_row` may have it.
Result<void> TableDecoder::append_row(const Row& row, const Row& old_row, bool key_only) {
  for (size_t i = 0; i < places_.size(); ++i) {
    const DecodedTable::Column& column = table_.columns[i];
    ColumnBuilder& builder = changes_.column(i);
    pgoutput::Value value;
    if (places_[i] != missing && (column.is_key || !key_only)) value = row[places_[i]];
    if (value.kind == Kind::unsent && !old_row.empty() && old_row[places_[i]].kind == Kind::text) {
      value = old_row[places_[i]];
    }
    if (value.kind == Kind::text) [[likely]] {
      if (const Misfit misfit = append_text(column.output, column.form, builder, value.text)) [[unlikely]] {
        if (misfit == unknown_label.data()) return unlogged("a label of an enum has been renamed");
        return refuse_value(column.output, name_row(row), std::string(value.text), misfit);
      }
    } else if (column.is_key || (value.kind == Kind::unsent && !has_key_)) {
      return unlogged(fmt::format("the log has a change without a value for column {}", quote(column.output.name)));
    } else if (value.kind == Kind::unsent) {
      changes_.leave_unsent(i);
    } else {
      builder.append_null();
    }
  }
  return {};
}

std::string TableDecoder::name_row(const Row& row) const {
  Names parts;
  for (size_t i = 0; i < places_.size(); ++i) {
    if (places_[i] == missing || (has_key_ ? !table_.columns[i].is_key : i > 1)) continue;
    parts.push_back(
        printable(table_.columns[i].output.name + "=" + std::string(utf8_prefix(row[places_[i]].text, 60))));
  }
  return join(parts, ", ");
}

Result<void> TableDecoder::take(const pgoutput::Message& message, int64_t bytes) {
  if (message.tag == Tag::truncate) return changes_.truncate();
  const Row& old_row = message.old_row;
  const Row& new_row = message.new_row;
  const bool needs_old = message.tag == Tag::remove || (message.tag == Tag::update && !has_key_);
  if ((old_row.size() != width_ && (needs_old || !old_row.empty())) ||
      (new_row.size() != width_ && message.tag != Tag::remove)) {
    return pgoutput::broken_stream();
  }
  if (message.tag == Tag::remove) {
    TG_TRY(append_row(old_row, {}, has_key_));
    return changes_.end_change(Change::remove, bytes);
  }

  bool moves = needs_old;
  for (size_t i = 0; !old_row.empty() && !moves && i < places_.size(); ++i) {
    if (!table_.columns[i].is_key) continue;
    moves = new_row[places_[i]].kind != Kind::unsent && new_row[places_[i]] != old_row[places_[i]];
  }
  if (moves) {
    TG_TRY(append_row(old_row, {}, has_key_));
    changes_.end_old_key();
  }
  TG_TRY(append_row(new_row, old_row, false));
  const bool is_new_row = message.tag == Tag::insert || !has_key_;
  return changes_.end_change(is_new_row ? Change::insert : moves ? Change::move : Change::update, bytes);
}

}  // namespace tidegate::postgres
