#include "sources/mysql/read_ahead.h"

#include "sources/mysql/log_decoder.h"

namespace tidegate::mysql {

ReadAhead::ReadAhead(LogStream stream)
    : stream_(std::move(stream)), receiver_([this](const std::stop_token& stop) { receive(stop); }) {}

ReadAhead::~ReadAhead() { stream_.hang_up(); }

Result<bool> ReadAhead::fill(Block& block) {
  constexpr size_t block_bytes = size_t{512} << 10;
  if (block.bytes.capacity() > 16 * block_bytes) std::string().swap(block.bytes);
  block.bytes.clear();
  block.events.clear();
  while (block.bytes.size() < block_bytes) {
    const std::string_view event = TG_TRY(stream_.next());
    block.bytes += event;
    block.events.emplace_back(event.size(), has_sound_checksum(event));
    if (event.empty()) return false;
  }
  return true;
}

void ReadAhead::receive(const std::stop_token& stop) {
  Block block;
  for (bool goes_on = true; goes_on;) {
    const Result<bool> filled = catching([&] { return fill(block); });
    goes_on = filled.value_or(false);
    block.then = filled.transform([](bool) {});
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return !is_ready_; })) return;
    std::swap(block, passed_);
    is_ready_ = true;
    changed_.notify_all();
  }
}

Result<ReadAhead::Event> ReadAhead::next() {
  while (taken_events_ == current_.events.size()) {
    TG_TRY(current_.then);
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return is_ready_; });
    std::swap(current_, passed_);
    taken_events_ = taken_bytes_ = 0;
    is_ready_ = false;
    changed_.notify_all();
  }
  const auto [size, is_verified] = current_.events[taken_events_++];
  return Event{std::string_view(current_.bytes).substr(std::exchange(taken_bytes_, taken_bytes_ + size), size),
               is_verified};
}

}  // namespace tidegate::mysql
