#include "sync/tap_session.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/interrupt.h"
#include "base/parallel.h"
#include "sources/singer/batch_files.h"
#include "sources/singer/state_text.h"

namespace tidegate {
namespace {

constexpr size_t most_unflushed_bytes = size_t{4} << 20;
constexpr size_t most_streams = 10'000;

// Commits grow with the load, so that a long one does not make thousands.
constexpr int64_t least_commit_bytes = int64_t{32} << 20;
constexpr int64_t most_commit_bytes = int64_t{1} << 30;

constexpr const char* broken_hint = "nothing is lost: the next run goes on from the last saved state";

}  // namespace

TapSession::TapSession(const RunContext& context, const SourceSpec& source, Tap& tap, TapState saved)
    : context_(context), source_(source), tap_(tap), catalog_flag_(saved.catalog_flag), saved_(std::move(saved)) {}

TapSession::~TapSession() = default;

TapTable& TapSession::add(PipelineTable spec, Names streams, const std::optional<Names>& key) {
  TapTable& table = tables_.emplace_back(context_, std::move(spec), std::move(streams), room_);
  table.open(key);
  is_partial_ = is_partial_ || !table.is_open();
  know_of(table.streams());
  for (const std::string& stream : table.streams()) {
    TapTable*& taker = by_stream_[stream];
    if (table.is_open() && std::exchange(taker, &table) != nullptr) ambiguous_.insert(stream);
  }
  return table;
}

std::string TapSession::without_bookmarks(const std::string& state, const Names& streams) const {
  if (streams.empty()) return state;
  return can_split(state, streams_) ? with_bookmarks_of(state, "", streams) : "";
}

Result<std::string> TapSession::begin(bool is_partial) {
  is_partial_ = is_partial_ || is_partial;
  TapState mended = saved_;
  Names lacking;    // Their tables lack records that the saved state covers.
  Names restarted;  // They are sent from their start, this once.
  if (context_.pipeline().tables.empty())
    std::ranges::copy(std::exchange(mended.left_out, {}), std::back_inserter(lacking));
  know_of(lacking);
  bool goes_on = tables_.empty() && !context_.options.full;
  for (TapTable& table : tables_) {
    if (!table.is_open()) continue;
    const auto commits = saved_.commits.find(table.spec().name);
    const bool is_listed = commits != saved_.commits.end();
    const bool lacks = is_listed ? table.commits() < commits->second : !saved_.is_imported;
    const bool restarts =
        table.replaces() || (table.commits() > 0 && table.needs_every_record()) || context_.options.full;
    if (lacks && !table.replaces()) {
      std::ranges::copy(table.streams(), std::back_inserter(lacking));
      mended.commits.erase(table.spec().name);
      mended.awaited.erase(table.spec().name);
      if (is_listed) table.warn("it lacks rows that it once had, so the tap sends its stream from the start");
    } else if (restarts) {
      std::ranges::copy(table.streams(), std::back_inserter(restarted));
    } else if (saved_.awaited.contains(table.spec().name)) {
      table.await_version(saved_.awaited.at(table.spec().name));
    }
    goes_on = goes_on || (!lacks && !restarts);
  }
  start_ = mended.state = without_bookmarks(saved_.state, lacking);
  // Their next commit would hide what they lack.
  if (mended != saved_) {
    mended.is_imported = false;
    TG_TRY(mended.write(context_.target));
    saved_ = mended;
  }
  std::string state = goes_on ? without_bookmarks(start_, restarted) : "";
  if (goes_on && state.empty() && !saved_.state.empty()) {
    context_.observer.warn(
        context_.pipeline().name,
        "the tap's state cannot be split by stream, and one has to be read from its start, so all are");
  }
  return state;
}

bool TapSession::has_only_failures() const {
  return !tables_.empty() && std::ranges::none_of(tables_, &TapTable::is_open);
}

Tap::Listener TapSession::listener() {
  return {[this](std::string_view line) { return take_line(line); }, [this] { return keep_pace(); }};
}

Result<void> TapSession::take_line(std::string_view line) {
  ++lines_;
  const std::string_view text = trim(line);
  if (text.empty()) return {};
  if (text[0] != '{' && source_.singer.skips_noise) {
    ++noise_;
    return {};
  }
  const Result<const JsonValue*> message = tape_.parse_padded(text);
  Result<void> taken =
      message ? take_message(**message, text.size())
              : fail(fmt::format("it {}: {}", message.error().message, quote(tap_.redact(std::string(text)))));
  return taken ? taken : within(fmt::format("line {} of the tap's output", thousands(lines_)), taken, broken_hint);
}

Result<void> TapSession::take_message(const JsonValue& message, size_t bytes) {
  const JsonValue* named = message.find("type");
  if (named == nullptr) return fail("it is a message with no type");
  const bool is_record = is_same_name(named->text, "RECORD");
  const std::string lowered = is_record ? std::string() : lower(named->text);
  const std::string_view type = is_record ? std::string_view("record") : lowered;
  if (type == "state") {
    const JsonValue* value = message.find("value");
    if (value == nullptr) return fail("it is a STATE with no value");
    state_ = value->json();
    for (TapTable* table : std::exchange(uncovered_, {})) table->cover();
    return {};
  }
  if (type != "record" && type != "schema" && type != "batch" && type != "activate_version") return {};
  const JsonValue* stream = message.find("stream");
  if (stream == nullptr || stream->text.empty()) return fail(fmt::format("it is a {} with no stream", named->text));
  has_heard_ = true;
  TapTable* table = TG_TRY(table_of(stream->text));
  if (table == nullptr) return {};
  Result<void> taken = take_for_table(*table, type, message, bytes);
  return taken ? taken : within("stream " + printable(stream->text), taken);
}

Result<void> TapSession::take_for_table(TapTable& table, std::string_view type, const JsonValue& message,
                                        size_t bytes) {
  const JsonValue* version = message.find("version");
  const auto append = [&](const JsonValue& record, const JsonTape& tape, size_t size) {
    uncovered_.insert(&table);
    unflushed_bytes_ += size;
    return table.append(record, version, tape, size);
  };
  if (type == "record") {
    const JsonValue* record = message.find("record");
    return record != nullptr ? append(*record, tape_, bytes) : fail("it is a RECORD with no record");
  }
  if (type == "schema") return table.rows().declare(message);
  if (type == "batch") {
    return read_batch(message, source_.folder,
                      [&](const JsonValue& record, const JsonTape& tape, size_t size) -> Result<void> {
                        TG_TRY(append(record, tape, size));
                        return unflushed_bytes_ >= most_unflushed_bytes ? keep_pace() : Result<void>();
                      });
  }
  const auto number = version != nullptr ? parse_integer(version->text) : std::nullopt;
  if (!number) return fail("it is an ACTIVATE_VERSION with no version");
  table.activate(*number);
  uncovered_.insert(&table);
  return {};
}

// It may be a stream that no catalog has announced.
Result<TapTable*> TapSession::table_of(std::string_view stream) {
  if (!ambiguous_.empty() && ambiguous_.contains(std::string(stream))) {
    return fail(fmt::format("the tap calls more than one of the tables {}, so their records cannot be told apart",
                            quote(stream)),
                "give each a pipeline of its own");
  }
  if (const auto known = by_stream_.find(stream); known != by_stream_.end()) return known->second;
  if (by_stream_.size() >= most_streams)
    return fail("the tap has more than 10,000 streams", "list the `tables` that you need");
  const std::string name(stream);
  const Pipeline& pipeline = context_.pipeline();
  const bool takes_any = pipeline.tables.empty() &&
                         (context_.options.tables.empty() || std::ranges::contains(context_.options.tables, name));
  if (takes_any) {
    std::vector<PipelineTable> all{pipeline.table_named({.table = name})};
    for (const TapTable& table : tables_) all.push_back(table.spec());
    TG_TRY(check_distinct(all));
    add(all[0], {name}, std::nullopt);
    return by_stream_.at(name);
  }
  left_out_.insert(name);
  know_of({name});
  return by_stream_[name] = nullptr;
}

Result<void> TapSession::keep_pace() {
  if (unflushed_bytes_ >= most_unflushed_bytes) {
    unflushed_bytes_ = 0;
    for (TapTable& table : tables_) {
      if (table.is_open()) TG_TRY(table.rows().flush());
    }
  }
  const bool is_busy =
      committing_.valid() && committing_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
  if (is_busy && room_.bytes() < 2 * most_commit_bytes) return {};
  TG_TRY(wait_for_commit());
  const int64_t enough = std::clamp(committed_bytes_ / 4, least_commit_bytes, most_commit_bytes);
  if (room_.bytes() < enough && steady_now() - committed_at_ < source_.singer.commit_interval) return {};
  committing_ = std::async(std::launch::async, [this, round = TG_TRY(next_round(false))] {
    return catching([&] { return commit(round); });
  });
  return {};
}

Result<void> TapSession::wait_for_commit() {
  Result<void> done = committing_.valid() ? committing_.get() : Result<void>();
  commit_failed_ = commit_failed_ || !done;
  return done;
}

std::optional<std::string> TapSession::state_to_save(bool is_complete) const {
  if (!state_) return is_complete ? std::optional(start_) : std::nullopt;
  Names taking_part;
  Names unfinished;
  for (const TapTable& table : tables_) {
    if (!table.is_open()) continue;
    std::ranges::copy(table.streams(), std::back_inserter(taking_part));
    if (is_complete || !table.replaces()) continue;
    // A `full` table is sent from its start in every run, whatever is saved. Any other waits for its old bookmark's
    // successor.
    if (!table.is_full() || !can_split(*state_, streams_)) return std::nullopt;
    std::ranges::copy(table.streams(), std::back_inserter(unfinished));
  }
  if (is_partial_ && !can_split(*state_, streams_)) return std::nullopt;
  return without_bookmarks(is_partial_ ? with_bookmarks_of(start_, *state_, taking_part) : *state_, unfinished);
}

Result<TapSession::Round> TapSession::next_round(bool is_complete) {
  Round round{.state = state_to_save(is_complete),
              .left_out = left_out_,
              .is_partial = is_partial_,
              .catalog_flag = catalog_flag_};
  for (TapTable& table : tables_) {
    const auto handed =
        within("table " + quote(table.spec().name), table.hand_over(is_complete, state_.value_or(start_)));
    if (auto delivery = TG_TRY(handed)) round.deliveries.emplace_back(&table, *std::move(delivery));
    if (table.is_open()) round.covered.push_back(&table);
    if (const auto version = table.awaited_version()) round.awaited[table.spec().name] = *version;
  }
  committed_bytes_ += room_.bytes();
  committed_at_ = steady_now();
  room_.renew();
  return round;
}

Result<void> TapSession::commit(const Round& round) {
  TG_TRY(parallel_for(round.deliveries.size(), context_.options.threads,
                      [&](size_t i) { return round.deliveries[i].first->commit(round.deliveries[i].second); }));
  if (!round.state) return {};
  TapState next = saved_;
  next.state = *round.state;
  next.catalog_flag = round.catalog_flag;
  // A table that has left the pipeline misses records from now on.
  if (!round.is_partial) {
    next.commits.clear();
    next.awaited.clear();
    next.is_imported = false;
    next.left_out.insert(round.left_out.begin(), round.left_out.end());
  }
  for (const TapTable* table : round.covered) {
    next.commits[table->spec().name] = table->commits();
    for (const std::string& stream : table->streams()) next.left_out.erase(stream);
    next.awaited.erase(table->spec().name);
  }
  next.awaited.insert(round.awaited.begin(), round.awaited.end());
  if (next == saved_) return {};
  TG_TRY(next.write(context_.target));
  saved_ = std::move(next);
  // A tap that reads a change log looks there for how much of it the server may drop.
  if (!saved_.state.empty()) TG_TRY(tap_.give("state.json", saved_.state));
  return {};
}

Result<void> TapSession::end(Result<void> outcome) {
  Result<void> committed = wait_for_commit();
  if (!commit_failed_ && std::ranges::none_of(tables_, &TapTable::has_lost_records)) {
    const FinishDespiteSignal despite;  // What the tap has sent it may not be able to send again.
    committed = next_round(outcome.has_value()).and_then([&](const Round& round) { return commit(round); });
  }
  const auto warn = [&](const std::string& text) { context_.observer.warn(context_.pipeline().name, text); };
  if (noise_ > 0) warn(fmt::format("the tap printed {} that are not JSON", counted(noise_, "line")));
  // With no catalog a tap sends all that it has, which is worth a word only if a name may be wrong.
  const auto got_nothing = [](TapTable& table) { return table.is_open() && !table.rows().has_begun(); };
  if (!left_out_.empty() && (source_.singer.discovers || std::ranges::any_of(tables_, got_nothing)))
    warn(listing("the tap sent streams that no table takes:", Names(left_out_.begin(), left_out_.end())));
  if (state_ && is_partial_ && !can_split(*state_, streams_))
    warn("the tap's state cannot be split by stream, so it is saved only by a run of all tables");
  if (outcome || committed) return outcome ? committed : outcome;
  outcome.error().message += "\nand then: " + committed.error().message;
  return outcome;
}

std::vector<TableReport> TapSession::reports(const std::optional<Error>& failure) && {
  if (committing_.valid()) committing_.wait();
  std::vector<TableReport> all;
  all.reserve(tables_.size());
  for (TapTable& table : tables_) all.push_back(std::move(table).finish(failure));
  return all;
}

}  // namespace tidegate
