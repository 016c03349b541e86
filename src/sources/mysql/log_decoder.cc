#include "sources/mysql/log_decoder.h"

#include <fmt/format.h>
#include <libdeflate.h>

#include <algorithm>

#include "base/random.h"
#include "base/text.h"
#include "sources/mysql/compression.h"

namespace tidegate::mysql {
namespace {

constexpr size_t checksum_size = 4;
constexpr size_t table_id_size = 6;
constexpr size_t most_savepoints = 100'000;
constexpr size_t most_mapped_tables = 4096;

// The ones at the low end of the first byte count the bytes that follow it.
uint64_t short_number(Bytes& bytes) {
  const uint8_t first = bytes.byte();
  const int more = std::countr_one(first);
  return more == 8 ? bytes.number(8) : (bytes.number(more) << 8 | first) >> (more + 1);
}

// A version, a size and the last field that must be understood; then fields, each after its number.
std::optional<Gtid> tagged_gtid(Bytes bytes) {
  for (int i = 0; i < 3; ++i) short_number(bytes);
  const auto is_field = [&](uint64_t number) { return short_number(bytes) == number; };
  if (!is_field(0)) return std::nullopt;
  short_number(bytes);  // Flags.
  if (!is_field(1)) return std::nullopt;
  std::string uuid(16, '\0');
  for (char& byte : uuid) byte = static_cast<char>(short_number(bytes));
  if (!is_field(2)) return std::nullopt;
  const uint64_t number = short_number(bytes) >> 1;  // The lowest bit is its sign.
  if (!is_field(3)) return std::nullopt;
  const std::string tag = lower(bytes.take(short_number(bytes)));
  if (!bytes.ok() || !is_utf8(tag)) return std::nullopt;
  return Gtid{format_uuid(uuid) + (tag.empty() ? "" : ":" + tag), number};
}

// It comes first among a statement's settings, or after its flags.
uint64_t sql_mode_in(Bytes settings) {
  uint8_t code = settings.byte();
  if (code == 0) {
    settings.take(4);
    code = settings.byte();
  }
  return code == 1 ? settings.number(8) : 0;
}

}  // namespace

bool has_sound_checksum(std::string_view event) {
  if (event.size() < EventHeader::length + checksum_size) return false;
  const size_t size = event.size() - checksum_size;
  return libdeflate_crc32(0, event.data(), size) == little_endian(event.substr(size));
}

LogDecoder::LogDecoder(LogPoint start, bool folds_case, std::vector<Follower*> followers)
    : point_(std::move(start)), folds_case_(folds_case), all_(std::move(followers)), waiting_(all_) {
  for (Follower* follower : all_) by_name_.emplace(lower(follower->name().table), follower);
}

bool LogDecoder::begins_transaction(std::string_view event) {
  const auto type = event.size() < EventHeader::length ? EventType() : static_cast<EventType>(event[4]);
  return type == EventType::gtid || type == EventType::anonymous_gtid || type == EventType::tagged_gtid ||
         type == EventType::mariadb_gtid;
}

Result<void> LogDecoder::take(std::string_view event, bool is_verified) {
  const auto header = EventHeader::of(event);
  if (!header || header->size != event.size()) return damaged_event("an event that is not of the size that it gives");
  std::string_view body = event.substr(EventHeader::length);
  if (header->type == EventType::format) {
    TG_TRY(take_format(*header, event));
  } else if (has_checksums_) {
    if (!is_verified && !has_sound_checksum(event)) return damaged_event("an event that does not match its checksum");
    body.remove_suffix(checksum_size);
  }

  if (header->type == EventType::rotate) {
    Bytes bytes(body);
    const uint64_t offset = bytes.number(8);
    if (bytes.empty()) return damaged_event("a rotation to no file");
    end_transaction();
    point_ = {std::string(bytes.rest()), offset};
    file_time_.reset();
    return {};
  }
  if (header->type == EventType::heartbeat || header->type == EventType::heartbeat_v2) return {};
  if (begins_transaction(event)) {
    TG_TRY(begin(*header, body));
  } else if (header->type == EventType::payload) {
    TG_TRY(unpack_transaction(body, [&](std::string_view inner) {
      return dispatch(*EventHeader::of(inner), inner.substr(EventHeader::length));
    }));
  } else {
    TG_TRY(dispatch(*header, body));
  }
  // One large transaction can take a file past 32 bits. The events that describe a file come first even to those
  // who read it from the middle.
  const bool describes_file = header->type == EventType::format || header->type == EventType::start_encryption;
  if (header->end != 0 && !(describes_file && header->end <= point_.offset)) {
    point_.offset += static_cast<uint32_t>(header->end - point_.offset);
  }
  return {};
}

// It ends in the kind of checksum that its file has, and room for one.
Result<void> LogDecoder::take_format(const EventHeader& header, std::string_view event) {
  constexpr size_t header_length_at = EventHeader::length + 56;
  if (event.size() < header_length_at + 2 + checksum_size || event[header_length_at] != EventHeader::length) {
    return damaged_event("a file of a format that is not known");
  }
  const char kind = event[event.size() - checksum_size - 1];
  has_checksums_ = kind != 0;
  std::string closed(event);
  closed[EventHeader::length - 2] &= ~1;  // The flag that the file is in use is not covered.
  if (has_checksums_ && (kind != 1 || !has_sound_checksum(closed))) {
    return damaged_event("a file whose start does not match its checksum");
  }
  file_time_ = header.time;
  for (Follower* follower : all_) follower->see_file(point_.file, header.time);
  return {};
}

Result<void> LogDecoder::begin(const EventHeader& header, std::string_view body) {
  end_transaction();
  Bytes bytes(body);
  if (header.type == EventType::anonymous_gtid) {
    gtid_.reset();
    gtids_.reset();
  } else if (header.type == EventType::tagged_gtid) {
    uuid_.clear();
    gtid_ = tagged_gtid(bytes);
    if (!gtid_) return damaged_event("a tagged GTID that cannot be read");
  } else if (header.type == EventType::mariadb_gtid) {
    constexpr uint8_t prepares_xa = 64;
    const uint64_t number = bytes.number(8);
    gtid_ = Gtid{std::to_string(bytes.number(4)), number, header.server};
    is_xa_ = (bytes.byte() & prepares_xa) != 0;
  } else {
    bytes.byte();
    if (const std::string_view uuid = bytes.take(16); bytes.ok()) {
      if (!gtid_ || uuid != uuid_) gtid_ = Gtid{format_uuid(uuid_ = uuid)};
      gtid_->number = bytes.number(8);
    }
  }
  if (!bytes.ok()) return damaged_event("a GTID that is cut short");
  if (gtid_ && gtids_) gtids_->add(*gtid_);
  std::erase_if(waiting_, [&](Follower* follower) { return follower->begin(point_, gtid_); });
  return {};
}

// Rows with no commit after them are what a crash has left at the end of a file.
void LogDecoder::end_transaction() {
  roll_back_to(settled_);
  settled_ = rows_events_;
  mapped_ids_.clear();
  mapped_.clear();
  savepoints_.clear();
  is_xa_ = false;
}

void LogDecoder::roll_back_to(uint64_t number) {
  if (number == rows_events_) return;
  each_reading(all_, [&](Follower& follower) { follower.roll_back_to(number); });
}

Result<void> LogDecoder::dispatch(const EventHeader& header, std::string_view body) {
  using enum EventType;
  switch (header.type) {
    case table_map: return take_map(body);
    case insert:
    case insert_v1:
    case compressed_insert_v1: return take_rows(header.type, Change::insert, body);
    case update:
    case update_v1:
    case partial_update:
    case compressed_update_v1: return take_rows(header.type, Change::update, body);
    case remove:
    case remove_v1:
    case compressed_remove_v1: return take_rows(header.type, Change::remove, body);
    case query:
    case execute_load:
    case compressed_query: return take_query(header, body);
    case commit: settled_ = is_xa_ ? settled_ : rows_events_; return {};
    case xa_prepare:
      settled_ = rows_events_;
      each_reading(all_, [&](Follower& follower) {
        follower.prepare(xa_id_);
        const bool has_one_phase = body.starts_with('\1');
        if (has_one_phase) follower.resolve(xa_id_, true);
      });
      is_xa_ = false;
      return {};
    case incident:
      for (Follower* follower : all_) {
        if (point_ < follower->from().point) continue;
        follower->note(fail(ErrorKind::unlogged, "the server has noted that its binary log lacks some changes"));
      }
      return {};
    case format:
    case stop:
    case int_variable:
    case append_block:
    case delete_file:
    case random_seed:
    case user_variable:
    case begin_load:
    case ignorable:
    case rows_query:
    case previous_gtids:
    case transaction_context:
    case view_change:
    case annotation:
    case checkpoint:
    case gtid_list:
    case start_encryption: return {};
    default:
      if ((header.flags & EventHeader::may_be_ignored) != 0) return {};
      return fail(
          fmt::format("the binary log has an event of a type that is not known ({})", static_cast<int>(header.type)),
          "nothing was lost: use a later tidegate, or go on from the log's end with `run --full`");
  }
}

Result<void> LogDecoder::take_map(std::string_view body) {
  Bytes bytes(body);
  const uint64_t id = bytes.number(table_id_size);
  bytes.take(2);
  const auto name = [&] {
    const std::string_view text = bytes.take(bytes.byte());
    bytes.byte();
    return text;
  };
  const std::string_view schema = name();
  const std::string_view table = name();
  if (!bytes.ok() || mapped_ids_.size() > most_mapped_tables) return damaged_event("a table map that cannot be read");
  mapped_ids_.push_back(id);
  std::erase_if(mapped_, [&](const auto& entry) { return entry.first == id; });
  for (auto [entry, end] = by_name_.equal_range(lower(table)); entry != end; ++entry) {
    Follower& follower = *entry->second;
    if (!follower.is_reading() || !same_name(schema, follower.name().schema, folds_case_) ||
        !same_name(table, follower.name().table, folds_case_)) {
      continue;
    }
    follower.set_map(bytes.rest());
    mapped_.emplace_back(id, &follower);
  }
  return {};
}

Result<void> LogDecoder::take_rows(EventType type, Change kind, std::string_view body) {
  constexpr uint64_t ends_statement = 1;
  Bytes bytes(body);
  const uint64_t id = bytes.number(table_id_size);
  const uint64_t flags = bytes.number(2);
  const bool is_compressed = type >= EventType::compressed_insert_v1;
  if (type >= EventType::insert && !is_compressed) bytes.take(bytes.number(2) - 2);
  RowImages images{.kind = kind, .width = bytes.packed()};
  const uint64_t bitmap_size = images.width / 8 + (images.width % 8 != 0 ? 1 : 0);
  images.present = bytes.take(bitmap_size);
  if (kind == Change::update) images.present_after = bytes.take(bitmap_size);
  images.rows = bytes.rest();
  if (!bytes.ok() || (!bytes.empty() && !std::ranges::contains(mapped_ids_, id))) {
    return damaged_event("rows that are cut short, or that have no table map");
  }

  ++rows_events_;
  for (const auto& [mapped_id, follower] : mapped_) {
    if (mapped_id != id || !follower->is_reading()) continue;
    if (type == EventType::partial_update) {
      follower->note(
          fail(ErrorKind::unlogged, "an update of it was logged with binlog_row_value_options = PARTIAL_JSON"));
      continue;
    }
    if (is_compressed) {
      if (!inflate_mariadb(bytes.rest(), plain_)) return damaged_event("compressed rows that cannot be unpacked");
      images.rows = plain_;
    }
    follower->take(images, rows_events_, is_xa_);
  }
  if ((flags & ends_statement) != 0) {
    mapped_ids_.clear();
    mapped_.clear();
  }
  return {};
}

Result<void> LogDecoder::take_query(const EventHeader& header, std::string_view body) {
  Bytes bytes(body);
  bytes.take(8);  // Its thread, and how long it took.
  const uint8_t schema_size = bytes.byte();
  const bool had_error = bytes.number(2) != 0;
  const uint64_t settings_size = bytes.number(2);
  if (header.type == EventType::execute_load) bytes.take(13);
  const uint64_t sql_mode = sql_mode_in(Bytes(bytes.take(settings_size)));
  const std::string_view schema = bytes.take(schema_size);
  bytes.byte();
  const bool is_compressed = header.type == EventType::compressed_query;
  if (!bytes.ok() || (is_compressed && !inflate_mariadb(bytes.rest(), plain_))) {
    return damaged_event("a statement that cannot be read");
  }
  const std::string_view sql = is_compressed ? plain_ : bytes.rest();
  if (sql == "BEGIN") return {};
  constexpr uint64_t ansi_quotes = 1U << 2;
  constexpr uint64_t no_backslash_escapes = 1U << 20;
  take_statement(Statement(sql, schema, (sql_mode & no_backslash_escapes) == 0, (sql_mode & ansi_quotes) != 0),
                 had_error || (header.flags & EventHeader::uses_temporary_table) != 0);
  return {};
}

void LogDecoder::take_statement(const Statement& statement, bool is_doubtful) {
  using enum Statement::Control;
  switch (const Statement::Control control = statement.control()) {
    case begin: break;
    case commit: settled_ = is_xa_ ? settled_ : rows_events_; break;
    case rollback: roll_back_to(settled_); break;
    case savepoint:
      // A savepoint that is forgotten counts as the start of the transaction.
      if (savepoints_.size() >= most_savepoints) savepoints_.clear();
      savepoints_[statement.subject()] = rows_events_;
      break;
    case rollback_to: {
      const auto found = savepoints_.find(statement.subject());
      roll_back_to(found == savepoints_.end() ? settled_ : found->second);
      break;
    }
    case xa_start: is_xa_ = true; break;
    case xa_end: xa_id_ = statement.subject(); break;
    case xa_commit:
    case xa_rollback:
      each_reading(all_, [&](Follower& follower) { follower.resolve(statement.subject(), control == xa_commit); });
      break;
    case none:
      each_reading(all_,
                   [&](Follower& follower) { follower.apply(statement, folds_case_, is_doubtful, point_, settled_); });
      break;
  }
}

}  // namespace tidegate::mysql
