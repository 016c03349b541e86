#pragma once

#include <vector>

#include "project/setting.h"

namespace tidegate {

// Mappings that override one another, key by key and at any depth. The first wins.
class Layers {
 public:
  Layers() = default;
  explicit Layers(std::vector<Section> layers) : layers_(std::move(layers)) {}

  // The winning value of each key.
  Section flat() const;

  // Beneath `key`. Values there that are not mappings are left out.
  Result<Layers> beneath(std::string_view key) const;

  // Fails for any other key.
  Result<void> allow(const Names& known) const;

 private:
  std::vector<Section> layers_;
};

}  // namespace tidegate
