//===- Elementary.cpp - Math functions without a library ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Upstream has no formula for these functions that holds over all of f32. Each
// is built from those that every target has, with C's results at the edges.

#include "Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::vortex;

static constexpr double kInfinity = std::numeric_limits<double>::infinity();
static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

namespace {
/// A scalar or vector value, with operators that build ops.
class Real {
public:
  Real(ImplicitLocOpBuilder &b, Value value) : b(&b), value(value) {}

  /// A constant of this value's type.
  Real constant(double number) const {
    Type type = value.getType();
    TypedAttr attr = b->getFloatAttr(getElementTypeOrSelf(type), number);
    if (auto shaped = dyn_cast<ShapedType>(type))
      attr = DenseElementsAttr::get(shaped, attr);
    return {*b, arith::ConstantOp::create(*b, attr)};
  }

  template <typename OpTy, typename... Operands>
  Real apply(Operands... others) const {
    return {*b, OpTy::create(*b, value, like(others).value...)};
  }
  template <typename OpTy>
  Real convert(Type element) const {
    auto shaped = dyn_cast<ShapedType>(value.getType());
    return {*b,
            OpTy::create(*b, shaped ? shaped.clone(element) : element, value)};
  }
  Real widen() const { return convert<arith::ExtFOp>(b->getF64Type()); }
  Real narrow() const { return convert<arith::TruncFOp>(b->getF32Type()); }
  Real abs() const { return apply<math::AbsFOp>(); }
  Real sqrt() const { return apply<math::SqrtOp>(); }
  Real round() const { return apply<math::RoundEvenOp>(); }
  Real withSignOf(Real other) const { return apply<math::CopySignOp>(other); }
  Real isNaN() const { return compare(arith::CmpFPredicate::UNO, *this); }
  Real sign() const { return constant(1).withSignOf(*this); }

  // clang-format off
  template <typename T> Real operator+(T y) const { return apply<arith::AddFOp>(y); }
  template <typename T> Real operator-(T y) const { return apply<arith::SubFOp>(y); }
  template <typename T> Real operator*(T y) const { return apply<arith::MulFOp>(y); }
  template <typename T> Real operator/(T y) const { return apply<arith::DivFOp>(y); }
  template <typename T> Real operator<(T y) const { return compare(arith::CmpFPredicate::OLT, y); }
  template <typename T> Real operator>(T y) const { return compare(arith::CmpFPredicate::OGT, y); }
  template <typename T> Real operator==(T y) const { return compare(arith::CmpFPredicate::OEQ, y); }
  // clang-format on
  Real operator&(Real y) const { return apply<arith::AndIOp>(y); }
  Real operator|(Real y) const { return apply<arith::OrIOp>(y); }

  /// This value, but `other` where `condition` holds.
  template <typename T>
  Real unless(Real condition, T other) const {
    return condition.apply<arith::SelectOp>(like(other), *this);
  }

  Value get() const { return value; }

private:
  Real like(Real other) const { return other; }
  Real like(double number) const { return constant(number); }
  template <typename T>
  Real compare(arith::CmpFPredicate predicate, T y) const {
    return {*b, arith::CmpFOp::create(*b, predicate, value, like(y).value)};
  }

  ImplicitLocOpBuilder *b;
  Value value;
};
} // namespace

//===----------------------------------------------------------------------===//
// Circular functions
//===----------------------------------------------------------------------===//

/// The angle x in turns, between -1/2 and 1/2, as an f64. The pieces of
/// 1 / (2 pi) have 29 bits, so each product, and its fraction, is exact.
static Real buildTurns(Real x) {
  constexpr double kPieces[] = {
      0x1.45f306d0p-3,   0x1.93910540p-32,  0x1.4fe13ab0p-61, 0x1.d1f534d0p-90,
      0x1.b81b6c50p-119, 0x1.5993c400p-150, 0x1.c820ff20p-177};
  Real wide = x.widen(), turns = wide * 0.0;
  for (double piece : kPieces) {
    Real product = wide * piece;
    turns = turns + (product - product.round());
    turns = turns - turns.round();
  }
  return turns;
}

/// The sine of up to a quarter turn either way.
static Real buildSineSeries(Real turns) {
  Real angle = (turns * (2 * llvm::numbers::pi)).narrow();
  Real square = angle * angle, sum = angle.constant(1);
  for (int n = 12; n > 0; n -= 2)
    sum = (square * (-1.0 / (n * (n + 1)))).apply<math::FmaOp>(sum, 1.0);
  return angle * sum;
}

static Real buildSin(Real x) {
  Real turns = buildTurns(x);
  Real mirrored = turns.constant(0.5).withSignOf(turns) - turns;
  return buildSineSeries(turns.unless(turns.abs() > 0.25, mirrored))
      .unless(x == 0.0, x);
}

static Real buildCos(Real x) {
  Real turns = buildTurns(x);
  return buildSineSeries(turns.constant(0.25) - turns.abs());
}

static Real buildTan(Real x) { return buildSin(x) / buildCos(x); }

static Real buildAtan2(Real y, Real x) {
  Real across = x.abs(), up = y.abs();
  Real isSteep = up > across;
  Real ratio = up.unless(isSteep, across) / across.unless(isSteep, up);
  ratio = ratio.unless(up == across, 1.0).unless(up + across == 0.0, 0.0);
  Real angle = ratio.apply<math::AtanOp>();
  angle = angle.unless(isSteep, x.constant(llvm::numbers::pi / 2) - angle);
  angle = angle.unless(x.sign() < 0.0, x.constant(llvm::numbers::pi) - angle);
  return angle.withSignOf(y);
}

//===----------------------------------------------------------------------===//
// Hyperbolic functions
//===----------------------------------------------------------------------===//

/// exp(|x|) / 2, which overflows no sooner than it must.
static Real buildHalfExp(Real x) {
  Real root = (x.abs() * 0.5).apply<math::ExpOp>();
  return root * 0.5 * root;
}

static Real buildCosh(Real x) {
  Real half = buildHalfExp(x);
  return half + x.constant(0.25) / half;
}

static Real buildSinh(Real x) {
  Real half = buildHalfExp(x), square = x * x, series = x.constant(1);
  for (int n = 10; n > 0; n -= 2)
    series = (square * (1.0 / (n * (n + 1)))).apply<math::FmaOp>(series, 1.0);
  Real far = (half - x.constant(0.25) / half).withSignOf(x);
  return far.unless(x.abs() < 1.0, x * series);
}

/// log(1 + `excess`), or log(2 x) where x is too large to square.
static Real buildInverseHyperbolic(Real x, Real excess) {
  return excess.apply<math::Log1pOp>().unless(
      x > 0x1p20, x.apply<math::LogOp>() + llvm::numbers::ln2);
}

static Real buildAsinh(Real x) {
  Real square = x * x;
  Real excess = x.abs() + square / ((square + 1.0).sqrt() + 1.0);
  return buildInverseHyperbolic(x.abs(), excess).withSignOf(x);
}

static Real buildAcosh(Real x) {
  Real t = x - 1.0;
  return buildInverseHyperbolic(x, t + (t * (t + 2.0)).sqrt())
      .unless(x < 1.0, kNaN);
}

static Real buildAtanh(Real x) {
  Real excess = x.abs() * 2.0 / (x.constant(1) - x.abs());
  return (excess.apply<math::Log1pOp>() * 0.5).withSignOf(x);
}

//===----------------------------------------------------------------------===//
// Powers and remainders
//===----------------------------------------------------------------------===//

static Real buildLog10(Real x) {
  return x.apply<math::LogOp>() * (1 / llvm::numbers::ln10);
}

static Real buildCbrt(Real x) {
  Real size = x.abs();
  Real root = (size.apply<math::Log2Op>() * (1.0 / 3)).apply<math::Exp2Op>();
  root = root + (size / (root * root) - root) * (1.0 / 3);
  return root.withSignOf(x).unless((size == 0.0) | (size == kInfinity), x);
}

static Real buildPow(Real x, Real y) {
  Real size = x.abs();
  Real power = (y * size.apply<math::Log2Op>()).apply<math::Exp2Op>();
  power = power.unless(size == 1.0, 1.0);
  Real half = y * 0.5;
  Real isOdd = (half - half.round()).abs() == 0.5;
  Real isFraction = (y - y.round()).abs() > 0.0;
  Real isNegative = (x < 0.0) & (x > -kInfinity);
  return power.unless(isOdd, power.withSignOf(x))
      .unless(isNegative & (isFraction | y.apply<math::IsNaNOp>()), kNaN)
      .unless(y == 0.0, 1.0);
}

/// Long division in f64, by digits so short that each step is exact.
static Real buildRemainder(Real x, Real y) {
  constexpr int kDigitBits = 26, kDigits = 11;
  Real rest = x.abs().widen(), divisor = y.abs().widen();
  for (int digit = kDigits - 1; digit >= 0; --digit) {
    Real shifted = divisor * std::ldexp(1.0, digit * kDigitBits);
    rest = rest - (rest / shifted).apply<math::TruncOp>() * shifted;
  }
  return rest.narrow().withSignOf(x).unless(x.abs() < y.abs(), x);
}

// Upstream lowers these two only for vectors of one axis.
static Real buildIsFinite(Real x) { return x.abs() < kInfinity; }
static Real buildIsNaN(Real x) { return x.isNaN(); }

static Real buildIsInf(Real x) { return x.abs() == kInfinity; }

static Real buildIsNormal(Real x) {
  constexpr double kLargestSubnormal = 0x1.fffffcp-127;
  return (x.abs() > kLargestSubnormal) & (x.abs() < kInfinity);
}

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

/// Replaces an op on f32 by what each of `Builds` makes of its operands.
template <typename OpTy, auto... Builds>
static LogicalResult expand(OpTy op, PatternRewriter &rewriter) {
  if (!getElementTypeOrSelf(op->getOperand(0)).isF32())
    return failure();
  ImplicitLocOpBuilder b(op.getLoc(), rewriter);
  Real x(b, op->getOperand(0));
  if constexpr (OpTy::template hasTrait<OpTrait::OneOperand>())
    rewriter.replaceOp(op, ValueRange{Builds(x).get()...});
  else
    rewriter.replaceOp(op, Builds(x, Real(b, op->getOperand(1))).get()...);
  return success();
}

void mlir::vortex::populateElementaryFunctionPatterns(
    RewritePatternSet &patterns) {
  patterns.add(expand<arith::RemFOp, buildRemainder>);
  patterns.add(expand<math::AcoshOp, buildAcosh>);
  patterns.add(expand<math::AsinhOp, buildAsinh>);
  patterns.add(expand<math::Atan2Op, buildAtan2>);
  patterns.add(expand<math::AtanhOp, buildAtanh>);
  patterns.add(expand<math::CbrtOp, buildCbrt>);
  patterns.add(expand<math::CosOp, buildCos>);
  patterns.add(expand<math::CoshOp, buildCosh>);
  patterns.add(expand<math::IsFiniteOp, buildIsFinite>);
  patterns.add(expand<math::IsInfOp, buildIsInf>);
  patterns.add(expand<math::IsNaNOp, buildIsNaN>);
  patterns.add(expand<math::IsNormalOp, buildIsNormal>);
  patterns.add(expand<math::Log10Op, buildLog10>);
  patterns.add(expand<math::PowFOp, buildPow>);
  patterns.add(expand<math::SinOp, buildSin>);
  patterns.add(expand<math::SincosOp, buildSin, buildCos>);
  patterns.add(expand<math::SinhOp, buildSinh>);
  patterns.add(expand<math::TanOp, buildTan>);
}
