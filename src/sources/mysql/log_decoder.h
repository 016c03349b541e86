#pragma once

#include <map>
#include <vector>

#include "sources/mysql/event.h"
#include "sources/mysql/follower.h"

namespace tidegate::mysql {

bool has_sound_checksum(std::string_view event);

// Takes the events of a binary log, and gives each follower what concerns its table. It does no I/O.
class LogDecoder {
 public:
  // `followers` must outlive it. The events are those that a server sends from `start` on.
  LogDecoder(LogPoint start, bool folds_case, std::vector<Follower*> followers);

  // Whether `event` is the first of a transaction, so that `point` lies between two.
  static bool begins_transaction(std::string_view event);

  // A failure that concerns one table is its follower's. After any other the decoder must not be used again.
  Result<void> take(std::string_view event, bool is_verified = false);  // By has_sound_checksum.

  // False if rows or table maps have come that nothing has committed yet.
  bool is_between_transactions() const { return settled_ == rows_events_ && mapped_ids_.empty() && !is_xa_; }

  // Call if the events that follow come from a new stream, which starts at `point`.
  void restart() { has_checksums_ = false; }

  // Call where the read stops.
  void end_transaction();

  const LogPoint& point() const { return point_; }  // After the last event.
  std::optional<uint32_t> file_time() const { return file_time_; }

  // Of the transactions taken. Nothing once one had none.
  const std::optional<GtidSet>& gtids() const { return gtids_; }

 private:
  using Followers = std::vector<Follower*>;

  Result<void> take_format(const EventHeader& header, std::string_view event);
  Result<void> dispatch(const EventHeader& header, std::string_view body);
  Result<void> begin(const EventHeader& header, std::string_view body);
  Result<void> take_map(std::string_view body);
  Result<void> take_rows(EventType type, Change kind, std::string_view body);
  Result<void> take_query(const EventHeader& header, std::string_view body);
  void take_statement(const Statement& statement, bool is_doubtful);
  void roll_back_to(uint64_t number);

  template <typename Visit>
  static void each_reading(const Followers& followers, const Visit& visit) {
    for (Follower* follower : followers) {
      if (follower->is_reading()) visit(*follower);
    }
  }

  LogPoint point_;
  bool folds_case_;
  Followers all_;
  Followers waiting_;  // For which not every transaction is new yet.
  std::multimap<std::string, Follower*, std::less<>> by_name_;
  bool has_checksums_ = false;
  std::optional<uint32_t> file_time_;
  std::optional<GtidSet> gtids_{GtidSet()};
  std::optional<Gtid> gtid_;
  std::string uuid_;  // The bytes that `gtid_` was last spelled from.
  std::string plain_;

  // The rest are of the open transaction.
  std::vector<uint64_t> mapped_ids_;
  std::vector<std::pair<uint64_t, Follower*>> mapped_;
  uint64_t rows_events_ = 0;  // Counts on through the whole read, as the next two do.
  uint64_t settled_ = 0;      // The rows events up to this one are committed, prepared or dealt with.
  std::map<std::string, uint64_t> savepoints_;
  bool is_xa_ = false;
  std::string xa_id_;
};

}  // namespace tidegate::mysql
