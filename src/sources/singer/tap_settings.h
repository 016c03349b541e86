#pragma once

#include <string>

#include "base/text.h"
#include "base/time.h"

namespace tidegate {

// How to run a Singer tap.
struct TapSettings {
  Names command;
  std::string config = "{}";  // JSON. It holds secrets.
  std::string config_file;    // Unless empty, the user's own, which the tap may rewrite.
  bool discovers = true;
  std::string catalog_flag;  // Empty to find out.
  bool skips_noise = false;  // Of lines that are no JSON at all there is only a warning.
  Micros timeout = one_hour;
  Micros commit_interval = one_minute;
};

}  // namespace tidegate
