#include "base/value_text.h"

#include <arrow/array.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <fmt/format.h>

#include <cmath>

#include "base/json.h"
#include "base/text.h"
#include "base/time.h"

namespace tidegate {
namespace {

template <typename T>
T number_at(const arrow::Array& array, int64_t row) {
  return array.data()->GetValues<T>(1)[row];
}

template <typename Float>
std::string float_text(Float value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return fmt::to_string(value);
}

std::string timestamp_text(const arrow::Array& array, int64_t row) {
  const auto& type = static_cast<const arrow::TimestampType&>(*array.type());
  const auto value = number_at<int64_t>(array, row);
  if (value == INT64_MAX || value <= -INT64_MAX) return value > 0 ? "infinity" : "-infinity";
  std::string text;
  switch (type.unit()) {
    case arrow::TimeUnit::SECOND: text = format_timestamp(value * one_second); break;
    case arrow::TimeUnit::MILLI: text = format_timestamp(value * 1000); break;
    case arrow::TimeUnit::MICRO: text = format_timestamp(value); break;
    case arrow::TimeUnit::NANO: {
      constexpr int64_t billion = 1'000'000'000;
      const int64_t nanos = (value % billion + billion) % billion;
      text = format_timestamp((value / billion - (value % billion < 0 ? 1 : 0)) * one_second);
      if (nanos != 0) text += fmt::format(".{:09}", nanos);
    }
  }
  return type.timezone().empty() ? text : text + "Z";
}

std::string interval_text(const arrow::MonthDayNanoIntervalType::MonthDayNanos& value) {
  Names parts;
  if (value.months != 0) parts.push_back(counted(value.months, "month"));
  if (value.days != 0) parts.push_back(counted(value.days, "day"));
  // DuckDB lets its microseconds overflow as it makes nanoseconds of them. This undoes that, up to 36,000 years.
  constexpr uint64_t inverse_of_125 = 0x1CAC083126E978D5;
  const Micros time = static_cast<int64_t>(static_cast<uint64_t>(value.nanoseconds) * inverse_of_125) / 8;
  if (time != 0 || parts.empty()) parts.push_back((time < 0 ? "-" : "") + format_time_of_day(std::abs(time)));
  return join(parts, " ");
}

// Arrow's own text switches to an exponent for small numbers.
std::string decimal_text(const arrow::Decimal128Array& array, int64_t row) {
  const auto scale = static_cast<size_t>(static_cast<const arrow::DecimalType&>(*array.type()).scale());
  std::string digits = arrow::Decimal128(array.GetValue(row)).ToIntegerString();
  const size_t sign = digits.starts_with('-') ? 1 : 0;
  if (scale == 0) return digits;
  if (digits.size() - sign <= scale) digits.insert(sign, scale + 1 - (digits.size() - sign), '0');
  return digits.insert(digits.size() - scale, ".");
}

template <typename List>
std::string list_json(const arrow::Array& array, int64_t row) {
  const auto items = static_cast<const List&>(array).value_slice(row);
  Names parts;
  for (int64_t i = 0; i < items->length(); ++i) parts.push_back(value_json(*items, i));
  return "[" + join(parts, ",") + "]";
}

std::string struct_json(const arrow::StructArray& array, int64_t row) {
  Names parts;
  for (int i = 0; i < array.num_fields(); ++i) {
    parts.push_back(compact_json(array.type()->field(i)->name()) + ":" + value_json(*array.field(i), row));
  }
  return "{" + join(parts, ",") + "}";
}

std::string map_json(const arrow::MapArray& array, int64_t row) {
  Names parts;
  for (int64_t i = array.value_offset(row); i < array.value_offset(row + 1); ++i) {
    parts.push_back(compact_json(value_text(*array.keys(), i)) + ":" + value_json(*array.items(), i));
  }
  return "{" + join(parts, ",") + "}";
}

}  // namespace

std::string value_text(const arrow::Array& array, int64_t row) {
  using Id = arrow::Type;
  if (array.IsNull(row)) return "NULL";
  switch (array.type_id()) {
    case Id::BOOL: return static_cast<const arrow::BooleanArray&>(array).Value(row) ? "true" : "false";
    case Id::INT32: return fmt::to_string(number_at<int32_t>(array, row));
    case Id::INT64: return fmt::to_string(number_at<int64_t>(array, row));
    case Id::FLOAT: return float_text(number_at<float>(array, row));
    case Id::DOUBLE: return float_text(number_at<double>(array, row));
    case Id::DECIMAL128: return decimal_text(static_cast<const arrow::Decimal128Array&>(array), row);
    case Id::DATE32: return format_date(number_at<int32_t>(array, row));
    case Id::TIMESTAMP: return timestamp_text(array, row);
    case Id::STRING: return static_cast<const arrow::StringArray&>(array).GetString(row);
    case Id::BINARY: return "\\x" + to_hex(static_cast<const arrow::BinaryArray&>(array).GetView(row));
    case Id::LIST: return list_json<arrow::ListArray>(array, row);
    case Id::LARGE_LIST: return list_json<arrow::LargeListArray>(array, row);
    case Id::FIXED_SIZE_LIST: return list_json<arrow::FixedSizeListArray>(array, row);
    case Id::STRUCT: return struct_json(static_cast<const arrow::StructArray&>(array), row);
    case Id::MAP: return map_json(static_cast<const arrow::MapArray&>(array), row);
    case Id::INTERVAL_MONTH_DAY_NANO:
      return interval_text(static_cast<const arrow::MonthDayNanoIntervalArray&>(array).Value(row));
    case Id::DURATION:
      return fmt::format(
          "{} {}", number_at<int64_t>(array, row),
          std::array{"s", "ms", "us", "ns"}.at(static_cast<const arrow::DurationType&>(*array.type()).unit()));
    case Id::DICTIONARY: {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(array);
      return value_text(*coded.dictionary(), coded.GetValueIndex(row));
    }
    case Id::EXTENSION: return value_text(*static_cast<const arrow::ExtensionArray&>(array).storage(), row);
    case Id::SPARSE_UNION: {
      const auto& choice = static_cast<const arrow::SparseUnionArray&>(array);
      return value_text(*choice.field(choice.child_id(row)), row);
    }
    case Id::FIXED_SIZE_BINARY: {
      const std::string_view bytes = static_cast<const arrow::FixedSizeBinaryArray&>(array).GetView(row);
      return bytes.size() == 16 ? format_uuid(bytes) : "\\x" + to_hex(bytes);
    }
    case Id::TIME64:
      if (static_cast<const arrow::TimeType&>(*array.type()).unit() == arrow::TimeUnit::MICRO) {
        return format_time_of_day(number_at<int64_t>(array, row));
      }
      [[fallthrough]];
    default: return array.GetScalar(row).ValueOrDie()->ToString();
  }
}

std::string value_json(const arrow::Array& array, int64_t row) {
  if (array.IsNull(row)) return "null";
  std::string text = value_text(array, row);
  const auto id = array.type_id();
  const bool is_number = arrow::is_numeric(id) || arrow::is_decimal(id);
  const bool is_nested = arrow::is_nested(id) && !arrow::is_union(id);
  if ((is_number && text != "NaN" && !text.ends_with("Infinity")) || is_nested || id == arrow::Type::BOOL) return text;
  return compact_json(text);
}

std::string describe_row(const arrow::RecordBatch& batch, std::span<const int> columns, int64_t row) {
  Names parts;
  for (const int column : columns) {
    const auto values = batch.column(column);
    const std::string text = value_text(*values, row);
    const bool is_text = arrow::is_base_binary_like(values->type_id()) && values->IsValid(row);
    parts.push_back(printable(batch.column_name(column)) + "=" + (is_text ? quote(text) : text));
  }
  return join(parts, ", ");
}

}  // namespace tidegate
