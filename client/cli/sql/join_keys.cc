#include "client/cli/sql/join_keys.h"

#include <duckdb/planner/expression/bound_cast_expression.hpp>
#include <duckdb/planner/operator/logical_comparison_join.hpp>

namespace saiplan::cli {
namespace {

using Side = duckdb::unique_ptr<duckdb::Expression>;

bool IsWidenedColumn(const duckdb::Expression& side) {
  if (side.GetExpressionClass() != duckdb::ExpressionClass::BOUND_CAST) return false;
  const duckdb::Expression& inner = *side.Cast<duckdb::BoundCastExpression>().child;
  return inner.GetExpressionClass() == duckdb::ExpressionClass::BOUND_COLUMN_REF &&
         inner.return_type.IsIntegral() && side.return_type.IsIntegral() &&
         side.return_type.IsSigned() &&
         duckdb::GetTypeIdSize(side.return_type.InternalType()) >
             duckdb::GetTypeIdSize(inner.return_type.InternalType());
}

// A key that does not fit becomes null, and so still matches nothing.
void MoveCast(duckdb::ClientContext& context, Side& column, Side& key) {
  column = Side(std::move(column->Cast<duckdb::BoundCastExpression>().child));
  key = duckdb::BoundCastExpression::AddCastToType(context, std::move(key), column->return_type,
                                                   /*try_cast=*/true);
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): DuckDB limits the depth of a statement.
void UncastJoinKeys(duckdb::OptimizerExtensionInput& input,
                    duckdb::unique_ptr<duckdb::LogicalOperator>& plan) {
  for (auto& child : plan->children) UncastJoinKeys(input, child);
  if (plan->type != duckdb::LogicalOperatorType::LOGICAL_COMPARISON_JOIN) return;
  auto& join = plan->Cast<duckdb::LogicalComparisonJoin>();
  if (join.join_type == duckdb::JoinType::MARK) return;  // IN tells null from false.
  for (duckdb::JoinCondition& condition : join.conditions) {
    if (condition.comparison != duckdb::ExpressionType::COMPARE_EQUAL) continue;
    if (IsWidenedColumn(*condition.left)) {
      MoveCast(input.context, condition.left, condition.right);
    } else if (IsWidenedColumn(*condition.right)) {
      MoveCast(input.context, condition.right, condition.left);
    }
  }
}

}  // namespace saiplan::cli
