#pragma once

#include "base/json.h"
#include "base/types.h"

// In memory an Iceberg schema is an Arrow schema whose fields carry their ids, as Parquet files want them.
namespace tidegate::iceberg {

// -1 for a field without one.
int field_id(const arrow::Field& field);
std::shared_ptr<arrow::Field> with_field_id(const arrow::Field& field, int id);

// Whether files that hold `from` can be read as `to`: the same type, or a wider one that Iceberg allows. A
// struct may gain fields.
bool reads_as(const arrow::DataType& from, const arrow::DataType& to);

// `columns` with ids. A column keeps the id that `previous` has for its name, if that one reads as it. The others
// take ids after `last_id`, which is advanced.
Schema assign_field_ids(const arrow::Schema& columns, const arrow::Schema& previous, int& last_id);

Json schema_to_json(const arrow::Schema& schema, int schema_id);
Result<Schema> schema_from_json(const Json& json);

}  // namespace tidegate::iceberg
