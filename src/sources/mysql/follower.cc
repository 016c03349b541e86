#include "sources/mysql/follower.h"

#include <fmt/format.h>

#include <algorithm>

namespace tidegate::mysql {
namespace {

constexpr size_t most_held_bytes = size_t{32} << 20;
constexpr const char* gtid_hint = "keep GTIDs on, on every server, and promote only a replica that has caught up";

}  // namespace

std::unexpected<Error> lost_position(const LogPosition& position, std::string_view reason, std::string hint) {
  return fail(ErrorKind::lost,
              fmt::format("its changes since {} cannot be had: {}", printable(position.point.text()), reason),
              std::move(hint));
}

Follower::Follower(const FollowedTable& table, LogPosition from, ChangeSink& sink)
    : table_(table), from_(std::move(from)), changes_(table, from_.columns, sink) {}

void Follower::start_by_gtid(const std::string& file, const GtidSet& before) {
  by_gtid_ = true;
  from_.point = {file};
  for (const auto& [domain, last] : from_.gtids->domains()) {
    if (!before.domains().contains(domain) || before.domains().at(domain) != last) unreached_.insert(domain);
  }
}

void Follower::note(Result<void> outcome) {
  if (!has_failed() && !outcome) outcome_ = std::move(outcome);
}

void Follower::see_file(const std::string& file, uint32_t time) {
  if (by_gtid_ || file != from_.point.file || time == from_.file_time) return;
  note(lost_position(from_, "the file of that name is another, so the log was reset or the server replaced",
                     "do not reset the binary log, and give each server a server_id of its own"));
}

bool Follower::begin(const LogPoint& point, const std::optional<Gtid>& gtid) {
  is_reading_ = point >= from_.point;
  if (!by_gtid_ || !is_reading_) return is_reading_;
  if (!gtid) {
    note(lost_position(from_, "the server is another, and has transactions with no GTID", gtid_hint));
  } else if (!gtid->server) {
    is_reading_ = !from_.gtids->contains(*gtid);
  } else if (unreached_.contains(gtid->source)) {
    is_reading_ = false;
    if (from_.gtids->domains().at(gtid->source) == GtidSet::Last{*gtid->server, gtid->number}) {
      unreached_.erase(gtid->source);
    }
  }
  return false;
}

void Follower::take(const RowImages& images, uint64_t number, bool is_xa) {
  last_rows_ = number;
  if (!is_xa) return note(changes_.take(images));
  const size_t size = sizeof(HeldRows) + changes_.map().size() + images.rows.size();
  open_.is_whole = open_.is_whole && held_bytes_ + size <= most_held_bytes;
  if (!open_.is_whole) return;
  open_.bytes += size;
  held_bytes_ += size;
  open_.events.push_back({changes_.map(), images.kind, images.width, std::string(images.present),
                          std::string(images.present_after), std::string(images.rows)});
}

// The log keeps rows that were rolled back if their transaction also wrote to a table that cannot roll back.
void Follower::roll_back_to(uint64_t number) {
  if (last_rows_ <= number) return;
  note(fail(ErrorKind::unlogged, "the binary log has changes to it that were then rolled back"));
}

void Follower::prepare(const std::string& id) {
  if (open_.events.empty() && open_.is_whole) {
    from_.harmless.push_back(id);
  } else {
    prepared_[id] = std::exchange(open_, {});
  }
}

void Follower::resolve(const std::string& id, bool commits) {
  if (std::erase(from_.harmless, id) > 0) return;
  const auto held = prepared_.extract(id);
  if (held) held_bytes_ -= held.mapped().bytes;
  if (!commits) return;
  if (!held || !held.mapped().is_whole) {
    return note(fail(ErrorKind::unlogged, "an XA transaction that may have written to it has committed, and was " +
                                              std::string(held ? "too large to hold" : "prepared before this read")));
  }
  for (const HeldRows& event : held.mapped().events) {
    if (outcome_) set_map(event.map);
    if (outcome_) note(changes_.take({event.kind, event.width, event.present, event.present_after, event.rows}));
  }
}

void Follower::apply(const Statement& statement, bool folds_case, bool is_doubtful, const LogPoint& point,
                     uint64_t settled) {
  Effect effect = statement.effect_on(table_.name, folds_case);
  // While no index enforces the key, one row can take another's place.
  if (!table_.key.empty() && statement.may_drop_key(table_.name, folds_case, table_.key_is_primary)) {
    effect.kind = Effect::Kind::unknown;
  }
  if (effect.kind == Effect::Kind::none) return;
  const std::string where = fmt::format("{} at {}", statement.verb(), printable(point.text()));
  const char* cure = "see to it that no session runs SET binlog_format: it must stay 'ROW'";
  if (effect.kind == Effect::Kind::writes_elsewhere) {
    warning_ = fmt::format(
        "the {} was logged as a statement. If it reached this table through a trigger, a view or a function, only "
        "`run --full` brings those changes; {}",
        where, cure);
  } else if (effect.kind == Effect::Kind::writes) {
    note(fail(ErrorKind::changed, fmt::format("the {} names it, and was logged as a statement and not as rows", where),
              cure));
  } else if (effect.kind == Effect::Kind::unknown || is_doubtful) {
    note(fail(ErrorKind::unlogged,
              fmt::format("the {} may have changed its rows, and the log does not say how", where)));
  } else {
    note(effect.kind == Effect::Kind::truncates ? changes_.truncate() : changes_.alter(effect.steps));
  }
  if (!outcome_ && outcome_.error().kind == ErrorKind::unlogged && table_.keeps_versions && !changes_.has_added() &&
      last_rows_ <= settled) {
    halt_ = {point, std::exchange(outcome_, {}).error().message};
  }
}

Result<TableRead> Follower::finish(const LogPosition& reached, bool is_end) {
  if (!unreached_.empty()) {
    note(lost_position(from_, "the server is another, and lacks transactions that the table has", gtid_hint));
  }
  if (is_end) note(changes_.check_columns());
  TG_TRY(outcome_);
  LogPosition position = from_;
  if (halt_) {
    position.point = halt_->point;
    auto changes = TG_TRY(changes_.finish());
    TableRead read{position.to_json(), std::move(changes), {}, halt_->cause};
    if (is_end) {
      read.warnings.push_back(fmt::format("of its changes after {}, its history gets only the net effect",
                                          printable(position.point.text())));
    }
    return read;
  }
  if (reached.point > from_.point) {
    position.point = reached.point;
    position.server = reached.server;
    position.file_time = reached.file_time;
    position.columns = changes_.columns();
    if (position.gtids && reached.gtids) position.gtids->add(*reached.gtids);
    // They may have been turned on since. At the end they are all that MySQL has had.
    if (!reached.gtids || (!position.gtids && is_end && !table_.is_mariadb)) position.gtids = reached.gtids;
  }
  auto changes = TG_TRY(changes_.finish());
  return TableRead{position.to_json(), std::move(changes), warning_ ? Names{*warning_} : Names()};
}

}  // namespace tidegate::mysql
