#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cql/statements.h"
#include "cql/type.h"

namespace saiplan::cql {

// Reads types as CQL spells them. A user-defined type is read when a column first uses it.
class TypeReader {
 public:
  // `statements` must outlive the reader.
  TypeReader(std::span<const Statement> statements, std::string_view keyspace);

  absl::StatusOr<TypePtr> Read(Lexer& in);
  // See Schema::undefined_types.
  const std::vector<std::string>& undefined() const { return undefined_; }

 private:
  // Types share their parts, so a short text can describe a vast one.
  struct Measured {
    TypePtr type;
    int depth = 1;
    size_t parts = 1;
  };

  enum class Frozen : uint8_t { kNo, kAsElement, kInVector, kByName };

  absl::StatusOr<Measured> Read(Lexer& in, int depth, Frozen how);
  absl::StatusOr<Measured> ReadNested(Kind kind, Lexer& in, int depth, bool frozen);
  absl::StatusOr<Measured> ReadUserType(const std::string& name, int depth);
  absl::Status AddElement(Lexer& in, int depth, Type& type, Measured& whole);

  std::map<std::string, std::vector<const Statement*>> definitions_;
  std::map<std::string, Measured> frozen_types_;
  std::vector<std::string> undefined_;
};

}  // namespace saiplan::cql
