#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace saiplan::cql {

enum class Kind : uint8_t {
  kAscii,
  kText,
  kBlob,
  kBoolean,
  kTinyint,
  kSmallint,
  kInt,
  kBigint,
  kVarint,
  kDecimal,
  kFloat,
  kDouble,
  kDate,
  kTime,
  kTimestamp,
  kUuid,
  kTimeuuid,
  kInet,
  kDuration,
  kCounter,
  kEmpty,
  kList,
  kSet,
  kMap,
  kTuple,
  kUdt,
  kVector,
};

// Java classes that CQL has no name for. Each reads as a plain type, and has a stored order of its
// own.
enum class Legacy : uint8_t {
  kNone,
  kDate,         // A timestamp. Times before 1970 are stored last.
  kLexicalUuid,  // A uuid.
  kComposite,    // A blob, whose parts are the type's elements.
  kCustom,       // A blob, in an order that we do not know.
};

struct Type;
using TypePtr = std::shared_ptr<const Type>;

struct Type {
  Kind kind = Kind::kBlob;
  bool multi_cell = false;  // A collection or UDT that is not frozen.
  Legacy legacy = Legacy::kNone;
  // List, set, vector: the element. Map: key and value. Tuple, UDT: the fields.
  std::vector<TypePtr> elements;
  std::vector<std::string> field_names;  // UDT.
  std::string name;                      // UDT, or the class of a custom type.
  std::vector<bool> descending_parts;    // Composite.
  int dimensions = 0;                    // Vector.

  // The size of values that SSTables store with no length, else -1. As in Cassandra, tinyint,
  // smallint, date and time are stored with a length.
  int StoredSize() const;
  // The size of every well-formed value of a scalar type, else -1.
  int ScalarSize() const;
  bool IsNested() const { return kind >= Kind::kList; }
  bool IsText() const { return kind == Kind::kText || kind == Kind::kAscii; }
  bool IsFloating() const { return kind == Kind::kFloat || kind == Kind::kDouble; }
  bool HasFields() const { return kind == Kind::kTuple || kind == Kind::kUdt; }
  bool Holds(std::initializer_list<Kind> kinds) const;  // It is one of them, or has one within.
  bool HoldsLegacy() const;
  const Type* FindCustom() const;  // This type, or one within it; else null.
  std::string ToString() const;    // As CQL spells it.
};

inline constexpr int kMaxTypeDepth = 64;
inline constexpr int kMaxVectorDimensions = 1 << 20;

TypePtr NativeType(Kind kind);
std::optional<Kind> KindNamed(std::string_view lower_case_name);  // Such as "int" or "list".

struct MarshalType {
  TypePtr type;
  bool reversed = false;  // Wrapped in ReversedType.
};

// Parses a class name from an SSTable's header: "org.apache.cassandra.db.marshal.Int32Type".
absl::StatusOr<MarshalType> ParseMarshalType(std::string_view text);

}  // namespace saiplan::cql
