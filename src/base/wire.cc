#include "base/wire.h"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/type.h>

#include "base/arrow_result.h"
#include "base/text.h"

namespace tidegate {

Json Wire<std::string>::write(const std::string& text) {
  return is_utf8(text) ? Json(text) : Json::binary({text.begin(), text.end()});
}

std::string Wire<std::string>::read(const Json& json) {
  return json.is_binary() ? std::string(json.get_binary().begin(), json.get_binary().end()) : json.get<std::string>();
}

Json Wire<Schema>::write(const Schema& schema) {
  return schema ? to_wire(or_throw(checked(arrow::ipc::SerializeSchema(*schema)))->ToString()) : Json();
}

Schema Wire<Schema>::read(const Json& json) {
  if (json.is_null()) return nullptr;
  arrow::io::BufferReader bytes(arrow::Buffer::FromString(from_wire<std::string>(json)));
  arrow::ipc::DictionaryMemo dictionaries;
  return or_throw(checked(arrow::ipc::ReadSchema(&bytes, &dictionaries)));
}

Json Wire<Type>::write(const Type& type) { return type ? to_wire(arrow::schema({arrow::field("", type)})) : Json(); }

Type Wire<Type>::read(const Json& json) { return json.is_null() ? nullptr : from_wire<Schema>(json)->field(0)->type(); }

}  // namespace tidegate
