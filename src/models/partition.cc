#include "models/partition.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>
#include <cmath>
#include <map>
#include <stdexcept>

#include "base/text.h"
#include "run/record.h"

namespace tidegate {
namespace {

std::string go_json(const Json& value) {
  if (value.is_structured()) {
    std::map<std::string, std::string> members;
    Names parts;
    for (const auto& [key, member] : value.items())
      (value.is_array() ? parts.emplace_back() : members[key]) = go_json(member);
    for (const auto& [key, member] : members) parts.push_back(go_json(key) + ":" + member);
    return value.is_array() ? "[" + join(parts, ",") + "]" : "{" + join(parts, ",") + "}";
  }
  if (value.is_number_float()) {
    const auto number = value.get<double>();
    if (number == std::trunc(number) && std::abs(number) < 1e15) return fmt::format("{:.0f}", number);
  }
  std::string text = compact_json(value);
  for (const auto& [plain, escaped] :
       std::initializer_list<std::pair<std::string_view, std::string_view>>{{"&", R"(\u0026)"},
                                                                            {"<", R"(\u003c)"},
                                                                            {">", R"(\u003e)"},
                                                                            {"\u2028", R"(\u2028)"},
                                                                            {"\u2029", R"(\u2029)"}}) {
    for (size_t at = 0; (at = text.find(plain, at)) != std::string::npos;) text.replace(at, plain.size(), escaped);
  }
  return text;
}

}  // namespace

void Partition::Range::include(const Range& other) {
  least = std::min(least, other.least);
  greatest = std::max(greatest, other.greatest);
}

std::string_view Partition::status_name() const {
  return has_vanished ? "vanished" : std::array{"pending", "done", "errored"}.at(static_cast<size_t>(status));
}

Json Partition::to_json() const {
  return {{"key", key},
          {"data", data},
          {"status", status_name()},
          {"rows", rows},
          {"executed_at", instant_or_null(executed_at)},
          {"duration_seconds", executed_at ? Json(std::round(static_cast<double>(elapsed) / 1000) / 1000) : Json()},
          {"error", error ? Json(error->message) : Json()}};
}

Result<void> check_partition_count(size_t count) {
  if (count <= most_model_partitions) return {};
  return fail("it has more than 1,000,000 partitions", "make them coarser");
}

std::string partition_key(const Json& data) {
  const std::string text = go_json(data);
  std::array<unsigned char, 16> sum{};
  // It is a name, and guards nothing, so a system that forbids MD5 for security may still give it.
  if (EVP_Q_digest(nullptr, "MD5", "-fips", text.data(), text.size(), sum.data(), nullptr) != 1)
    throw std::runtime_error("OpenSSL has no MD5");
  return to_hex({reinterpret_cast<const char*>(sum.data()), sum.size()});
}

}  // namespace tidegate
