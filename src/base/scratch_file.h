#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <string_view>

#include "base/descriptor.h"
#include "base/error.h"

namespace tidegate {

// A temporary file that has no name, and so never outlives us. It is made at the first write. Threads may share it.
class ScratchFile {
 public:
  // Sets so many bytes aside, and says where they start.
  int64_t reserve(int64_t bytes) { return size_.fetch_add(bytes); }
  int64_t size() const { return size_; }

  Result<void> write(int64_t offset, std::string_view bytes);
  Result<void> read(int64_t offset, std::span<char> into) const;

 private:
  std::mutex mutex_;
  Descriptor file_;  // Set once, under the mutex.
  std::atomic<int64_t> size_ = 0;
};

// TMPDIR, or /tmp.
std::string temporary_folder();

}  // namespace tidegate
