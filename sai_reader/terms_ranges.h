#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cql/filter.h"
#include "sai_reader/terms.h"

// The terms of values that no analyzer changes.
namespace saiplan::sai {

size_t TreeWidth(const cql::Type& type);  // 0 for a type that a trie holds.

// Takes a well-formed value that is not void.
std::string TermOf(const cql::Type& type, bool descending, std::string_view value);
std::optional<std::string> ValueOfTerm(const cql::Type& type, bool descending,
                                       std::string_view term);

// Holds the term of every value in `intervals`, however its bytes spell it.
Probe ProbeIntervals(const cql::Type& type, bool descending,
                     std::span<const cql::Interval> intervals);

TermRange PrefixRange(std::string prefix);

}  // namespace saiplan::sai
