#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/time.h"

namespace arrow::io {
class OutputStream;
}

namespace tidegate {

struct Object {
  std::string path;
  int64_t bytes = 0;
  Micros modified = 0;  // By the store's clock.
  std::string version;  // Differs once it is written again. On a disk, only Store::find gives it.
};

// Which of the objects beneath a folder are wanted. A store may give more.
struct Search {
  size_t depth = SIZE_MAX;  // 1 for those directly inside.
  std::string after;        // Only those whose paths sort after this one.
};

// A bucket of objects. Paths are relative to it, with "/" between their parts. Threads may share one Store.
// A missing object is ErrorKind::not_found, and whatever was written with success is durable.
class Store {
 public:
  virtual ~Store() = default;

  // How other programs name `path`.
  virtual std::string uri(std::string_view path) const = 0;

  // Where `path` is on this machine, if the store is a folder.
  virtual std::optional<std::string> local_path(std::string_view path) const = 0;
  bool is_local() const { return local_path("").has_value(); }

  virtual Result<std::string> get(std::string_view path) = 0;
  virtual Result<bool> exists(std::string_view path) = 0;

  // Fewer than `length` bytes only where the object ends.
  virtual Result<std::string> read(std::string_view path, int64_t offset, int64_t length) = 0;

  // The names directly inside `folder`, sorted, those of folders ending in "/". None if there is no such folder.
  virtual Result<std::vector<std::string>> list(std::string_view folder) = 0;

  // Every object beneath `folder`, at any depth.
  virtual Result<std::vector<Object>> list_all(std::string_view folder) = 0;

  // The same for a folder of somebody's files: it follows links, passes over hidden folders, and gives versions.
  // ErrorKind::not_found if it is a folder of a disk that is not there.
  virtual Result<std::vector<Object>> find(std::string_view folder, const Search& search) = 0;

  // As `read`, but ErrorKind::conflict unless the object is still as `find` gave it.
  virtual Result<std::string> read_version(const Object& object, int64_t offset, int64_t length) = 0;

  // Readers see the old object or all of `bytes`.
  virtual Result<void> put(std::string_view path, std::string_view bytes) = 0;

  // The same, but a taken path is ErrorKind::conflict, even if an attempt of our own took it. After any other
  // failure the object may exist: look. After ErrorKind::unknown it may yet come to exist.
  virtual Result<void> put_if_absent(std::string_view path, std::string_view bytes) = 0;

  // Streams to a new path that nothing refers to yet. The object is whole and durable once Close succeeds.
  virtual Result<std::shared_ptr<arrow::io::OutputStream>> create(std::string_view path) = 0;

  // `to` appears whole. After a failure both may exist.
  virtual Result<void> move(std::string_view from, std::string_view to) = 0;

  // Removing what is not there succeeds.
  virtual Result<void> remove(std::string_view path) = 0;

  // Fails unless `path` can be written and, `for_commits`, put_if_absent keeps its promise. It may leave `bytes` there.
  virtual Result<void> check_writable(std::string_view path, std::string_view bytes, bool for_commits) = 0;
};

// What a catalog hands out for reaching a table's files, under the names of Iceberg's FileIO properties.
// Whatever it leaves out comes from the cloud's usual variables and files.
struct Access {
  using Properties = std::map<std::string, std::string>;

  Properties properties;
  std::function<Result<Properties>()> renew;  // Asked when they are refused, since they expire. May be null.
};

// The store at a folder's absolute path, or at an s3://, gs:// or az:// URI. Touches nothing until it is used.
Result<std::shared_ptr<Store>> open_store(std::string_view location, Access access = {});

// Nothing if there is no such object.
Result<std::optional<std::string>> get_if_present(Store& store, std::string_view path);

// Several at a time. Goes on after a failure unless the store is down, and returns the first one.
Result<void> remove_all(Store& store, const std::vector<std::string>& paths);

// How many requests to make at once when nothing but waiting is involved.
inline int concurrent_requests(const Store& store) { return store.is_local() ? 1 : 8; }

// "a/b", or the one that is not empty.
std::string join_path(std::string_view folder, std::string_view name);

// A random UUID for a file's name, marked as ours and as `owner`'s, and whether a name holds one such. Only a
// table's own files are ever removed as its orphans, even if another table shares its folder. The mark is inside
// the UUID, because some stores take only the names that Iceberg's own writers use.
std::string marked_uuid(std::string_view owner);
bool is_marked(std::string_view name, std::string_view owner);

// What follows the last "/".
std::string_view file_name(std::string_view path);

// Any name as one part of a path that no file system, URI parser or glob reads specially: "a/b" is "a_x2Fb".
std::string path_safe(std::string_view name);

}  // namespace tidegate
