#include "project/layers.h"

#include <algorithm>

namespace tidegate {

Section Layers::flat() const {
  std::vector<Setting> members;
  for (const Section& layer : layers_) {
    for (const Setting& member : layer.members()) {
      if (!std::ranges::contains(members, member.key(), &Setting::key)) members.push_back(member);
    }
  }
  return Section(std::move(members));
}

Result<Layers> Layers::beneath(std::string_view key) const {
  std::vector<Section> inner;
  for (const Section& layer : layers_) {
    if (const Setting* setting = layer.find(key); setting != nullptr && setting->is_section())
      inner.push_back(TG_TRY(setting->section()));
  }
  return Layers(std::move(inner));
}

Result<void> Layers::allow(const Names& known) const {
  const Section all = flat();
  for (const Setting& member : all.members()) TG_TRY(member.check_key(known));
  return {};
}

}  // namespace tidegate
