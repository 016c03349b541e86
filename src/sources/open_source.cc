#include <algorithm>

#include "sources/mysql/mysql_source.h"
#include "sources/postgres/postgres_source.h"
#include "sources/source_wire.h"
#include "sources/sqlite/sqlite_source.h"
#include "store/bucket_store.h"

namespace tidegate {
namespace {

struct SourceKind {
  Names url_starts;
  std::string tap;  // The Singer tap that it stands in for, if any.
  Result<std::unique_ptr<Source>> (*open)(const SourceSpec&);
  Result<std::unique_ptr<Inspector>> (*inspect)(const SourceSpec&);
  bool shares_snapshots = false;
};

const SourceKind* kind_of(const SourceSpec& spec) {
  static const std::vector<SourceKind> kinds{
      {{"postgres://", "postgresql://"}, "tap-postgres", open_postgres, inspect_postgres, true},
      {{"mysql://", "mariadb://"}, "tap-mysql", open_mysql, inspect_mysql},
      {{"sqlite:"}, "", open_sqlite, inspect_sqlite},
  };
  const auto starts_url = [&](const std::string& start) { return spec.url.starts_with(start); };
  const auto found = std::ranges::find_if(kinds, [&](const SourceKind& kind) {
    return spec.tap.empty() ? std::ranges::any_of(kind.url_starts, starts_url) : spec.tap == kind.tap;
  });
  return found == kinds.end() ? nullptr : &*found;
}

Result<const SourceKind*> known_kind(const SourceSpec& spec) {
  if (const SourceKind* kind = kind_of(spec)) return kind;
  return fail(ErrorKind::config, spec.origin + ": this version cannot read that kind of source.url",
              "write a url as postgres://user@host/database, mysql://user@host/database or sqlite:shop.db, an API's "
              "https://, or a folder or bucket of files; or name a Singer tap in `tap`");
}

}  // namespace

Reader reader_of(const SourceSpec& spec, bool native) {
  if (!spec.tap.empty()) return native && kind_of(spec) != nullptr ? Reader::database : Reader::tap;
  if (spec.url.starts_with("https://") || spec.url.starts_with("http://")) return Reader::api;
  const size_t scheme = spec.url.find("://");
  const bool is_folder =
      scheme == std::string::npos || spec.url.starts_with("file://") || cloud_of(spec.url.substr(0, scheme));
  return is_folder && kind_of(spec) == nullptr ? Reader::files : Reader::database;
}

bool shares_snapshots(const SourceSpec& spec) { return kind_of(spec) != nullptr && kind_of(spec)->shares_snapshots; }

Result<std::unique_ptr<Source>> open_source(const SourceSpec& spec) { return TG_TRY(known_kind(spec))->open(spec); }

Result<std::unique_ptr<Inspector>> open_inspector(const SourceSpec& spec) {
  return TG_TRY(known_kind(spec))->inspect(spec);
}

}  // namespace tidegate
