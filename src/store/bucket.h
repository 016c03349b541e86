#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/text.h"
#include "store/store.h"

// The seam between BucketStore and the clouds' SDKs.
namespace tidegate {

// One cloud's requests, each made once: retries are the caller's. Threads may share it.
//
// A failure's message is the server's own words, and its kind is what `refusal` makes of the status.
class Bucket {
 public:
  struct Range {
    int64_t offset = 0;
    int64_t length = 0;
    std::string version;  // Unless empty, the object must have it.
  };

  struct Page {
    std::vector<Object> objects;  // By whole key. With `shallow`, folders are among them and end in "/".
    std::string next;             // Empty on the last page.
  };

  struct Part {
    int number = 1;
    int64_t offset = 0;
    std::string_view bytes;  // Never empty. A multiple of 1 MiB, unless it is the last.
    bool last = false;
  };

  virtual ~Bucket() = default;

  virtual Result<std::string> get(const std::string& key, std::optional<Range> range) = 0;
  virtual Result<int64_t> size(const std::string& key) = 0;
  // It may leave out the keys that do not sort `after`.
  virtual Result<Page> list(const std::string& prefix, bool shallow, const std::string& after,
                            const std::string& page) = 0;
  virtual Result<void> put(const std::string& key, std::string_view bytes, bool if_absent) = 0;
  virtual Result<void> copy(const std::string& from, const std::string& to) = 0;
  virtual Result<void> remove(const std::string& key) = 0;

  // Parts are sent in order, one at a time. An upload's name outlives the Bucket that began it.
  virtual Result<std::string> begin_upload(const std::string& key) = 0;
  virtual Result<std::string> put_part(const std::string& key, const std::string& upload, const Part& part) = 0;
  virtual Result<void> end_upload(const std::string& key, const std::string& upload, const Names& receipts) = 0;
  virtual Result<void> abort_upload(const std::string& key, const std::string& upload) = 0;

  // Where its credentials come from, and so what to check when they are refused.
  virtual std::string credentials_hint() const = 0;
};

struct BucketAddress {
  std::string name;
  std::string account;  // On Azure, as is the next, which may be empty.
  std::string host;
  Access::Properties properties;

  // The catalog's `property`, or else the first of `variables` that is set, or else "".
  std::string setting(const std::string& property, std::initializer_list<const char*> variables = {}) const;
};

// The failure for an HTTP status, or for none at all if it is not positive.
std::unexpected<Error> refusal(int status, std::string_view words);

std::unexpected<Error> no_such_bucket(const std::string& name);

}  // namespace tidegate
