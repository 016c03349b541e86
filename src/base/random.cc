#include "base/random.h"

#include <cstring>
#include <random>

#include "base/text.h"

namespace tidegate {

std::string random_bytes(size_t count) {
  thread_local std::random_device device("/dev/urandom");
  std::string bytes(count, '\0');
  for (size_t done = 0; done < count; done += sizeof(unsigned)) {
    const unsigned word = device();
    std::memcpy(bytes.data() + done, &word, std::min(sizeof word, count - done));
  }
  return bytes;
}

int64_t random_id() {
  int64_t id = 0;
  std::memcpy(&id, random_bytes(sizeof id).data(), sizeof id);
  return (id & INT64_MAX) | 1;
}

std::string random_uuid() {
  std::string bytes = random_bytes(16);
  bytes[6] = static_cast<char>((bytes[6] & 0x0F) | 0x40);
  bytes[8] = static_cast<char>((bytes[8] & 0x3F) | 0x80);
  return format_uuid(bytes);
}

}  // namespace tidegate
