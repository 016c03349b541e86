#include "sources/files/folder.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "sources/files/file_reader.h"
#include "sources/files/glob.h"

namespace tidegate {
namespace {

std::string plain_name(const TableName& name) {
  return name.schema.empty() ? name.table : name.schema + "." + name.table;
}

std::string with_slash(const std::string& uri) { return uri.ends_with('/') ? uri : uri + "/"; }

}  // namespace

std::string pattern_of(const TableSpec& spec) {
  if (!spec.files.path.empty()) return quote(spec.files.path);
  return fmt::format("{} or {}", quote(plain_name(spec.name) + ".<extension>"), quote(plain_name(spec.name) + "/"));
}

Result<Folder> Folder::open(const SourceSpec& spec, const Names& own) {
  std::string location = spec.url;
  if (location.starts_with("file://")) location.erase(0, 7);
  while (location.size() > 1 && location.ends_with('/')) location.pop_back();
  const bool is_local = !location.contains("://");
  Folder folder;
  // As it is written, so that a project can be moved.
  folder.identity_ = digest(is_local ? std::filesystem::path(location).lexically_normal().string() : location);
  if (is_local) {
    location = (std::filesystem::path(spec.folder) / location / "").lexically_normal();
    // What is not a folder may be a database's address with its password, and so is not shown.
    if (std::error_code error; !std::filesystem::is_directory(location, error)) {
      return fail(ErrorKind::config,
                  spec.origin + ": source.url is no folder, and this version cannot read that kind of source.url",
                  "write a folder or bucket there, with each table's files in its `path`; or a url such as "
                  "postgres://user@host/database, mysql://user@host/database or sqlite:shop.db");
    }
  }
  folder.store_ = TG_TRY(within(spec.origin, open_store(location)));
  const std::string root = with_slash(folder.store_->uri(""));
  for (const std::string& uri : own) {
    if (with_slash(uri).starts_with(root) && with_slash(uri) != root)
      folder.own_.push_back(with_slash(uri).substr(root.size()));
  }
  return folder;
}

Result<std::vector<Object>> Folder::find(const std::string& folder, const Search& search) const {
  Result<std::vector<Object>> files = store_->find(folder, search);
  if (!files && files.error().kind == ErrorKind::not_found && !folder.empty() && store_->is_local()) return {};
  if (!files) return files;
  std::erase_if(*files, [&](const Object& file) {
    const std::string& path = file.path;
    // Spark and Hadoop keep the files of unfinished tasks there.
    const bool is_unfinished = path.starts_with("_temporary/") || path.contains("/_temporary/");
    return path.ends_with('/') || is_unfinished ||
           std::ranges::any_of(own_, [&](const std::string& own) { return path.starts_with(own); });
  });
  return files;
}

Result<std::vector<TableName>> Folder::list_tables() const {
  std::set<std::string> names;
  for (const Object& file : TG_TRY(find("", {}))) {
    const std::string& path = file.path;
    if (!format_named(path) || path.starts_with('.') || path.contains("/.")) continue;
    names.emplace(path.contains('/') ? path.substr(0, path.find('/')) : stem_of(path));
  }
  if (names.empty()) {
    return fail("the source has no CSV, JSON or Parquet file",
                "check source.url, or list `tables` with a `path` each if the files have other extensions");
  }
  std::vector<TableName> tables;
  tables.reserve(names.size());
  for (const std::string& name : names) tables.push_back({.table = name});
  return tables;
}

Result<std::vector<Object>> Folder::files_of(const TableSpec& spec, const std::string& after) const {
  if (!spec.files.path.empty()) {
    const Glob glob = TG_TRY(Glob::parse(spec.files.path));
    std::vector<Object> files = TG_TRY(find(glob.folder(), {glob.depth(), after}));
    std::erase_if(files, [&](const Object& file) { return !glob.matches(file.path); });
    return files;
  }
  const std::string name = plain_name(spec.name);
  std::vector<Object> files = TG_TRY(find(name, {.after = after}));
  for (Object& file : TG_TRY(find("", {1, after}))) {
    if (!file.path.contains('/') && (file.path == name || stem_of(file.path) == name)) files.push_back(std::move(file));
  }
  std::erase_if(files, [](const Object& file) { return !format_named(file.path) || file.path.contains("/."); });
  return files;
}

}  // namespace tidegate
