#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "store/store.h"

namespace tidegate::iceberg {

// Within a table's folder.
inline constexpr const char* data_folder = "data";
inline constexpr const char* staging_folder = "staging";

// A table's folder in a store. Metadata names files by URI; this reaches them, and nothing outside the folder.
class TableFolder {
 public:
  TableFolder() = default;

  // `location` is the folder's URI as the metadata has it, which is not where it is now if it has been moved.
  // `owner` tells the table from others that may share the folder. It is empty for the one kept in the folder itself.
  TableFolder(std::shared_ptr<Store> store, std::string path, std::string location, std::string owner = "")
      : store_(std::move(store)), path_(std::move(path)), location_(std::move(location)), owner_(std::move(owner)) {}

  Store& store() const { return *store_; }
  const std::shared_ptr<Store>& shared_store() const { return store_; }
  const std::string& path() const { return path_; }
  std::string uri() const { return store_->uri(path_); }
  bool was_moved() const;

  std::string new_uuid() const { return marked_uuid(owner_); }
  bool has_named(std::string_view path) const { return is_marked(file_name(path), owner_); }

  // The store's path of a file that the metadata names.
  Result<std::string> path_of(std::string_view uri) const;

  // As Store::check_writable, with a file that it removes again.
  Result<void> check_writable(bool for_commits) const;

  // The same folder, but with its data files looked for in staging/.
  TableFolder staged() const;

 private:
  std::shared_ptr<Store> store_;
  std::string path_;
  std::string location_;
  std::string owner_;
  bool staged_ = false;
};

// The files made for one commit, remembered so that they can be removed if it does not happen. Thread-safe.
class NewFiles {
 public:
  struct Name {
    std::string path;  // Where to write it.
    std::string uri;   // What the metadata calls it.
  };

  // With `staging`, data files are written there, and belong in data/ only once they are committed.
  explicit NewFiles(TableFolder folder, bool staging = false) : folder_(std::move(folder)), staging_(staging) {}

  Store& store() const { return folder_.store(); }

  // Names that no other file has.
  Name add_data(std::string_view suffix);
  Name add_metadata(std::string_view prefix, std::string_view suffix);

  // Takes on a data file that another process has named, for the same folder.
  void own_data(const std::string& uri);

  // Leaves a file to whoever else now lists it.
  void disown(const std::string& uri);

  Result<void> remove_all();

 private:
  Name add(std::string_view written_in, std::string_view kept_in, const std::string& file);

  TableFolder folder_;
  bool staging_;
  std::mutex mutex_;
  std::map<std::string, std::string> paths_;  // By URI.
};

}  // namespace tidegate::iceberg
