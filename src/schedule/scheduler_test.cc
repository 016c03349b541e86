#include "schedule/scheduler.h"

#include <random>

#include "base/testing.h"
#include "schedule/testing.h"

namespace tidegate {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Start = Scheduler::Start;

Micros at(std::string_view text) { return parse_timestamp(text).value().time; }

Timing timing_of(const std::string& schedule, const std::string& zone = "UTC") {
  Timing timing{.zone = zone, .uses_session = true};
  const Setting setting = must(Setting::parse(schedule, "test", {}));
  must(parse_workflow_schedule(&setting, timing));
  return timing;
}

class Sessions : public testing::Test {
 protected:
  // As a new process on `host`. `during` is the work of each session.
  Result<std::optional<ProcessName>> run_due(Host& host, const std::function<Result<void>()>& during = nullptr) {
    const auto work = [&](SessionRecord& record, const Scheduler::Save&) -> Result<void> {
      started.push_back(format_zoned(record.time, timing.zone));
      return during ? during() : Result<void>();
    };
    return Scheduler(store, "job", timing, host).run_due(Start::next_session, work, [](const SessionRecord&) {});
  }

  void begin(const std::string& schedule, const char* time, const std::string& zone = "UTC") {
    timing = timing_of(schedule, zone);
    clock = at(time);
    must(run_due(first));
  }

  std::vector<SessionRecord> records() { return must(SessionLog(store, "job").newest(SIZE_MAX / 2)); }

  // From now on nothing of this process reaches the bucket.
  Result<void> die() {
    store.before_request = [] { return fail("it has died"); };
    return {};
  }

  void revive() {
    store.before_request = store.after_write = [] { return Result<void>(); };
  }

  Micros clock = 0;
  MemoryStore store;
  SimulatedHost first{clock};
  SimulatedHost second{clock};
  Timing timing;
  Names started;
};

TEST_F(Sessions, work_is_stopped_while_a_renewal_hangs_and_before_another_may_take_over) {
  const std::unique_ptr<Turn> turn = must(Turn::take(store, "job", first, {}));
  std::optional<Micros> stopped_at;
  store.before_request = [&] {
    for (; !first.was_stopped && clock < 2 * Turn::lease; clock += one_second) first.tick_last();
    if (first.was_stopped && !stopped_at) stopped_at = clock;
    return fail("no answer");
  };
  must(first.pause(Turn::lease / 6));
  EXPECT_THAT(stopped_at, testing::Optional(testing::AllOf(testing::Ge(one_minute), testing::Lt(Turn::lease))));
}

TEST_F(Sessions, a_new_schedule_first_runs_at_its_time_in_its_zone) {
  begin("daily>: 04:00:00", "2025-05-10T01:00:00+09:00", "Asia/Seoul");
  clock = at("2025-05-10T03:59:59+09:00");
  must(run_due(first));
  EXPECT_THAT(started, ElementsAre());
  clock += one_second;
  must(run_due(first));
  EXPECT_THAT(started, ElementsAre("2025-05-10T00:00:00+09:00"));
}

TEST_F(Sessions, a_delay_is_elapsed_time_as_in_digdag) {
  begin("daily>: 10:00:00", "2016-03-12T12:00:00-08:00", "America/Los_Angeles");
  EXPECT_EQ(must(Scheduler(store, "job", timing, first).look()).due_at(), at("2016-03-13T11:00:00-07:00"));
}

TEST_F(Sessions, without_catching_up_the_skipped_ones_are_recorded) {
  begin("{hourly>: '00:00', catch_up: false}", "2025-05-10T09:10:00Z");
  clock += 3 * one_hour;
  must(run_due(first));
  EXPECT_THAT(started, ElementsAre("2025-05-10T12:00:00+00:00"));
  const SessionRecord skipped = records().at(1);
  EXPECT_EQ(std::tuple(skipped.time, skipped.skipped, skipped.last_skipped),
            std::tuple(at("2025-05-10T10:00:00Z"), 2, at("2025-05-10T11:00:00Z")));
}

TEST_F(Sessions, a_job_that_overruns_keeps_its_turn_and_may_skip_what_came_due) {
  begin("{minutes_interval>: 1, skip_on_overtime: true}", "2025-05-10T09:00:30Z");
  for (int i = 0; i < 6; ++i) {
    clock += one_minute - clock % one_minute;
    must(run_due(first, [&]() -> Result<void> {
      TG_TRY(first.pause(100 * one_second));
      EXPECT_TRUE(must(run_due(second)).has_value());
      return {};
    }));
  }
  EXPECT_EQ(started.size(), 6U);
  EXPECT_EQ(started[1], "2025-05-10T09:03:00+00:00");
  EXPECT_EQ(std::ranges::count(records(), SessionStatus::skipped, &SessionRecord::status), 5);
}

TEST_F(Sessions, one_that_comes_due_while_the_turn_is_being_taken_is_skipped_too) {
  begin("{minutes_interval>: 1, skip_on_overtime: true}", "2025-05-10T09:00:30Z");
  clock = at("2025-05-10T09:01:59Z");
  store.after_write = [&] {
    clock = std::max(clock, at("2025-05-10T09:02:01Z"));
    return Result<void>();
  };
  for (int i = 0; i < 2; ++i) must(run_due(first, [&] { return first.pause(30 * one_second); }));
  EXPECT_THAT(started, ElementsAre("2025-05-10T09:01:00+00:00"));
  EXPECT_EQ(records().at(0).status, SessionStatus::skipped);
}

TEST_F(Sessions, a_changed_schedule_drops_nothing_that_the_old_one_had_missed) {
  begin("daily>: 06:00:00", "2025-05-10T07:00:00Z");
  timing = timing_of("hourly>: '00:00'");
  clock = at("2025-05-11T07:30:00Z");
  must(run_due(first));
  ASSERT_EQ(started.size(), 8U);
  EXPECT_EQ(started.front(), "2025-05-11T00:00:00+00:00");
  EXPECT_EQ(started.back(), "2025-05-11T07:00:00+00:00");
}

TEST_F(Sessions, a_holder_that_wakes_up_late_stops_and_records_nothing) {
  begin("hourly>: '00:00'", "2025-05-10T09:10:00Z");
  clock += one_hour;
  const auto woken = run_due(first, [&]() -> Result<void> {
    clock += Turn::lease;
    must(run_due(second));
    TG_TRY(first.pause(one_second));
    return fail("too late");
  });
  EXPECT_THAT(error_of(woken), HasSubstr("taken its turn over"));
  EXPECT_TRUE(first.was_stopped);
  EXPECT_EQ(records().at(0).status, SessionStatus::success);
}

TEST_F(Sessions, one_that_kills_every_process_fails_and_lets_the_next_run) {
  begin("hourly>: '00:00'", "2025-05-10T09:10:00Z");
  clock += one_hour;
  for (int i = 0; i < 3; ++i, clock += Turn::lease) {
    EXPECT_FALSE(run_due(first, [&] { return die(); }));
    revive();
  }
  clock += one_hour;
  must(run_due(second));
  EXPECT_EQ(started.size(), 4U);
  EXPECT_THAT(records().at(1).error.value().message, HasSubstr("3 processes in a row have died"));
  EXPECT_EQ(records().at(0).status, SessionStatus::success);
}

// Two machines take turns for a year with both changes of the clocks. They go down for hours, overrun, die at any
// request, lose answers, and come between each other's requests.
TEST_F(Sessions, each_of_a_year_completes_once_and_in_order) {
  begin("cron>: 30 2,14 * * *", "2025-01-01T00:00:00+01:00", "Europe/Berlin");
  std::mt19937_64 random(2025);
  const auto one_in = [&](uint64_t count) { return random() % count == 0; };
  std::map<Micros, int> completions;
  Micros newest = 0;
  int depth = 0;
  int working = 0;
  std::map<std::string, int> seen;

  const std::function<void(SimulatedHost&, SimulatedHost&, bool)> run_process =
      [&](SimulatedHost& host, SimulatedHost& other, bool has_faults) {
        bool is_dead = false;
        const auto outer = std::pair(store.before_request, store.after_write);
        const auto meddle = [&] {
          if (std::exchange(depth, 1) == 0) {
            run_process(other, host, false);
            depth = 0;
          }
        };
        store.before_request = [&]() -> Result<void> {
          if (has_faults && !is_dead && one_in(25)) meddle();
          if (has_faults && !is_dead && one_in(150)) is_dead = ++seen["death"] > 0;
          return is_dead ? fail("it has died") : Result<void>();
        };
        store.after_write = [&]() -> Result<void> {
          if (!has_faults || !one_in(60)) return {};
          ++seen["lost answer"];
          return fail(ErrorKind::unknown, "no answer");
        };
        const auto work = [&](SessionRecord& record, const Scheduler::Save&) -> Result<void> {
          EXPECT_EQ(++working, 1);
          EXPECT_GE(clock, record.time);
          EXPECT_GE(record.time, std::exchange(newest, record.time));
          EXPECT_EQ(completions[record.time], 0);
          if (record.deaths > 0) ++seen["takeover"];
          if (has_faults && one_in(10)) {
            TG_TRY(host.pause(3 * one_minute));
            if (!is_dead) meddle();
          }
          --working;
          return {};
        };
        const auto on_record = [&](const SessionRecord& record) {
          completions[record.time] += record.status == SessionStatus::success ? 1 : 0;
        };
        const auto ran = Scheduler(store, "job", timing, host).run_due(Start::next_session, work, on_record);
        if (ran && *ran) ++seen["held"];
        std::tie(store.before_request, store.after_write) = outer;
      };
  while (clock < at("2026-01-01T00:00:00+01:00")) {
    const bool is_first = one_in(2);
    run_process(is_first ? first : second, is_first ? second : first, true);
    const Micros longest_rest = one_in(40) ? 3 * one_day : 14 * one_hour;
    clock += static_cast<Micros>(random() % longest_rest);
  }
  clock += Turn::lease;
  run_process(first, second, false);

  std::vector<SessionRecord> all = records();
  std::erase_if(all, [](const SessionRecord& record) { return record.time >= at("2026-01-01T00:00:00+01:00"); });
  EXPECT_EQ(all.size(), 730U);
  // With this seed, one session meets three deaths in a row.
  std::erase_if(all, [](const SessionRecord& record) { return record.status == SessionStatus::success; });
  ASSERT_EQ(all.size(), 1U);
  EXPECT_THAT(all[0].error.value().message, HasSubstr("3 processes in a row have died"));
  for (const char* event : {"death", "lost answer", "takeover", "held"}) EXPECT_GT(seen[event], 3) << event;
}

}  // namespace
}  // namespace tidegate
