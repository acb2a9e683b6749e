//===- DenseConditions.cpp - Sizes that only a run can compare ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseSizes.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::vortex::tile;

SmallVector<ConditionAttr> DenseSizes::getConditions() const {
  return llvm::map_to_vector(conditions, [&](const auto &condition) {
    return ConditionAttr::get(context, AffineMapAttr::get(condition.first),
                              condition.second);
  });
}

void DenseSizes::require(AffineExpr lhs, AffineExpr rhs, unsigned line) {
  if (lhs != rhs)
    conditions.try_emplace(
        AffineMap::get(0, numArgumentAxes, {lhs, rhs}, context), line);
}

LogicalResult DenseSizes::require(AffineExpr lhs, AffineExpr rhs,
                                  Operation *op) {
  auto first = dyn_cast<AffineConstantExpr>(lhs),
       second = dyn_cast<AffineConstantExpr>(rhs);
  if (first && second && first != second)
    return op->emitError() << "expected two sizes to be equal, but got "
                           << first.getValue() << " and " << second.getValue();
  auto place = op->getLoc()->findInstanceOf<FileLineColLoc>();
  require(lhs, rhs, place ? place.getLine() : 0);
  return success();
}

LogicalResult DenseSizes::requireRecorded(func::FuncOp function) {
  auto recorded = function->getAttrOfType<ArrayAttr>(kConditionsAttrName);
  for (Attribute attr :
       recorded ? recorded.getValue() : ArrayRef<Attribute>()) {
    auto condition = dyn_cast<ConditionAttr>(attr);
    AffineMap sides = condition ? condition.getSizes().getValue() : AffineMap();
    if (!sides || sides.getNumSymbols() != numArgumentAxes)
      return function.emitOpError()
             << "expected '" << kConditionsAttrName
             << "' to list conditions on " << numArgumentAxes
             << " symbols, but got " << attr;
    // The arguments' shapes may have joined two symbols since.
    AffineExpr lhs = substitute(sides.getResult(0)),
               rhs = substitute(sides.getResult(1));
    if (!lhs || !rhs)
      return function.emitOpError()
             << "expected each size of " << attr << " " << kRule;
    require(lhs, rhs, condition.getLine());
  }
  return success();
}

/// What `index` computes, whatever it is tied to, or null.
AffineExpr DenseSizes::trace(Value index) {
  unsigned node = getIndexNode(index);
  if (keys[node].second >= 0 || getConstantIntValue(keys[node].first))
    return resolve(node);
  const auto *formula = llvm::find_if(
      formulas, [&](const Formula &each) { return each.node == node; });
  return formula == formulas.end() ? AffineExpr() : evaluate(*formula);
}

LogicalResult DenseSizes::requireOperands(Operation *op) {
  if (isa<tensor::EmptyOp, tensor::ExpandShapeOp>(op))
    for (Value size : op->getOperands())
      if (!isDense(size) && !trace(size))
        return (emitError(op->getLoc()) << "expected each size " << kRule)
                   .attachNote(size.getLoc())
               << "this one does not";
  std::optional<std::pair<Value, Value>> equal = matchAssertion(op);
  if (!equal || (matchSize(equal->first) && matchSize(equal->second)))
    return success();
  AffineExpr lhs = trace(equal->first), rhs = trace(equal->second);
  if (lhs && rhs)
    return require(lhs, rhs, op);
  if (op->hasAttr(kImpliedAttrName))
    return success();
  return op->emitOpError("cannot be compiled: expected each side ") << kRule;
}

LogicalResult DenseSizes::findConditions(func::FuncOp function) {
  if (failed(requireRecorded(function)))
    return failure();
  for (const Formula &formula : formulas) {
    // A number that nothing else must equal is whatever its formula says.
    bool isAxis = keys[formula.node].second >= 0;
    if (!isAxis && !getFacts(formula.node).isShared)
      continue;
    AffineExpr size = resolve(formula.node), claimed = evaluate(formula);
    if (isAxis && !claimed)
      return emitError(formula.op->getLoc())
             << "expected the number of elements " << kRule;
    if (size && claimed && failed(require(size, claimed, formula.op)))
      return failure();
  }
  for (Operation &op : function.front())
    if (failed(requireOperands(&op)))
      return failure();
  return success();
}
