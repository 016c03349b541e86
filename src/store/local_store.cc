#include "store/local_store.h"

#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/descriptor.h"
#include "store/find_files.h"

namespace tidegate {
namespace {

namespace fs = std::filesystem;

std::unexpected<Error> os_error(std::string_view action, const fs::path& path, int code = errno) {
  std::string hint = "check that the lake's folder is there, on a healthy disk";
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) hint = "free some space and run again";
  const bool denied = code == EACCES || code == EPERM || code == EROFS;
  if (denied) hint = "let this user read and write the lake's folder";
  return fail(code == ENOENT ? ErrorKind::not_found
              : denied       ? ErrorKind::denied
                             : ErrorKind::failed,
              fmt::format("cannot {} {}: {}", action, path.string(), std::generic_category().message(code)), hint);
}

// An open file, whose errors name it.
class File {
 public:
  static Result<File> open(const fs::path& path, int flags) {
    const int descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
    if (descriptor < 0) return os_error((flags & O_CREAT) != 0 ? "create" : "open", path);
    return File(descriptor, path);
  }

  bool is_open() const { return descriptor_.is_open(); }
  const fs::path& path() const { return path_; }

  Result<std::string> read_all() {
    std::string bytes;
    std::array<char, 65536> block;
    while (const ssize_t count = ::read(descriptor_.number(), block.data(), block.size())) {
      if (count < 0 && errno != EINTR) return os_error("read", path_);
      if (count > 0) bytes.append(block.data(), count);
    }
    return bytes;
  }

  Result<std::string> read(int64_t offset, int64_t length) {
    std::string bytes;
    ssize_t count = 0;
    bytes.resize_and_overwrite(length, [&](char* into, size_t) {
      int64_t done = 0;
      while (done < length && (count = ::pread(descriptor_.number(), into + done, length - done, offset + done)) > 0) {
        done += count;
      }
      return done;
    });
    if (count < 0) return os_error("read", path_);
    return bytes;
  }

  Result<void> write(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_.number(), bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR) return os_error("write", path_);
      if (count > 0) bytes.remove_prefix(count);
    }
    return {};
  }

  // Only advice, so that the disk works while we do: sync_and_close reports what went wrong.
  void start_syncing() const { ::sync_file_range(descriptor_.number(), 0, 0, SYNC_FILE_RANGE_WRITE); }

  Result<void> sync_and_close() {
    if (::fsync(descriptor_.number()) != 0 || ::close(descriptor_.release()) != 0) return os_error("write", path_);
    return {};
  }

 private:
  File(int descriptor, fs::path path) : descriptor_(descriptor), path_(std::move(path)) {}

  Descriptor descriptor_;
  fs::path path_;
};

// A new name lasts through a power cut only once its folder is synced.
Result<void> sync_folder(const fs::path& folder) {
  return TG_TRY(File::open(folder, O_RDONLY | O_DIRECTORY)).sync_and_close();
}

// Nothing is put into a folder until its name is synced. So only an empty one can have a maker that was killed before
// that, or has yet to get there.
Result<void> make_folder(const fs::path& folder) {
  const fs::path parent = folder.parent_path();
  if (::access(folder.c_str(), F_OK) == 0) {
    std::error_code unreadable;
    // In a parent that is closed to us, somebody else made it.
    const bool may_be_unsynced = fs::is_empty(folder, unreadable) && ::access(parent.c_str(), R_OK | W_OK) == 0;
    return may_be_unsynced ? sync_folder(parent) : Result<void>();
  }
  TG_TRY(make_folder(parent));
  if (::mkdir(folder.c_str(), 0777) != 0 && errno != EEXIST) return os_error("create", folder);
  return sync_folder(parent);
}

Result<File> create_file(const fs::path& path) {
  TG_TRY(make_folder(path.parent_path()));
  return File::open(path, O_WRONLY | O_CREAT | O_EXCL);
}

class FileStream final : public arrow::io::OutputStream {
 public:
  explicit FileStream(File file) : file_(std::move(file)) {}

  arrow::Status Write(const void* data, int64_t size) override {
    constexpr int64_t sync_every_bytes = int64_t{8} << 20;
    const int64_t before = std::exchange(position_, position_ + size);
    const Result<void> written = file_.write({static_cast<const char*>(data), static_cast<size_t>(size)});
    if (before / sync_every_bytes != position_ / sync_every_bytes) file_.start_syncing();
    return status_of(written);
  }

  arrow::Status Close() override {
    if (closed()) return arrow::Status::OK();
    return status_of(file_.sync_and_close().and_then([&] { return sync_folder(file_.path().parent_path()); }));
  }

  arrow::Result<int64_t> Tell() const override { return position_; }
  bool closed() const override { return !file_.is_open(); }

 private:
  static arrow::Status status_of(const Result<void>& result) {
    return result ? arrow::Status::OK() : arrow::Status::IOError(result.error().message);
  }

  File file_;
  int64_t position_ = 0;
};

class LocalStore final : public Store {
 public:
  explicit LocalStore(fs::path root) : root_(std::move(root)) {}

  std::string uri(std::string_view path) const override {
    // Readers do not percent-decode file URIs, yet cut them at these characters. A bare path they take as it is.
    return (root_.native().find_first_of("#?") == std::string::npos ? "file://" : "") + join_path(root_.native(), path);
  }

  std::optional<std::string> local_path(std::string_view path) const override {
    return join_path(root_.native(), path);
  }

  Result<std::string> get(std::string_view path) override {
    return TG_TRY(File::open(TG_TRY(resolve(path)), O_RDONLY)).read_all();
  }

  Result<bool> exists(std::string_view path) override {
    const fs::path full = TG_TRY(resolve(path));
    if (::access(full.c_str(), F_OK) == 0) return true;
    if (errno == ENOENT) return false;
    return os_error("look for", full);
  }

  Result<std::string> read(std::string_view path, int64_t offset, int64_t length) override {
    return TG_TRY(File::open(TG_TRY(resolve(path)), O_RDONLY)).read(offset, length);
  }

  Result<std::vector<std::string>> list(std::string_view folder) override {
    const fs::path full = TG_TRY(resolve(folder));
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator entry(full, error), end; !error && entry != end; entry.increment(error)) {
      std::error_code vanished;
      names.push_back(entry->path().filename().string() + (entry->is_directory(vanished) ? "/" : ""));
    }
    if (error && error.value() != ENOENT) return os_error("list", full, error.value());
    std::ranges::sort(names);
    return names;
  }

  Result<std::vector<Object>> list_all(std::string_view folder) override {
    std::vector<Object> objects;
    for (const std::string& name : TG_TRY(list(folder))) {
      const std::string path = join_path(folder, name.ends_with('/') ? name.substr(0, name.size() - 1) : name);
      struct stat status{};
      if (::lstat((root_ / path).c_str(), &status) != 0 && errno != ENOENT) return os_error("look at", root_ / path);
      if (S_ISREG(status.st_mode)) objects.push_back({path, status.st_size, status.st_mtim.tv_sec * one_second});
      if (!S_ISDIR(status.st_mode)) continue;
      for (Object& object : TG_TRY(list_all(path))) objects.push_back(std::move(object));
    }
    return objects;
  }

  Result<std::vector<Object>> find(std::string_view folder, const Search& search) override {
    return find_files(TG_TRY(resolve(folder)), std::string(folder), search.depth);
  }

  Result<std::string> read_version(const Object& object, int64_t offset, int64_t length) override {
    const fs::path full = TG_TRY(resolve(object.path));
    Result<std::string> bytes =
        File::open(full, O_RDONLY).and_then([&](File file) { return file.read(offset, length); });
    if (!bytes) bytes.error().hint = "let this user read the file";
    if (bytes && version_of_file(full) != object.version) return fail(ErrorKind::conflict, "it has changed");
    return bytes;
  }

  Result<void> put(std::string_view path, std::string_view bytes) override {
    return publish(path, bytes, [](const char* from, const char* to) { return ::rename(from, to); });
  }

  Result<void> put_if_absent(std::string_view path, std::string_view bytes) override {
    return publish(path, bytes, [](const char* from, const char* to) {
      // Network file systems have only links, and some local ones have none.
      const int renamed = ::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
      return renamed != 0 && (errno == EINVAL || errno == ENOSYS) ? ::link(from, to) : renamed;
    });
  }

  Result<std::shared_ptr<arrow::io::OutputStream>> create(std::string_view path) override {
    return std::make_shared<FileStream>(TG_TRY(create_file(TG_TRY(resolve(path)))));
  }

  Result<void> move(std::string_view from, std::string_view to) override {
    const fs::path source = TG_TRY(resolve(from));
    const fs::path target = TG_TRY(resolve(to));
    TG_TRY(make_folder(target.parent_path()));
    if (::rename(source.c_str(), target.c_str()) != 0) return os_error("move", source);
    return sync_folder(target.parent_path());
  }

  Result<void> check_writable(std::string_view path, std::string_view /*bytes*/, bool /*for_commits*/) override {
    fs::path nearest = TG_TRY(resolve(path)).parent_path();
    while (::access(nearest.c_str(), W_OK | X_OK) != 0) {
      if (errno != ENOENT) return os_error("write to", nearest);
      nearest = nearest.parent_path();
    }
    return {};
  }

  Result<void> remove(std::string_view path) override {
    const fs::path full = TG_TRY(resolve(path));
    if (::unlink(full.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR) return os_error("remove", full);
    return {};
  }

 private:
  // Paths come from metadata too, which anyone with access to the lake may have written.
  Result<fs::path> resolve(std::string_view path) const {
    const fs::path relative(path);
    if (relative.is_absolute() || path.contains('\0') || std::ranges::contains(relative, fs::path(".."))) {
      return fail(fmt::format("the path {} leads out of {}", path, root_.string()));
    }
    return root_ / relative;
  }

  // Writes under a temporary name, which `give_name` then turns into the real one.
  Result<void> publish(std::string_view path, std::string_view bytes, int (*give_name)(const char*, const char*)) {
    const fs::path full = TG_TRY(resolve(path));
    const fs::path temporary = full.parent_path() / fmt::format(".{}.tmp", marked_uuid(""));
    const auto attempt = [&]() -> Result<void> {
      File file = TG_TRY(create_file(temporary));
      TG_TRY(file.write(bytes));
      TG_TRY(file.sync_and_close());
      if (give_name(temporary.c_str(), full.c_str()) == 0) return sync_folder(full.parent_path());
      if (errno == EEXIST) return fail(ErrorKind::conflict, fmt::format("{} exists already", full.string()));
      return os_error("write", full);
    };
    Result<void> result = attempt();
    ::unlink(temporary.c_str());  // Usually gone by now. One that stays is ignored by every reader.
    return result;
  }

  fs::path root_;
};

}  // namespace

Result<std::shared_ptr<Store>> open_local_store(std::string_view folder) {
  // One spelling, however it was reached, because tables record their location.
  std::error_code error;
  fs::path root = fs::weakly_canonical(fs::absolute(folder), error);
  if (error) return os_error("reach", folder, error.value());
  if (!root.has_filename()) root = root.parent_path();
  return std::make_shared<LocalStore>(std::move(root));
}

}  // namespace tidegate
