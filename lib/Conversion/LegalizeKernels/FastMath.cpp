//===- FastMath.cpp - Activations on special function units ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::vortex;

static Value getFloat(ImplicitLocOpBuilder &b, float value) {
  return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
}

/// `coefficients` start with the constant term.
static Value evaluate(ImplicitLocOpBuilder &b, Value x,
                      ArrayRef<float> coefficients) {
  Value sum = getFloat(b, coefficients.back());
  for (float coefficient : llvm::reverse(coefficients.drop_back()))
    sum = math::FmaOp::create(b, sum, x, getFloat(b, coefficient));
  return sum;
}

/// Near zero a formula that subtracts from one loses its precision, so an odd
/// function takes its Taylor series there.
static Value selectSeries(ImplicitLocOpBuilder &b, Value x, Value formula,
                          ArrayRef<float> oddCoefficients) {
  Value square = arith::MulFOp::create(b, x, x);
  Value series =
      arith::MulFOp::create(b, x, evaluate(b, square, oddCoefficients));
  Value magnitude = math::AbsFOp::create(b, x);
  Value isFar = arith::CmpFOp::create(b, arith::CmpFPredicate::OGE, magnitude,
                                      getFloat(b, 0.25F));
  return arith::SelectOp::create(b, isFar, formula, series);
}

static Value buildExp2(ImplicitLocOpBuilder &b, Value x) {
  return math::Exp2Op::create(b, x);
}

static Value buildExp(ImplicitLocOpBuilder &b, Value x) {
  return buildExp2(
      b, arith::MulFOp::create(b, x, getFloat(b, llvm::numbers::log2ef)));
}

static Value buildReciprocal(ImplicitLocOpBuilder &b, Value x) {
  return NVVM::RcpApproxFtzF32Op::create(b, b.getF32Type(), x);
}

/// tanh(x) = 1 - 2 / (exp(2x) + 1).
static Value buildTanhFormula(ImplicitLocOpBuilder &b, Value x) {
  Value power = buildExp2(
      b, arith::MulFOp::create(b, x, getFloat(b, 2 * llvm::numbers::log2ef)));
  Value divisor = arith::AddFOp::create(b, power, getFloat(b, 1));
  return evaluate(b, buildReciprocal(b, divisor), {1, -2});
}

static Value buildTanh(ImplicitLocOpBuilder &b, Value x) {
  return selectSeries(b, x, buildTanhFormula(b, x),
                      {1, -1.0F / 3, 2.0F / 15, -17.0F / 315});
}

/// erf(t) = 1 - exp2(t * P(t)), where P is a minimax fit that leaves an error
/// of 2.4e-7 on [0, 4]. Past 4, erf rounds to one.
static Value buildErfFormula(ImplicitLocOpBuilder &b, Value x) {
  Value magnitude = math::AbsFOp::create(b, x);
  Value t = arith::MinimumFOp::create(b, magnitude, getFloat(b, 4));
  Value fit = evaluate(b, t,
                       {-1.62792508F, -0.918165318F, -0.149699989F,
                        0.0308970276F, -0.00366482501F, 0.00014216885F});
  Value complement = buildExp2(b, arith::MulFOp::create(b, t, fit));
  return math::CopySignOp::create(
      b, arith::SubFOp::create(b, getFloat(b, 1), complement), x);
}

static Value buildErf(ImplicitLocOpBuilder &b, Value x) {
  constexpr float kSlope = 2 * llvm::numbers::inv_sqrtpif;
  return selectSeries(b, x, buildErfFormula(b, x),
                      {kSlope, -kSlope / 3, kSlope / 10, -kSlope / 42});
}

static bool isApproximateTanh(Operation *op) {
  auto tanh = dyn_cast<math::TanhOp>(op);
  return tanh &&
         bitEnumContainsAll(tanh.getFastmath(), arith::FastMathFlags::afn);
}

static Value buildApproximateTanh(ImplicitLocOpBuilder &b, Value x) {
  return math::TanhOp::create(b, x, arith::FastMathFlags::afn);
}

static bool hasF32Elements(Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  return getElementTypeOrSelf(value).isF32() && !(type && type.isScalable());
}

static Value mapElements(ImplicitLocOpBuilder &b, Value x,
                         Value (*build)(ImplicitLocOpBuilder &, Value)) {
  if (!isa<VectorType>(x.getType()))
    return build(b, x);
  SmallVector<Value> elements =
      vector::ToElementsOp::create(b, x).getElements();
  for (Value &element : elements)
    element = build(b, element);
  return vector::FromElementsOp::create(b, x.getType(), elements);
}

/// Replaces each f32 element of `op` by what `Build` makes of it.
template <typename Op, Value (*Build)(ImplicitLocOpBuilder &, Value)>
static LogicalResult expandElements(Op op, PatternRewriter &rewriter) {
  if (!hasF32Elements(op) || isSpecialFunction(op))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, mapElements(b, op.getOperand(), Build));
  return success();
}

static Value multiply(ImplicitLocOpBuilder &b, Value x, float factor) {
  return arith::MulFOp::create(
      b, x,
      createScalarOrSplatConstant(b, b.getLoc(), x.getType(), APFloat(factor)));
}

/// The value of an f32 constant or splat, and otherwise NaN.
static float getConstant(Value value) {
  APFloat constant(0.0F);
  return matchPattern(value, m_ConstantFloat(&constant))
             ? constant.convertToFloat()
             : std::numeric_limits<float>::quiet_NaN();
}

/// Whether `x` only ever meets a term of at least 1, as in `1 + x` or
/// `a * x + a`. The sum would round away what a series gains near zero.
static bool isOnlyAddedToOne(Value x) {
  return hasF32Elements(x) && llvm::all_of(x.getUses(), [](OpOperand &use) {
           Operation *user = use.getOwner();
           if (!isa<arith::AddFOp, arith::SubFOp, math::FmaOp>(user) ||
               use.getOperandNumber() > 1)
             return false;
           Value other = user->getOperand(1 - use.getOperandNumber());
           return isa<math::FmaOp>(user)
                      ? other == user->getOperand(2) && other != use.get()
                      : std::abs(getConstant(other)) >= 1;
         });
}

static LogicalResult expandTanh(math::TanhOp op, PatternRewriter &rewriter) {
  if (isApproximateTanh(op))
    return expandElements<math::TanhOp, buildApproximateTanh>(op, rewriter);
  return isOnlyAddedToOne(op)
             ? expandElements<math::TanhOp, buildTanhFormula>(op, rewriter)
             : expandElements<math::TanhOp, buildTanh>(op, rewriter);
}

static LogicalResult expandErf(math::ErfOp op, PatternRewriter &rewriter) {
  return isOnlyAddedToOne(op)
             ? expandElements<math::ErfOp, buildErfFormula>(op, rewriter)
             : expandElements<math::ErfOp, buildErf>(op, rewriter);
}

/// A divisor of `c + exp(x)` has a larger error than its reciprocal adds. With
/// `c >= 1` it is never subnormal. Nor is the reciprocal of an eighth of it.
static LogicalResult divideByExponential(arith::DivFOp op,
                                         PatternRewriter &rewriter) {
  auto sum = op.getRhs().getDefiningOp<arith::AddFOp>();
  auto isExponential = [](Value term) {
    return isa_and_present<math::ExpOp, math::Exp2Op>(term.getDefiningOp());
  };
  if (!sum || !hasF32Elements(op) ||
      llvm::none_of(sum.getOperands(), isExponential) ||
      llvm::none_of(sum.getOperands(),
                    [](Value term) { return getConstant(term) >= 1; }))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  constexpr float kEighth = 0.125F;
  Value reciprocal = mapElements(b, multiply(b, sum, kEighth), buildReciprocal);
  rewriter.replaceOpWithNewOp<arith::MulFOp>(
      op, multiply(b, op.getLhs(), kEighth), reciprocal);
  return success();
}

/// Neither tanh nor erf enlarges the relative error of its argument.
static LogicalResult divideArgument(arith::DivFOp op,
                                    PatternRewriter &rewriter) {
  if (!hasF32Elements(op) ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<math::TanhOp, math::ErfOp>))
    return failure();
  float reciprocal = 1 / getConstant(op.getRhs());
  if (!std::isnormal(reciprocal))
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  rewriter.replaceOp(op, multiply(b, op.getLhs(), reciprocal));
  return success();
}

/// The lane emulator runs GPU kernels on the CPU, and flushes as they do.
static LogicalResult emulateReciprocal(NVVM::RcpApproxFtzF32Op op,
                                       PatternRewriter &rewriter) {
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Value exact = arith::DivFOp::create(b, getFloat(b, 1), op.getArg());
  Value isSubnormal = arith::CmpFOp::create(
      b, arith::CmpFPredicate::OLT, math::AbsFOp::create(b, exact),
      getFloat(b, std::numeric_limits<float>::min()));
  rewriter.replaceOpWithNewOp<arith::SelectOp>(op, isSubnormal, getFloat(b, 0),
                                               exact);
  return success();
}

bool mlir::vortex::isSpecialFunction(Operation *op) {
  return (isa<math::Exp2Op>(op) || isApproximateTanh(op)) &&
         op->getResult(0).getType().isF32();
}

void mlir::vortex::populateFastDivisionPatterns(RewritePatternSet &patterns) {
  patterns.add(divideByExponential);
  patterns.add(divideArgument);
}

void mlir::vortex::populateFastMathPatterns(RewritePatternSet &patterns,
                                            const Target &target) {
  if (!target.isGpu()) {
    patterns.add(emulateReciprocal);
    return;
  }
  // These win over the polynomials that serve every target.
  constexpr unsigned kBenefit = 2;
  patterns.add(expandErf, kBenefit);
  patterns.add(expandElements<math::ExpOp, buildExp>, kBenefit);
  patterns.add(expandElements<math::Exp2Op, buildExp2>, kBenefit);
  patterns.add(expandTanh, kBenefit);
}
