//===- DenseFormulas.cpp - Sizes in terms of the arguments ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseSizes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Interfaces/ShapedOpInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/CheckedArithmetic.h"

using namespace mlir;
using namespace mlir::vortex::tile;

bool DenseSizes::isNeverNegative(Value value, unsigned depth) {
  Operation *op = value.getDefiningOp();
  if (!op || !canHoldSize(value.getType()) || depth == 0)
    return false;
  if (std::optional<int64_t> constant = getConstantIntValue(value))
    return llvm::isUInt<31>(*constant);
  return isa<ShapedDimOpInterface>(op) ||
         (isa<arith::AddIOp, arith::DivSIOp, arith::FloorDivSIOp,
              arith::IndexCastOp, arith::MaxSIOp, arith::MaxUIOp,
              arith::MulIOp>(op) &&
          llvm::all_of(op->getOperands(), [&](Value operand) {
            return isNeverNegative(operand, depth - 1);
          }));
}

/// Whether `op` gives one of its last two operands.
static bool isChoice(Operation *op) {
  return isa<arith::MaxSIOp, arith::MaxUIOp, arith::MinSIOp, arith::MinUIOp,
             arith::SelectOp>(op);
}

/// The size that `op` gives in terms of its operands' nodes, or null.
AffineExpr DenseSizes::matchArithmetic(Operation *op) {
  if (op->getNumResults() != 1 || !canHoldSize(op->getResult(0).getType()))
    return {};
  // `evaluate` gives this only if the other operand is the same size.
  if (isChoice(op))
    return getSymbol(getIndexNode(op->getOperands().drop_back().back()));
  if (!llvm::all_of(op->getOperandTypes(), canHoldSize))
    return {};
  auto x = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
    return getSymbol(getIndexNode(operand));
  });
  return llvm::TypeSwitch<Operation *, AffineExpr>(op)
      .Case([&](arith::AddIOp) { return x[0] + x[1]; })
      .Case([&](arith::SubIOp) { return x[0] - x[1]; })
      .Case([&](arith::MulIOp) { return x[0] * x[1]; })
      .Case([&](arith::DivSIOp division) {
        // A divisor that is not constant must cancel.
        if (isNeverNegative(division.getLhs()) ||
            !getConstantIntValue(division.getRhs()))
          return x[0].floorDiv(x[1]);
        // It rounds toward zero. `sign` is -1 or 0.
        AffineExpr sign = x[0].floorDiv(int64_t{1} << 48);
        return (x[0] - sign * (x[1] - 1)).floorDiv(x[1]);
      })
      .Case<arith::DivUIOp, arith::FloorDivSIOp>(
          [&](auto) { return x[0].floorDiv(x[1]); })
      .Case<arith::CeilDivSIOp, arith::CeilDivUIOp>(
          [&](auto) { return x[0].ceilDiv(x[1]); })
      .Case([&](affine::AffineApplyOp apply) {
        unsigned numDims = apply.getMap().getNumDims();
        return apply.getMap().getResult(0).replaceDimsAndSymbols(
            ArrayRef(x).take_front(numDims), ArrayRef(x).drop_front(numDims));
      })
      .Default(AffineExpr());
}

/// A few products of sums would otherwise give millions of terms.
static bool isShort(AffineExpr size) {
  constexpr int64_t kMaxTerms = 4096;
  int64_t terms = 0;
  size.walk([&](AffineExpr) { ++terms; });
  return terms <= kMaxTerms;
}

/// Returns a size's constant factor, and appends its other factors.
static int64_t factorize(AffineExpr size,
                         SmallVectorImpl<AffineExpr> &factors) {
  if (auto constant = dyn_cast<AffineConstantExpr>(size))
    return constant.getValue();
  if (size.getKind() != AffineExprKind::Mul) {
    factors.push_back(size);
    return 1;
  }
  auto product = cast<AffineBinaryOpExpr>(size);
  int64_t first = factorize(product.getLHS(), factors);
  return llvm::checkedMul(first, factorize(product.getRHS(), factors))
      .value_or(0);
}

/// Cancels the factors of a divisor that is not constant, as in the size that a
/// view infers. Gives null if one is left.
static AffineExpr divide(AffineExpr dividend, AffineExpr divisor) {
  SmallVector<AffineExpr> upper, lower;
  int64_t above = factorize(dividend, upper), below = factorize(divisor, lower);
  for (AffineExpr factor : lower) {
    auto *same = llvm::find(upper, factor);
    if (same == upper.end())
      return {};
    upper.erase(same);
  }
  if (above == 0 || below <= 0)
    return {};
  return llvm::product_of(upper,
                          getAffineConstantExpr(above, divisor.getContext()))
      .floorDiv(below);
}

/// Replaces each node by its size. Gives null if one has none.
AffineExpr DenseSizes::substitute(AffineExpr expr) {
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return resolve(symbol.getPosition());
  auto binary = dyn_cast<AffineBinaryOpExpr>(expr);
  if (!binary)
    return expr;
  AffineExpr lhs = substitute(binary.getLHS());
  AffineExpr rhs = lhs ? substitute(binary.getRHS()) : lhs;
  if (!rhs)
    return {};
  AffineExpr result = expr.getKind() == AffineExprKind::FloorDiv &&
                              !isa<AffineConstantExpr>(rhs)
                          ? divide(lhs, rhs)
                          : getAffineBinaryOpExpr(expr.getKind(), lhs, rhs);
  if (!result || !isFormula(result) || !isShort(result))
    return {};
  return result.isPureAffine() ? simplifyAffineExpr(result, 0, keys.size())
                               : result;
}

AffineExpr DenseSizes::evaluate(const Formula &formula) {
  AffineExpr size = substitute(formula.expr);
  if (size && isChoice(formula.op) &&
      size != resolve(getIndexNode(formula.op->getOperands().back())))
    return {};
  return size;
}

/// A formula comes before an argument's axis, which the runtime then checks.
AffineExpr DenseSizes::resolve(unsigned node) {
  unsigned leader = classes.findLeader(node);
  Facts known = facts[leader];
  if (ShapedType::isStatic(known.constant))
    return getAffineConstantExpr(known.constant, context);
  if (AffineExpr size = sizeOfClass.lookup(leader))
    return size;
  if (unknown.contains(leader) || !pending.insert(leader).second)
    return {};
  AffineExpr size;
  for (const Formula &formula : formulas)
    if (!size && classes.findLeader(formula.node) == leader)
      size = evaluate(formula);
  if (!size && known.argumentNode)
    size = getSymbol(*known.argumentNode);
  pending.erase(leader);
  if (size)
    unknown.clear();
  else
    unknown.insert(leader);
  return sizeOfClass[leader] = size;
}
