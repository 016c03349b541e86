#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "sources/mysql/server_log.h"

namespace tidegate::mysql {

// Receives a stream's events and verifies their checksums on a thread of its own, which is a third of the work of
// reading them. It stays at most two blocks ahead.
class ReadAhead {
 public:
  struct Event {
    std::string_view bytes;  // As LogStream::next gives them.
    bool is_verified = false;
  };

  explicit ReadAhead(LogStream stream);
  ~ReadAhead();

  // Must not be called again after an empty event or a failure.
  Result<Event> next();

 private:
  struct Block {
    std::string bytes;
    std::vector<std::pair<size_t, bool>> events;  // The size of each, and whether it is verified.
    Result<void> then;                            // What came after them.
  };

  Result<bool> fill(Block& block);  // Whether more follows.
  void receive(const std::stop_token& stop);

  LogStream stream_;
  Block current_;
  size_t taken_events_ = 0;
  size_t taken_bytes_ = 0;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Block passed_;  // Blocks are swapped through this one, so that their memory is used again.
  bool is_ready_ = false;
  std::jthread receiver_;
};

}  // namespace tidegate::mysql
