#pragma once

#include <atomic>
#include <mutex>

#include "base/retry.h"
#include "store/bucket.h"

namespace tidegate {

// Makes requests to a bucket: it connects at the first one, retries, renews credentials and words the failures.
class BucketClient {
 public:
  using Connect = Result<std::shared_ptr<Bucket>> (*)(const BucketAddress&);

  BucketClient(Connect connect, BucketAddress address, decltype(Access::renew) renew)
      : connect_(connect), address_(std::move(address)), renew_(std::move(renew)) {}

  // `request` takes a Bucket and returns a Result. `what` follows "cannot" in a failure.
  template <typename Request>
  auto call(const std::string& what, const Request& request) {
    using Outcome = std::invoke_result_t<Request, Bucket&>;
    const auto once = [&](const std::shared_ptr<Bucket>& bucket) -> Outcome {
      ++requests_;
      Outcome result = catching([&] { return request(*bucket); });
      if (is_denied(result)) result.error().hint = bucket->credentials_hint();
      return result;
    };
    return within("cannot " + what, with_retries([&]() -> Outcome {
                    const std::shared_ptr<Bucket> bucket = TG_TRY(connected(nullptr));
                    Outcome result = once(bucket);
                    if (!is_denied(result) || !renew_) return result;
                    return once(TG_TRY(connected(bucket)));
                  }));
  }

  int64_t requests() const { return requests_; }

 private:
  template <typename T>
  static bool is_denied(const Result<T>& result) {
    return !result && result.error().kind == ErrorKind::denied;
  }

  // With new credentials, if the present ones are those of `refused`.
  Result<std::shared_ptr<Bucket>> connected(const std::shared_ptr<Bucket>& refused) {
    const std::scoped_lock lock(mutex_);
    if (bucket_ != refused) return bucket_;
    if (refused) address_.properties = TG_TRY(renew_());
    return bucket_ = TG_TRY(catching([&] { return connect_(address_); }));
  }

  Connect connect_;
  BucketAddress address_;
  decltype(Access::renew) renew_;
  std::atomic<int64_t> requests_ = 0;
  std::mutex mutex_;
  std::shared_ptr<Bucket> bucket_;
};

}  // namespace tidegate
