#include "store/upload.h"

#include <arrow/io/interfaces.h>
#include <arrow/result.h>

#include <future>
#include <utility>

namespace tidegate {
namespace {

constexpr size_t part_bytes = size_t{8} << 20;

class Upload final : public arrow::io::OutputStream {
 public:
  Upload(std::shared_ptr<BucketClient> client, std::string key, const std::string& uri)
      : client_(std::move(client)), key_(std::move(key)), what_("write " + printable(uri)) {}

  // NOLINTNEXTLINE(bugprone-exception-escape)
  ~Upload() override {
    if (sending_.valid()) sending_.wait();
    if (upload_.empty()) return;
    // The failure that led here is being reported. Parts that stay are invisible, and a lifecycle rule clears them.
    std::ignore = client_->call(what_, [&](Bucket& bucket) -> Result<void> {
      std::ignore = bucket.abort_upload(key_, upload_);
      return {};
    });
  }

  arrow::Status Write(const void* data, int64_t size) override {
    // A full part waits for one more byte, so that the last part is never empty.
    for (std::string_view rest(static_cast<const char*>(data), size); state_ && !rest.empty();) {
      if (gathered_.size() == part_bytes) state_ = send_gathered(false);
      const std::string_view some = rest.substr(0, part_bytes - gathered_.size());
      // Growing by steps would leave as much again in freed pieces.
      if (gathered_.size() + some.size() > part_bytes / 8) gathered_.reserve(part_bytes);
      gathered_ += some;
      rest.remove_prefix(some.size());
    }
    position_ += size;
    return status();
  }

  arrow::Status Close() override {
    if (!std::exchange(closed_, true) && state_) state_ = finish();
    return status();
  }

  arrow::Result<int64_t> Tell() const override { return position_; }
  bool closed() const override { return closed_; }

 private:
  arrow::Status status() const { return state_ ? arrow::Status::OK() : arrow::Status::IOError(state_.error().message); }

  Result<void> await_part() {
    if (sending_.valid()) receipts_.push_back(TG_TRY(sending_.get()));
    return {};
  }

  Result<void> send_gathered(bool last) {
    TG_TRY(await_part());
    if (upload_.empty())
      upload_ = TG_TRY(client_->call(what_, [&](Bucket& bucket) { return bucket.begin_upload(key_); }));
    std::swap(gathered_, in_flight_);
    gathered_.clear();
    const Bucket::Part part{.number = static_cast<int>(receipts_.size()) + 1,
                            .offset = static_cast<int64_t>(receipts_.size() * part_bytes),
                            .bytes = in_flight_,
                            .last = last};
    sending_ = std::async(std::launch::async, [this, part] {
      return client_->call(what_, [&](Bucket& bucket) { return bucket.put_part(key_, upload_, part); });
    });
    return {};
  }

  Result<void> finish() {
    if (upload_.empty())
      return client_->call(what_, [&](Bucket& bucket) { return bucket.put(key_, gathered_, false); });
    TG_TRY(send_gathered(true));
    TG_TRY(await_part());
    TG_TRY(client_->call(what_, [&](Bucket& bucket) -> Result<void> {
      Result<void> ended = bucket.end_upload(key_, upload_, receipts_);
      // An upload is forgotten once it has ended, which an attempt whose reply was lost may have done.
      if (!ended && ended.error().kind == ErrorKind::not_found && bucket.size(key_) == position_) return {};
      return ended;
    }));
    upload_.clear();
    return {};
  }

  std::shared_ptr<BucketClient> client_;
  std::string key_;
  std::string what_;
  std::string upload_;  // Empty unless one is open.
  std::string gathered_;
  std::string in_flight_;
  std::future<Result<std::string>> sending_;
  Names receipts_;
  int64_t position_ = 0;
  bool closed_ = false;
  Result<void> state_;  // The first failure, after which nothing more is sent.
};

}  // namespace

std::shared_ptr<arrow::io::OutputStream> start_upload(std::shared_ptr<BucketClient> client, std::string key,
                                                      const std::string& uri) {
  return std::make_shared<Upload>(std::move(client), std::move(key), uri);
}

}  // namespace tidegate
