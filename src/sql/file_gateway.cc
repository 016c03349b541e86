#include "sql/file_gateway.h"

#include <fmt/format.h>

#include <deque>
#include <mutex>

#include "base/random.h"
#include "base/text.h"
#include "sql/loopback_server.h"

namespace tidegate {
namespace {

class Gateway final : public FileGateway {
 public:
  Result<void> listen() {
    const std::string secret = to_hex(random_bytes(16));
    server_.routes().Get("/" + secret + "/:number/file.parquet",
                         [this](const httplib::Request& request, httplib::Response& response) {
                           answer(parse_integer(request.path_params.at("number")).value_or(-1), response);
                         });
    base_url_ = fmt::format("http://{}/{}/", TG_TRY(server_.listen()), secret);
    return {};
  }

  std::string base_url() const override { return base_url_; }

  std::string serve(std::shared_ptr<Store> store, std::string path, int64_t bytes) override {
    const std::scoped_lock lock(mutex_);
    files_.push_back({std::move(store), std::move(path), bytes});
    return url_of(files_.size() - 1);
  }

  std::optional<Error> take_failure() override {
    const std::scoped_lock lock(mutex_);
    return std::exchange(failure_, std::nullopt);
  }

  std::string with_uris(std::string text) override {
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i < files_.size() && text.contains(base_url_); ++i) {
      const std::string url = url_of(i);
      while (text.contains(url)) text.replace(text.find(url), url.size(), files_[i].store->uri(files_[i].path));
    }
    return text;
  }

 private:
  struct File {
    std::shared_ptr<Store> store;
    std::string path;
    int64_t bytes;
  };

  std::string url_of(size_t index) const { return fmt::format("{}{}/file.parquet", base_url_, index); }

  void answer(int64_t index, httplib::Response& response) {
    const std::scoped_lock lock(mutex_);
    if (index < 0 || index >= std::ssize(files_)) {
      response.status = httplib::NotFound_404;
      return;
    }
    const File& file = files_[index];
    response.set_content_provider(file.bytes, "application/octet-stream",
                                  [this, &file](size_t offset, size_t length, httplib::DataSink& sink) {
                                    return send(file, offset, std::min(length, most_bytes_at_once), sink);
                                  });
  }

  bool send(const File& file, size_t offset, size_t length, httplib::DataSink& sink) {
    Result<std::string> bytes = file.store->read(file.path, static_cast<int64_t>(offset), static_cast<int64_t>(length));
    if (bytes && bytes->size() == length) return sink.write(bytes->data(), length);
    if (bytes || bytes.error().kind == ErrorKind::not_found) {
      bytes = fail(ErrorKind::damaged, printable(file.store->uri(file.path)) + " is missing or cut short",
                   "restore the file from a backup, or load its table again with `run --full`");
    }
    const std::scoped_lock lock(mutex_);
    if (!failure_) failure_ = bytes.error();
    return false;
  }

  std::string base_url_;
  std::mutex mutex_;
  std::deque<File> files_;  // Its entries stay where they are.
  std::optional<Error> failure_;
  LoopbackServer server_;
};

}  // namespace

Result<std::unique_ptr<FileGateway>> FileGateway::start() {
  auto gateway = std::make_unique<Gateway>();
  TG_TRY(gateway->listen());
  return gateway;
}

}  // namespace tidegate
