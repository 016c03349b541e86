#include "iceberg/partition.h"

#include <arrow/type.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "iceberg/schema.h"

namespace tidegate::iceberg {
namespace {

std::string unquoted(std::string_view name) {
  name = trim(name);
  return name.size() >= 2 && name.starts_with('"') && name.ends_with('"') ? enclosed_text(name) : std::string(name);
}

// As other engines name them.
std::string usual_name(const PartitionRule& rule) {
  const std::string width = std::to_string(rule.transform.width);
  switch (rule.transform.kind) {
    case Transform::Kind::identity: return rule.column;
    case Transform::Kind::bucket: return rule.column + "_bucket_" + width;
    case Transform::Kind::truncate: return rule.column + "_trunc_" + width;
    default: return rule.column + "_" + rule.transform.text();
  }
}

bool is_by_time(Transform transform) {
  return transform.kind >= Transform::Kind::year && transform.kind <= Transform::Kind::hour;
}

}  // namespace

Result<PartitionRule> PartitionRule::parse(std::string_view text) {
  text = trim(text);
  const size_t open = text.find('(');
  if (text.starts_with('"') || (open == std::string_view::npos && !text.ends_with(')'))) {
    return PartitionRule{.column = unquoted(text)};
  }
  std::string name = lower(trim(text.substr(0, open)));
  if (name.ends_with('s')) name.pop_back();  // Spark's days(...).
  std::string_view column = text.substr(open + 1, text.size() - open - 2);
  if (const size_t first = column.find(','), last = column.rfind(','); first != std::string_view::npos) {
    if (const auto before = parse_integer(trim(column.substr(0, first)))) {
      name += fmt::format("[{}]", *before);
      column.remove_prefix(first + 1);
    } else if (const auto after = parse_integer(trim(column.substr(last + 1)))) {
      name += fmt::format("[{}]", *after);
      column = column.substr(0, last);
    }
  }
  const auto transform = Transform::parse(name);
  if (open == std::string_view::npos || !text.ends_with(')') || !transform || trim(column).empty()) {
    return fail(ErrorKind::config, "partition_by cannot hold " + quote(text),
                "write a column, or year(c), month(c), day(c), hour(c), bucket(16, c) or truncate(4, c); inside [ ], "
                "put each in quotes");
  }
  return PartitionRule{unquoted(column), *transform};
}

Result<std::vector<PartitionField>> bind_rules(const std::vector<PartitionRule>& rules, const arrow::Schema& schema) {
  std::vector<PartitionField> fields;
  for (const PartitionRule& rule : rules) {
    const auto column = schema.GetFieldByName(rule.column);
    if (!column) {
      const Names names = schema.field_names();
      return fail(ErrorKind::config, fmt::format("has no column {} to partition by", quote(rule.column)),
                  suggest(rule.column, names, listing("its columns are", names)));
    }
    PartitionField field{.source_id = field_id(*column),
                         .name = usual_name(rule),
                         .transform = rule.transform,
                         .type = rule.transform.result_type(column->type())};
    if (!field.type) {
      return fail(ErrorKind::config,
                  fmt::format("cannot be partitioned by {} of {} ({})", rule.transform.text(), quote(rule.column),
                              type_name(*column->type())),
                  "year, month and day take dates and timestamps, hour timestamps, and truncate numbers and text; "
                  "none takes floats or lists");
    }
    const auto repeats = [&](const PartitionField& other) {
      return other.source_id == field.source_id &&
             (other.transform == field.transform || (is_by_time(other.transform) && is_by_time(field.transform)));
    };
    if (std::ranges::any_of(fields, repeats)) {
      return fail(ErrorKind::config, fmt::format("is partitioned by {} twice", quote(rule.column)),
                  "keep the finer one");
    }
    // Only an identity may have a column's name.
    while (rule.transform.kind != Transform::Kind::identity &&
           (schema.GetFieldByName(field.name) || std::ranges::contains(fields, field.name, &PartitionField::name))) {
      field.name += '_';
    }
    fields.push_back(std::move(field));
  }
  return fields;
}

}  // namespace tidegate::iceberg
