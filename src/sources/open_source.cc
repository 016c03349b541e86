#include <fmt/format.h>

#include <algorithm>

#include "sources/mysql/mysql_source.h"
#include "sources/postgres/postgres_source.h"
#include "sources/source.h"
#include "sources/sqlite/sqlite_source.h"

namespace tidegate {
namespace {

struct SourceKind {
  Names url_starts;
  std::string tap;  // The Singer tap that it stands in for, if any.
  Result<std::unique_ptr<Source>> (*open)(const SourceSpec&);
};

}  // namespace

Result<std::unique_ptr<Source>> open_source(const SourceSpec& spec) {
  const std::vector<SourceKind> kinds{
      {{"postgres://", "postgresql://"}, "tap-postgres", open_postgres},
      {{"mysql://", "mariadb://"}, "tap-mysql", open_mysql},
      {{"sqlite:"}, "", open_sqlite},
  };
  for (const SourceKind& kind : kinds) {
    const auto starts_url = [&](const std::string& start) { return spec.url.starts_with(start); };
    if (spec.tap.empty() ? std::ranges::any_of(kind.url_starts, starts_url) : spec.tap == kind.tap)
      return kind.open(spec);
  }
  return fail(ErrorKind::config,
              fmt::format("{}: this version cannot read {}", spec.origin,
                          spec.tap.empty() ? "that kind of source.url" : "the tap " + quote(spec.tap)),
              "write a url as postgres://user@host/database, mysql://user@host/database or sqlite:shop.db, or use "
              "`tap: tap-postgres` or `tap: tap-mysql`");
}

}  // namespace tidegate
