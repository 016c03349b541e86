#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace tidegate {

// Lets SQL name and glob the files of any bucket. To DuckDB it is a read-only S3 server on loopback, which takes only
// a key that cannot be guessed. Behind it are our own stores, with their credentials, endpoints and retries.
class BucketGateway {
 public:
  static Result<std::unique_ptr<BucketGateway>> start();
  virtual ~BucketGateway() = default;

  // The statements that point DuckDB at it.
  virtual Names setup() const = 0;

  // A failure of DuckDB's in the words of the store that caused it, if one did.
  virtual Error explain(Error error) = 0;
};

// The glob `uri`, or another name for it where DuckDB would misread it: for Azure's schemes, and for a question mark.
std::string readable_uri(const std::string& uri);

}  // namespace tidegate
