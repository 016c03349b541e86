#pragma once

#include "base/wire.h"
#include "sources/source.h"
#include "sources/values/evidence.h"

// What a task needs of a source's and a table's settings.
namespace tidegate {

template <typename T>
struct Wire<std::shared_ptr<const T>> : StaysBehind<std::shared_ptr<const T>> {};

template <>
struct Wire<TapSettings> : StaysBehind<TapSettings> {};

template <>
struct Wire<Evidence> {
  static Json write(const Evidence& evidence) { return evidence.to_json(); }
  static Evidence read(const Json& json) { return or_throw(Evidence::from_json(json)); }
};

TG_WIRE(SourceSpec::Value, text, origin);
TG_WIRE(SourceSpec, url, tap, config, singer, api, schemas, folder, origin, reader);
TG_WIRE(TableName, schema, table);
TG_WIRE(ColumnRule, name, exclude, type);
TG_WIRE(Lookback, amount, is_time);
TG_WIRE(FileSettings, path, format, encoding, delimiter, quote_mark, escape, skip_rows, skip_footer, header, names,
        header_rows, pad_rows, decimal, date_order, null_values);
TG_WIRE(TableSpec, name, method, method_is_open, cursor, primary_key, columns, where, lookback, strict, timezone, files,
        endpoint, window, origins);
TG_WIRE(ReadStats, rows, bytes, losses);

// Whether another process can read in the snapshot that a plan of this database holds.
bool shares_snapshots(const SourceSpec& spec);

}  // namespace tidegate
