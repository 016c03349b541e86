#include "sources/mysql/table_changes.h"

#include <fmt/format.h>

#include <algorithm>

#include "sources/mysql/event.h"

namespace tidegate::mysql {
namespace {

std::unexpected<Error> unlogged(std::string reason) { return fail(ErrorKind::unlogged, std::move(reason)); }

std::unexpected<Error> other_columns() {
  return unlogged("its columns are not those that the binary log leads one to expect");
}

size_t count_bits(std::string_view bitmap, size_t width) {
  size_t count = 0;
  for (size_t i = 0; i < std::min(width, 8 * bitmap.size()); ++i) count += bit_at(bitmap, i) ? 1 : 0;
  return count;
}

}  // namespace

TableChanges::TableChanges(const FollowedTable& table, Names columns, ChangeSink& sink)
    : table_(table), columns_(std::move(columns)), changes_(table.outputs, table.strict, sink) {}

const FollowedTable::Column* TableChanges::find(std::string_view name) const {
  const auto found =
      std::ranges::find_if(table_.columns, [&](const auto& column) { return same_name(column.name, name, true); });
  return found == table_.columns.end() ? nullptr : &*found;
}

Result<void> TableChanges::set_map(std::string_view map) {
  if (map == map_ && !map.empty()) return {};
  logged_ = TG_TRY(parse_table_map(map));
  if (logged_.size() < columns_.size() || logged_.size() > columns_.size() + table_.hidden_columns) {
    return other_columns();
  }
  for (size_t i = 0; i < columns_.size(); ++i) {
    const FollowedTable::Column* column = find(columns_[i]);
    if (column != nullptr && !logged_[i].is(column->type)) return other_columns();
    if (!logged_[i].name.empty() && logged_[i].name != columns_[i]) return other_columns();
  }
  feeds_.clear();
  for (const Output& output : table_.outputs) {
    const size_t place = std::ranges::find(columns_, output.name) - columns_.begin();
    Feed& feed = feeds_.emplace_back(place, find(output.name), std::ranges::contains(table_.key, output.name));
    if (place < columns_.size()) {
      feed.value.emplace(logged_[place], feed.column->type, changes_.column(feeds_.size() - 1));
    } else if (feed.is_key) {
      return other_columns();
    }
  }
  first_.resize(logged_.size());
  second_.resize(logged_.size());
  map_ = map;
  return {};
}

// The server drops columns before it adds any. A column that comes and goes again, or goes and comes, cannot be
// matched with the catalog's.
Result<void> TableChanges::alter(const std::vector<ColumnStep>& steps) {
  const auto place_of = [&](const std::string& name) {
    return std::ranges::find_if(columns_, [&](const std::string& column) { return same_name(column, name, true); });
  };
  for (const ColumnStep& step : steps) {
    if (step.adds) continue;
    // With no key a row is known by all its values, and the lake keeps those of a dropped column.
    if (place_of(step.name) == columns_.end() || find(step.name) != nullptr || table_.key.empty()) {
      return unlogged(fmt::format("its column {} was dropped", quote(step.name)));
    }
    columns_.erase(place_of(step.name));
  }
  for (const ColumnStep& step : steps) {
    if (!step.adds) continue;
    has_added_ = true;
    const FollowedTable::Column* column = find(step.name);
    const bool is_first = step.after == "";
    if (column == nullptr || place_of(step.name) != columns_.end() ||
        (step.after && !is_first && place_of(*step.after) == columns_.end())) {
      return unlogged(fmt::format("its column {} was added and then changed", quote(step.name)));
    }
    columns_.insert(is_first     ? columns_.begin()
                    : step.after ? place_of(*step.after) + 1
                                 : columns_.end(),
                    column->name);
  }
  map_.clear();
  return {};
}

Result<void> TableChanges::check_columns() const {
  if (std::ranges::equal(columns_, table_.columns, {}, {}, &FollowedTable::Column::name)) return {};
  return other_columns();
}

// A bit for each column that is present, set if it is NULL, and then the other values.
bool TableChanges::split(Bytes& bytes, std::string_view present, size_t present_count, Image& image) const {
  const std::string_view nulls = bytes.take((present_count + 7) / 8);
  if (!bytes.ok()) return false;
  for (size_t i = 0, seen = 0; i < image.size(); ++i) {
    if (!bit_at(present, i)) {
      image[i] = {};
    } else if (bit_at(nulls, seen++)) {
      image[i] = {Cell::State::null};
    } else {
      const LoggedColumn& column = logged_[i];
      image[i] = {Cell::State::value, bytes.take(column.prefix == 0 ? column.size : bytes.number(column.prefix))};
    }
  }
  return bytes.ok();
}

Result<void> TableChanges::take(const RowImages& images) {
  if (map_.empty() || images.width != logged_.size()) return damaged_event("rows that do not fit their table map");
  const size_t first_count = count_bits(images.present, images.width);
  const size_t second_count = count_bits(images.present_after, images.width);
  // Such a row takes no bytes, so not even their number is known.
  if (first_count == 0) return unlogged("the binary log has a row of it with no values");
  for (Bytes bytes(images.rows); !bytes.empty();) {
    const int64_t left = std::ssize(bytes.rest());
    const bool is_update = images.kind == Change::update;
    if (!split(bytes, images.present, first_count, first_) ||
        (is_update && !split(bytes, images.present_after, second_count, second_))) {
      return damaged_event("a row that is cut short");
    }
    const int64_t size = left - std::ssize(bytes.rest());
    if (is_update) {
      TG_TRY(take_update(size));
    } else {
      TG_TRY(append_row(first_, images.kind));
      TG_TRY(changes_.end_change(images.kind, size));
    }
  }
  return {};
}

Result<void> TableChanges::take_update(int64_t bytes) {
  bool moves = false;
  bool is_partial = false;
  bool repeats_key = true;
  for (const Feed& feed : feeds_) {
    if (!feed.value) continue;
    const Cell& before = first_[feed.place];
    Cell& after = second_[feed.place];
    is_partial = is_partial || after.state == Cell::State::absent;
    repeats_key = repeats_key && (!feed.is_key || after.state != Cell::State::absent);
    // What the second image lacks has not changed, unless it is computed from what has.
    if (after.state == Cell::State::absent && !feed.column->is_generated) after = before;
    moves = moves || (feed.is_key && (after.state != before.state || after.bytes != before.bytes));
  }
  // MariaDB logs a REPLACE as an update of the columns that it names, though it resets the others.
  if (is_partial && repeats_key && table_.is_mariadb && !table_.key.empty()) {
    return unlogged(
        "a row was logged in part, as binlog_row_image allows unless it is FULL, and may have been replaced");
  }
  if (moves || table_.key.empty()) TG_TRY(append_row(first_, Change::remove));
  if (moves) changes_.end_old_key();
  if (table_.key.empty()) TG_TRY(changes_.end_change(Change::remove, 0));
  const Change kind = moves ? Change::move : table_.key.empty() ? Change::insert : Change::update;
  TG_TRY(append_row(second_, kind));
  return changes_.end_change(kind, bytes);
}

Result<void> TableChanges::append_row(const Image& image, Change kind) {
  const bool key_alone = kind == Change::remove && !table_.key.empty();
  for (size_t i = 0; i < feeds_.size(); ++i) {
    Feed& feed = feeds_[i];
    if (!feed.value || (key_alone && !feed.is_key) || image[feed.place].state == Cell::State::null) {
      changes_.column(i).append_null();
    } else if (image[feed.place].state == Cell::State::value) {
      if (const Misfit misfit = feed.value->append(image[feed.place].bytes)) [[unlikely]] {
        return refuse(i, image, misfit);
      }
    } else if ((kind == Change::update || kind == Change::move) && !feed.is_key && !feed.column->is_generated) {
      changes_.leave_unsent(i);
    } else {
      return unlogged(
          fmt::format("a row was logged without its column {}, as binlog_row_image allows unless it is FULL",
                      quote(feed.column->name)));
    }
  }
  return {};
}

std::unexpected<Error> TableChanges::refuse(size_t output, const Image& image, Misfit misfit) {
  if (misfit == std::string_view(unknown_label)) {
    return unlogged(
        fmt::format("the catalog does not have a label of its column {} exactly, nor does the binary log "
                    "unless binlog_row_metadata is FULL",
                    quote(table_.outputs[output].name)));
  }
  if (has_added_) return unlogged("a value does not fit since a column was added, whose type may have changed");
  Names parts;
  for (size_t i = 0; i < feeds_.size(); ++i) {
    const Feed& feed = feeds_[i];
    if (!feed.value || !(table_.key.empty() ? i < 2 : feed.is_key)) continue;
    ColumnBuilder column(table_.outputs[i].type, false);
    LoggedValue value(logged_[feed.place], feed.column->type, column);
    if (image[feed.place].state == Cell::State::value && value.append(image[feed.place].bytes) == nullptr) {
      parts.push_back(describe_value(table_.outputs[i], column));
    }
  }
  return refuse_value(table_.outputs[output], join(parts, ", "), feeds_[output].value->writer().refused(), misfit);
}

}  // namespace tidegate::mysql
