#include "iceberg/table_io.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tidegate::iceberg {
namespace {

// Engines spell one local file as /a, file:/a and file:///a.
std::string_view plain(std::string_view uri) {
  if (uri.ends_with('/')) uri.remove_suffix(1);
  if (uri.starts_with("file://")) return uri.substr(7);
  return uri.starts_with("file:") ? uri.substr(5) : uri;
}

}  // namespace

bool TableFolder::was_moved() const { return plain(location_) != plain(store_->uri(path_)); }

Result<std::string> TableFolder::path_of(std::string_view uri) const {
  const std::string prefix = std::string(plain(location_)) + "/";
  const std::string_view file = plain(uri);
  if (!file.starts_with(prefix) || std::ranges::contains(split(file.substr(prefix.size()), '/'), "..")) {
    return fail(fmt::format("{} lies outside the table's folder", printable(uri)),
                "have other engines write inside it, with no write.data.path; then roll it back, or use `run --full`");
  }
  return join_path(path_, staged_ ? join_path(staging_folder, file_name(file)) : file.substr(prefix.size()));
}

Result<void> TableFolder::check_writable(bool for_commits) const {
  // Named like a manifest, since some stores take nothing else there.
  const std::string path = join_path(path_, fmt::format("metadata/{}-m0.avro", new_uuid()));
  TG_TRY(store_->check_writable(path, "", for_commits));
  // Loading needs no right to remove. An empty file that stays is an orphan, and upkeep reports its own failures.
  if (!store_->is_local()) std::ignore = store_->remove(path);
  return {};
}

TableFolder TableFolder::staged() const {
  TableFolder folder = *this;
  folder.staged_ = true;
  return folder;
}

NewFiles::Name NewFiles::add(std::string_view written_in, std::string_view kept_in, const std::string& file) {
  Name name{.path = join_path(folder_.path(), join_path(written_in, file)),
            .uri = store().uri(join_path(folder_.path(), join_path(kept_in, file)))};
  const std::scoped_lock lock(mutex_);
  paths_[name.uri] = name.path;
  return name;
}

NewFiles::Name NewFiles::add_data(std::string_view suffix) {
  return add(staging_ ? staging_folder : data_folder, data_folder, folder_.new_uuid() + std::string(suffix));
}

void NewFiles::own_data(const std::string& uri) {
  add(staging_ ? staging_folder : data_folder, data_folder, std::string(file_name(uri)));
}

NewFiles::Name NewFiles::add_metadata(std::string_view prefix, std::string_view suffix) {
  return add("metadata", "metadata", fmt::format("{}{}{}", prefix, folder_.new_uuid(), suffix));
}

void NewFiles::disown(const std::string& uri) {
  const std::scoped_lock lock(mutex_);
  paths_.erase(uri);
}

Result<void> NewFiles::remove_all() {
  const std::scoped_lock lock(mutex_);
  Names paths;
  for (const auto& [uri, path] : std::exchange(paths_, {})) paths.push_back(path);
  return tidegate::remove_all(store(), paths);
}

}  // namespace tidegate::iceberg
