#include "client/cli/sql/named_tables.h"

#include <duckdb/parser/expression/subquery_expression.hpp>
#include <duckdb/parser/parsed_expression_iterator.hpp>
#include <duckdb/parser/statement/explain_statement.hpp>
#include <duckdb/parser/statement/select_statement.hpp>
#include <duckdb/parser/tableref/basetableref.hpp>
#include <duckdb/parser/tableref/showref.hpp>

// NOLINTBEGIN(misc-no-recursion): DuckDB limits the depth of a statement.
namespace saiplan::cli {
namespace {

using Iterator = duckdb::ParsedExpressionIterator;

struct Collector {
  void Visit(duckdb::QueryNode& query) {
    Iterator::EnumerateQueryNodeChildren(
        query, [this](duckdb::unique_ptr<duckdb::ParsedExpression>& part) { Visit(*part); },
        [this](duckdb::TableRef& from) { Visit(from); });
  }

  void Visit(duckdb::ParsedExpression& expression) {
    if (expression.GetExpressionClass() == duckdb::ExpressionClass::SUBQUERY)
      Visit(*expression.Cast<duckdb::SubqueryExpression>().subquery->node);
    Iterator::EnumerateChildren(expression,
                                [this](duckdb::ParsedExpression& part) { Visit(part); });
  }

  void Visit(duckdb::TableRef& from) {
    if (from.type == duckdb::TableReferenceType::BASE_TABLE) {
      const auto& table = from.Cast<duckdb::BaseTableRef>();
      names.push_back({table.schema_name, table.table_name});
    } else if (from.type == duckdb::TableReferenceType::SHOW_REF) {
      if (const auto& query = from.Cast<duckdb::ShowRef>().query) Visit(*query);
    }
  }

  std::vector<storage::TableName> names;
};

}  // namespace

std::vector<storage::TableName> TablesNamedIn(duckdb::SQLStatement& statement) {
  if (statement.type == duckdb::StatementType::EXPLAIN_STATEMENT)
    return TablesNamedIn(*statement.Cast<duckdb::ExplainStatement>().stmt);
  Collector collector;
  collector.Visit(*statement.Cast<duckdb::SelectStatement>().node);
  return std::move(collector.names);
}

}  // namespace saiplan::cli
// NOLINTEND(misc-no-recursion)
