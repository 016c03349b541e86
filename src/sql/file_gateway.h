#pragma once

#include <memory>
#include <optional>
#include <string>

#include "store/store.h"

namespace tidegate {

// Serves chosen objects by range over HTTP on loopback, under addresses that cannot be guessed. DuckDB reads
// buckets through it, so it fetches only the bytes that a query needs, from any store, and never sees a credential.
class FileGateway {
 public:
  static Result<std::unique_ptr<FileGateway>> start();
  virtual ~FileGateway() = default;

  // What every URL starts with.
  virtual std::string base_url() const = 0;

  // The URL of an object that has `bytes` bytes.
  virtual std::string serve(std::shared_ptr<Store> store, std::string path, int64_t bytes) = 0;

  // The first failure of a store since the last call. DuckDB hears only that a request failed.
  virtual std::optional<Error> take_failure() = 0;

  // `text` with the objects' own URIs in place of their URLs.
  virtual std::string with_uris(std::string text) = 0;
};

}  // namespace tidegate
