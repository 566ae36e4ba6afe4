#include "client/cli/json.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/duration.pb.h"
#include "google/protobuf/timestamp.pb.h"
#include "server/requests.h"
#include "server/text.h"

namespace saiplan::cli {
namespace {

using google::protobuf::DynamicCastMessage;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using server::JsonString;

// Covers the kinds of field that saiplan's responses have.
std::string SingleValue(const Message& message, const FieldDescriptor* field) {
  const auto& values = *message.GetReflection();
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return values.GetBool(message, field) ? "true" : "false";
    case FieldDescriptor::CPPTYPE_UINT32:
      return absl::StrCat(values.GetUInt32(message, field));
    case FieldDescriptor::CPPTYPE_UINT64:
      return absl::StrCat(values.GetUInt64(message, field));
    case FieldDescriptor::CPPTYPE_INT64:
      return absl::StrCat("\"", values.GetInt64(message, field), "\"");
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return ToJson(values.GetMessage(message, field));
    default:
      const std::string text = values.GetString(message, field);
      return JsonString(field->type() == FieldDescriptor::TYPE_BYTES ? absl::Base64Escape(text)
                                                                     : text);
  }
}

std::string Value(const Message& message, const FieldDescriptor* field) {
  const auto& values = *message.GetReflection();
  if (!field->is_repeated()) {
    const bool is_null = field->has_presence() && !values.HasField(message, field);
    return is_null ? "null" : SingleValue(message, field);
  }
  std::string items;
  for (int i = 0; i < values.FieldSize(message, field); ++i) {
    if (i > 0) items += ',';
    if (field->message_type() == nullptr) {
      items += JsonString(values.GetRepeatedString(message, field, i));
      continue;
    }
    const Message& item = values.GetRepeatedMessage(message, field, i);
    items += field->is_map() ? SingleValue(item, field->message_type()->map_key()) + ":" +
                                   SingleValue(item, field->message_type()->map_value())
                             : ToJson(item);
  }
  return field->is_map() ? "{" + items + "}" : "[" + items + "]";
}

}  // namespace

std::string ToJson(const Message& message) {
  if (const auto* time = DynamicCastMessage<google::protobuf::Timestamp>(&message)) {
    return JsonString(server::IsoTime(server::ToTime(*time)));
  }
  if (const auto* time = DynamicCastMessage<google::protobuf::Duration>(&message)) {
    return absl::StrCat(static_cast<double>(time->seconds()) + 1e-9 * time->nanos());
  }
  return "{" + JsonFields(message) + "}";
}

std::string JsonFields(const Message& message, const std::set<std::string_view>& names,
                       bool except) {
  std::string text;
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor* field = message.GetDescriptor()->field(i);
    if (names.contains(field->name()) == except) continue;
    absl::StrAppend(&text, text.empty() ? "\"" : ",\"", field->name(),
                    "\":", Value(message, field));
  }
  return text;
}

}  // namespace saiplan::cli
