#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace arrow {
class DataType;
class Field;
class RecordBatch;
class Schema;
}  // namespace arrow

namespace tidegate {

// Sources and the lake speak in Arrow types, one for each Iceberg type, and call them by Iceberg's names.
using Type = std::shared_ptr<arrow::DataType>;
using Schema = std::shared_ptr<arrow::Schema>;
using Batch = std::shared_ptr<arrow::RecordBatch>;
using VisitBatch = std::function<Result<void>(const Batch&)>;

Type time_type();
Type timestamp_type();
Type timestamptz_type();
Type uuid_type();  // Sixteen fixed bytes.
Type list_of(const Type& element);

// A list or struct like `nested`, with other fields.
Type with_fields(const arrow::DataType& nested, std::vector<std::shared_ptr<arrow::Field>> fields);

// "long", "decimal(18,2)", "list<string>", "struct<x: long>".
std::string type_name(const arrow::DataType& type);

// Takes the names of types other than lists and structs, and SQL's usual synonyms for them.
Result<Type> parse_type(std::string_view name);

}  // namespace tidegate
