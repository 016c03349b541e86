// The first byte says what the rest is. Fuzzing could not get past a checksum, so the events have none.

#include "sources/mysql/binary_json.h"
#include "sources/mysql/testing.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tidegate::mysql;
  static const std::vector<Event> sample = sample_events();
  if (size < 2) return 0;
  const std::string rest(data + 2, data + size);
  std::vector<Event> events = sample;
  std::string& chosen = events[data[1] % events.size()].body;
  switch (data[0] % 5) {
    case 0: {
      std::string text;
      json_text(rest, text);
      return 0;
    }
    case 1:  // Pairs of a place in a sound event and a byte to put there.
      for (size_t i = 0; i + 1 < rest.size(); i += 2)
        chosen[static_cast<uint8_t>(rest[i]) % chosen.size()] = rest[i + 1];
      break;
    case 2:  // A new end for a sound event, after its table's id, flags and columns if it has rows.
      chosen = chosen.substr(0, 13) + rest;
      break;
    case 3: events.push_back(query_event(rest)); break;
    default:  // Events of any kind after a sound table map, each as its type, its size and its body.
      events.resize(3);
      for (Bytes bytes(rest); !bytes.empty();) {
        const auto type = static_cast<EventType>(bytes.byte());
        events.push_back({type, std::string(bytes.take(bytes.byte()))});
      }
  }
  std::ignore = decode_events(events);
  return 0;
}
