#include "base/timetable.h"

#include <random>

#include "base/session.h"
#include "base/testing.h"

namespace tidegate {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Micros at(std::string_view text) { return parse_timestamp(text).value().time; }

Names sessions(const char* cron, const char* zone, const char* from, size_t count,
               Cron::Dialect dialect = Cron::Dialect::crontab) {
  const Timetable timetable(must(Cron::parse(cron, dialect)), zone);
  Names times;
  for (Micros time = at(from); times.size() < count;) times.push_back(format_zoned(time = timetable.after(time), zone));
  return times;
}

TEST(Cron, reads_names_steps_and_ranges_that_wrap) {
  EXPECT_THAT(sessions("5/30 23-0 * JAN sat-7", "UTC", "2026-01-04T23:10:00Z", 3),
              ElementsAre("2026-01-04T23:35:00+00:00", "2026-01-10T00:05:00+00:00", "2026-01-10T00:35:00+00:00"));
  EXPECT_THAT(sessions("0 0 L * *", "UTC", "2028-02-01T00:00:00Z", 2),
              ElementsAre("2028-02-29T00:00:00+00:00", "2028-03-31T00:00:00+00:00"));
  EXPECT_THAT(sessions("0 0 29 2 *", "UTC", "2097-01-01T00:00:00Z", 1), ElementsAre("2104-02-29T00:00:00+00:00"));
}

TEST(Cron, a_day_and_a_weekday_are_either_or_but_in_digdag_both) {
  EXPECT_THAT(sessions("0 0 13 * fri", "UTC", "2026-01-08T00:00:00Z", 2),
              ElementsAre("2026-01-09T00:00:00+00:00", "2026-01-13T00:00:00+00:00"));
  EXPECT_THAT(sessions("0 0 13 * fri", "UTC", "2026-01-08T00:00:00Z", 1, Cron::Dialect::digdag),
              ElementsAre("2026-02-13T00:00:00+00:00"));
}

TEST(Cron, refuses_what_it_cannot_keep) {
  EXPECT_THAT(error_of(Cron::parse("0 0 30 2 *")), HasSubstr("matches no date"));
  for (const char* text :
       {"", "* * * *", "* * * * * *", "60 * * * *", "*/0 * * * *", "1,,2 * * * *", "1-2-3 * * * *", "@reboot"})
    EXPECT_FALSE(Cron::parse(text)) << text;
}

TEST(Timetable, a_skipped_time_is_the_moment_of_the_change_and_a_repeated_one_counts_once) {
  EXPECT_THAT(sessions("30 2 * * *", "Europe/Berlin", "2025-03-28T12:00:00Z", 3),
              ElementsAre("2025-03-29T02:30:00+01:00", "2025-03-30T03:00:00+02:00", "2025-03-31T02:30:00+02:00"));
  EXPECT_THAT(sessions("30 2 * * *", "Europe/Berlin", "2025-10-25T12:00:00Z", 2),
              ElementsAre("2025-10-26T02:30:00+02:00", "2025-10-27T02:30:00+01:00"));
  EXPECT_THAT(sessions("@daily", "America/Santiago", "2025-09-06T12:00:00Z", 1),
              ElementsAre("2025-09-07T01:00:00-03:00"));
}

TEST(Timetable, the_days_of_a_change_have_23_and_25_hours) {
  EXPECT_EQ(sessions("@hourly", "Europe/Berlin", "2025-03-29T23:00:00Z", 23).back(), "2025-03-31T00:00:00+02:00");
  EXPECT_EQ(sessions("@hourly", "Europe/Berlin", "2025-10-25T22:00:00Z", 25).back(), "2025-10-27T00:00:00+01:00");
}

TEST(Timetable, before_undoes_after_near_every_change) {
  std::mt19937_64 random(7);
  for (const char* zone : {"Europe/Berlin", "Australia/Lord_Howe", "America/Santiago", "Asia/Kathmandu"}) {
    for (const char* cron : {"*/20 * * * *", "15,45 0-3 * * *", "0 0 1 */3 *", "* 2 * * sun"}) {
      const Timetable timetable(must(Cron::parse(cron)), zone);
      for (const char* day : {"2025-03-29", "2025-04-05", "2025-09-06", "2025-10-04", "2025-10-25"}) {
        for (int i = 0; i < 10; ++i) {
          const Micros instant = at(day) + static_cast<Micros>(random() % (2 * one_day));
          const Micros next = timetable.after(instant);
          ASSERT_LE(timetable.before(next), instant) << zone << " " << cron << " " << format_instant(instant);
          ASSERT_EQ(timetable.after(timetable.before(next)), next)
              << zone << " " << cron << " " << format_instant(instant);
        }
      }
    }
  }
}

}  // namespace
}  // namespace tidegate
