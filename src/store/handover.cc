#include "store/handover.h"

#include "base/packed.h"
#include "base/random.h"

namespace tidegate {
namespace {

constexpr const char* folder = ".tidegate/handover";
constexpr const char* mark = "tidegate-handover";
constexpr int version = 1;

}  // namespace

Handover::Handover(Store& lake) : lake_(&lake), start_(join_path(folder, random_uuid() + "-")) {}

Json Handover::address() const { return {{"lake", lake_->uri("")}, {"start", start_}}; }

Result<Handover> Handover::join(const Json& address) {
  const std::shared_ptr<Store> lake = TG_TRY(open_store(address.at("lake").get<std::string>()));
  Handover joined(*lake);
  joined.joined_ = lake;
  joined.start_ = address.at("start").get<std::string>();
  return joined;
}

Result<std::string> Handover::leave(std::string_view bytes) const {
  std::string name = random_uuid();
  TG_TRY(lake_->put(start_ + name, TG_TRY(pack(mark, version, bytes))));
  return name;
}

Result<std::string> Handover::take(const std::string& name) const {
  const std::optional<std::string> bytes = TG_TRY(get_if_present(*lake_, start_ + name));
  if (bytes) return unpack(mark, version, *bytes);
  return fail("a worker's rows are not in the lake", "the workers must reach the same bucket, or the same shared disk");
}

Result<void> Handover::clear() const {
  std::vector<std::string> paths;
  for (const Object& object : TG_TRY(lake_->list_all(folder))) {
    if (object.path.starts_with(start_) || now() - object.modified > 3 * one_day) paths.push_back(object.path);
  }
  return remove_all(*lake_, paths);
}

}  // namespace tidegate
