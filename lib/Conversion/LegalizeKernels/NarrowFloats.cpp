//===- NarrowFloats.cpp - Conversions of bf16 and fp8 ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Patterns.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::vortex;

static bool isFp8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(getElementTypeOrSelf(type));
}

/// Returns the scalar or vector type of `shaped`, with other elements.
static Type withElements(Value shaped, Type element) {
  if (auto vector = dyn_cast<VectorType>(shaped.getType()))
    return vector.clone(element);
  return element;
}

static int64_t getLength(Value row) {
  return cast<VectorType>(row.getType()).getNumElements();
}

namespace {
/// Builds elementwise bit manipulation on scalars or vectors.
struct BitBuilder : ImplicitLocOpBuilder {
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Value splat(Value like, int64_t value) {
    return createScalarOrSplatConstant(*this, getLoc(), like.getType(), value);
  }

  template <typename Op>
  Value apply(Value lhs, Value rhs) {
    return Op::create(*this, lhs, rhs);
  }

  template <typename Op>
  Value apply(Value lhs, int64_t rhs) {
    return apply<Op>(lhs, splat(lhs, rhs));
  }

  template <typename Op>
  Value convert(Value value, Type element) {
    Type type = withElements(value, element);
    return type == value.getType() ? value : Op::create(*this, type, value);
  }

  /// Views a 1-D vector as elements of another width.
  Value reinterpret(Value row, Type element) {
    int64_t bits = getLength(row) *
                   getElementTypeOrSelf(row.getType()).getIntOrFloatBitWidth();
    auto type =
        VectorType::get(bits / element.getIntOrFloatBitWidth(), element);
    return vector::BitCastOp::create(*this, type, row);
  }

  /// Cuts a 1-D vector to `length`, or extends it with its last element.
  Value resize(Value row, int64_t length) {
    SmallVector<int64_t> mask;
    for (int64_t i = 0; i < length; ++i)
      mask.push_back(std::min(i, getLength(row) - 1));
    return createOrFold<vector::ShuffleOp>(row, row, mask);
  }

  /// Converts a value of any shape with a function of 1-D vectors of even
  /// length, as a GPU holds two 16-bit elements in each register.
  Value mapPairs(Value value, Type element, function_ref<Value(Value)> map) {
    auto mapRow = [&](Value row) {
      int64_t length = getLength(row);
      return resize(map(resize(row, length + (length % 2))), length);
    };
    auto type = dyn_cast<VectorType>(value.getType());
    if (!type || type.getRank() == 0) {
      Value row = vector::BroadcastOp::create(
          *this, VectorType::get(1, getElementTypeOrSelf(value)), value);
      Value scalar = vector::ExtractOp::create(*this, mapRow(row), 0);
      return type ? vector::BroadcastOp::create(*this, type.clone(element),
                                                scalar)
                  : scalar;
    }
    if (type.getRank() == 1)
      return mapRow(value);

    Value result = ub::PoisonOp::create(*this, type.clone(element));
    ArrayRef<int64_t> rows = type.getShape().drop_back();
    for (const SmallVector<int64_t> &position :
         StaticTileOffsetRange(rows, SmallVector<int64_t>(rows.size(), 1))) {
      Value row = vector::ExtractOp::create(*this, value, position);
      result = vector::InsertOp::create(*this, mapRow(row), result, position);
    }
    return result;
  }
};
} // namespace

//===----------------------------------------------------------------------===//
// Widening
//===----------------------------------------------------------------------===//

/// Widens pairs of bf16 with one shift and one mask for each register.
static Value widenBF16Pairs(BitBuilder &b, Value row) {
  Value words = b.reinterpret(row, b.getI32Type());
  Value low = b.apply<arith::ShLIOp>(words, 16);
  Value high = b.apply<arith::AndIOp>(words, ~0xffff);
  return b.convert<arith::BitcastOp>(vector::InterleaveOp::create(b, low, high),
                                     b.getF32Type());
}

/// Takes integers that hold an e4m3 in the high byte of each 16 bits, and
/// returns the bits of f16 numbers that are 256 times smaller. Subnormals fall
/// into place by themselves. `ones` has a one for each 16 bits.
static Value alignE4M3(BitBuilder &b, Value bits, uint32_t ones) {
  unsigned width = getElementTypeOrSelf(bits).getIntOrFloatBitWidth();
  auto each = [&](uint32_t half) {
    return llvm::SignExtend64(static_cast<uint64_t>(half) * ones, width);
  };
  Value sign = b.apply<arith::AndIOp>(bits, each(0x8000));
  Value magnitude =
      b.apply<arith::AndIOp>(b.apply<arith::ShRUIOp>(bits, 1), each(0x3f80));
  // NaN is all ones, so it alone carries into the top bit of the exponent.
  Value nan = b.apply<arith::AndIOp>(
      b.apply<arith::AddIOp>(magnitude, each(0x80)), each(0x4000));
  return b.apply<arith::OrIOp>(b.apply<arith::OrIOp>(sign, magnitude), nan);
}

static Value undoE4M3Scale(BitBuilder &b, Value value) {
  auto element = cast<FloatType>(getElementTypeOrSelf(value));
  Value scale =
      createScalarOrSplatConstant(b, b.getLoc(), value.getType(),
                                  APFloat(element.getFloatSemantics(), 256));
  return b.apply<arith::MulFOp>(value, scale);
}

/// Widens fp8 to f32, element by element.
static Value widenFp8(BitBuilder &b, Value value) {
  bool isE4M3 = isa<Float8E4M3FNType>(getElementTypeOrSelf(value));
  Value bits = b.convert<arith::BitcastOp>(value, b.getI8Type());
  bits = b.convert<arith::ExtUIOp>(bits, b.getI16Type());
  bits = b.apply<arith::ShLIOp>(bits, 8);
  if (isE4M3)
    bits = alignE4M3(b, bits, 1);
  Value wide = b.convert<arith::ExtFOp>(
      b.convert<arith::BitcastOp>(bits, b.getF16Type()), b.getF32Type());
  return isE4M3 ? undoE4M3Scale(b, wide) : wide;
}

/// Widens fp8 to f16, two to a register.
static Value widenFp8Pairs(BitBuilder &b, Value row) {
  Value bytes = b.convert<arith::BitcastOp>(row, b.getI8Type());
  Value halves = vector::InterleaveOp::create(b, b.splat(bytes, 0), bytes);
  if (isa<Float8E5M2Type>(getElementTypeOrSelf(row)))
    return b.reinterpret(halves, b.getF16Type());
  Value words = alignE4M3(b, b.reinterpret(halves, b.getI32Type()), 0x10001);
  return undoE4M3Scale(b, b.reinterpret(words, b.getF16Type()));
}

/// Widens fp8 to f16 with `cvt`.
static Value widenFp8PairsNatively(BitBuilder &b, Value row) {
  Value bytes = b.convert<arith::BitcastOp>(row, b.getI8Type());
  Value result = ub::PoisonOp::create(b, withElements(row, b.getF16Type()));
  for (int64_t i = 0; i < getLength(row); i += 2) {
    Value pair = NVVM::ConvertF8x2ToF16x2Op::create(
        b, VectorType::get(2, b.getF16Type()),
        vector::ExtractStridedSliceOp::create(b, bytes, i, 2, 1),
        /*relu=*/false, getElementTypeOrSelf(row));
    result = vector::InsertStridedSliceOp::create(b, pair, result, i, 1);
  }
  return result;
}

/// Widens i8 to f16 or bf16. Each byte, made unsigned, becomes the low bits of
/// a number whose last bit is 1, which leaves a subtraction: `cvt` has a
/// quarter of that rate.
static Value widenI8Pairs(BitBuilder &b, Value row, FloatType element) {
  auto subtract = [&](Value value, int64_t number) {
    auto type = cast<FloatType>(getElementTypeOrSelf(value));
    return b.apply<arith::SubFOp>(
        value,
        createScalarOrSplatConstant(b, b.getLoc(), value.getType(),
                                    APFloat(type.getFloatSemantics(), number)));
  };
  Value biased = b.apply<arith::XOrIOp>(row, -128);
  if (element.isF16()) {
    Value halves = vector::InterleaveOp::create(b, biased, b.splat(row, 0x64));
    return subtract(b.reinterpret(halves, element), (1 << 10) + 128);
  }
  Value words = b.apply<arith::OrIOp>(
      b.convert<arith::ExtUIOp>(biased, b.getI32Type()), 0x4b000000);
  Value wide = subtract(b.convert<arith::BitcastOp>(words, b.getF32Type()),
                        (1 << 23) + 128);
  return b.convert<arith::TruncFOp>(wide, element);
}

//===----------------------------------------------------------------------===//
// Narrowing
//===----------------------------------------------------------------------===//

/// Narrows f64 to f32 by cutting, and makes an inexact result odd. Rounding
/// that to a still narrower type gives what rounding once would.
static Value narrowToOdd(BitBuilder &b, Value value) {
  using arith::CmpFPredicate;
  Value nearest = b.convert<arith::TruncFOp>(value, b.getF32Type());
  Value back = math::AbsFOp::create(
      b, b.convert<arith::ExtFOp>(nearest, b.getF64Type()));
  Value size = math::AbsFOp::create(b, value);
  auto oneIf = [&](CmpFPredicate predicate) {
    return b.convert<arith::ExtUIOp>(
        arith::CmpFOp::create(b, predicate, back, size), b.getI32Type());
  };
  Value bits = b.convert<arith::BitcastOp>(nearest, b.getI32Type());
  bits = b.apply<arith::SubIOp>(bits, oneIf(CmpFPredicate::OGT));
  bits = b.apply<arith::OrIOp>(bits, oneIf(CmpFPredicate::ONE));
  return b.convert<arith::BitcastOp>(bits, b.getF32Type());
}

/// Narrows f32 to fp8, element by element.
static Value narrowToFp8(BitBuilder &b, Value value, FloatType fp8) {
  const llvm::fltSemantics &semantics = fp8.getFloatSemantics();
  auto bitsOf = [](const APFloat &number) {
    return llvm::bit_cast<int32_t>(number.convertToFloat());
  };
  int dropped = 24 - static_cast<int>(APFloat::semanticsPrecision(semantics));
  int32_t largest = bitsOf(APFloat::getLargest(semantics));
  int32_t smallestNormal = bitsOf(APFloat::getSmallestNormalized(semantics));
  constexpr int32_t kExponentOne = 1 << 23;
  constexpr int32_t kInfinity = 0x7f800000;

  Value bits = b.convert<arith::BitcastOp>(value, b.getI32Type());
  Value magnitude = b.apply<arith::AndIOp>(bits, 0x7fffffff);
  Value clamped = b.apply<arith::MinUIOp>(magnitude, largest);

  // A normal number: change the bias, and add just under half a step, or
  // exactly half if the kept part is odd.
  Value odd =
      b.apply<arith::AndIOp>(b.apply<arith::ShRUIOp>(clamped, dropped), 1);
  Value normal = b.apply<arith::AddIOp>(clamped, kExponentOne - smallestNormal +
                                                     (1 << (dropped - 1)) - 1);
  normal =
      b.apply<arith::ShRUIOp>(b.apply<arith::AddIOp>(normal, odd), dropped);

  // A subnormal one: adding a number whose last bit is one step rounds it.
  Value anchor = b.splat(bits, smallestNormal + (dropped * kExponentOne));
  Value sum = b.apply<arith::AddFOp>(
      b.convert<arith::BitcastOp>(clamped, b.getF32Type()),
      b.convert<arith::BitcastOp>(anchor, b.getF32Type()));
  Value subnormal = b.apply<arith::SubIOp>(
      b.convert<arith::BitcastOp>(sum, b.getI32Type()), anchor);

  auto selectBelow = [&](int32_t bound, Value below, Value otherwise) {
    Value isBelow = arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                          magnitude, b.splat(bits, bound));
    return arith::SelectOp::create(b, isBelow, below, otherwise);
  };
  Value result = selectBelow(smallestNormal, subnormal, normal);
  result = selectBelow(kInfinity + 1, result, b.splat(bits, 0x7f));
  Value sign = b.apply<arith::AndIOp>(b.apply<arith::ShRUIOp>(bits, 24), 0x80);
  result = b.convert<arith::TruncIOp>(b.apply<arith::OrIOp>(result, sign),
                                      b.getI8Type());
  return b.convert<arith::BitcastOp>(result, fp8);
}

/// Narrows f32 to fp8 with `cvt`.
static Value narrowPairsToFp8Natively(BitBuilder &b, Value row, Type fp8) {
  Value bytes = ub::PoisonOp::create(b, withElements(row, b.getI8Type()));
  for (int64_t i = 0; i < getLength(row); i += 2) {
    Value low = vector::ExtractOp::create(b, row, i);
    Value high = vector::ExtractOp::create(b, row, i + 1);
    Value pair = NVVM::ConvertF32x2ToF8x2Op::create(
        b, VectorType::get(2, b.getI8Type()), high, low,
        NVVM::FPRoundingMode::RN, NVVM::SaturationMode::SATFINITE,
        /*relu=*/false, fp8);
    bytes = vector::InsertStridedSliceOp::create(b, pair, bytes, i, 1);
  }
  return b.convert<arith::BitcastOp>(bytes, fp8);
}

//===----------------------------------------------------------------------===//
// Patterns
//===----------------------------------------------------------------------===//

/// Converts between two float types that both hold the value exactly.
static Value convertExactly(BitBuilder &b, Value value, Type element) {
  if (getElementTypeOrSelf(value) == element)
    return value;
  value = b.convert<arith::ExtFOp>(value, b.getF32Type());
  return element.getIntOrFloatBitWidth() < 32
             ? b.convert<arith::TruncFOp>(value, element)
             : b.convert<arith::ExtFOp>(value, element);
}

namespace {
template <typename Op>
struct TargetPattern : OpRewritePattern<Op> {
  TargetPattern(MLIRContext *context, const Target &target)
      : OpRewritePattern<Op>(context), target(target) {}
  const Target &target;
};

struct WidenFp8 : TargetPattern<arith::ExtFOp> {
  using TargetPattern::TargetPattern;
  LogicalResult matchAndRewrite(arith::ExtFOp op,
                                PatternRewriter &rewriter) const override {
    if (!isFp8(op.getIn().getType()))
      return failure();
    BitBuilder b(op.getLoc(), rewriter);
    auto widenPairs = [&](Value row) {
      return target.hasFp8Conversions() ? widenFp8PairsNatively(b, row)
                                        : widenFp8Pairs(b, row);
    };
    Value wide = target.isGpu()
                     ? b.mapPairs(op.getIn(), b.getF16Type(), widenPairs)
                     : widenFp8(b, op.getIn());
    rewriter.replaceOp(
        op, convertExactly(b, wide, getElementTypeOrSelf(op.getType())));
    return success();
  }
};

struct NarrowToFp8 : TargetPattern<arith::TruncFOp> {
  using TargetPattern::TargetPattern;
  LogicalResult matchAndRewrite(arith::TruncFOp op,
                                PatternRewriter &rewriter) const override {
    if (!isFp8(op.getType()) || op.getRoundingmode() ||
        getElementTypeOrSelf(op.getIn()).getIntOrFloatBitWidth() > 32)
      return failure();
    BitBuilder b(op.getLoc(), rewriter);
    auto fp8 = cast<FloatType>(getElementTypeOrSelf(op.getType()));
    Value value = b.convert<arith::ExtFOp>(op.getIn(), b.getF32Type());
    auto narrowPairs = [&](Value row) {
      return narrowPairsToFp8Natively(b, row, fp8);
    };
    rewriter.replaceOp(op, target.hasFp8Conversions()
                               ? b.mapPairs(value, fp8, narrowPairs)
                               : narrowToFp8(b, value, fp8));
    return success();
  }
};

/// Goes through f32 where the target has no direct conversion.
struct NarrowF64 : TargetPattern<arith::TruncFOp> {
  using TargetPattern::TargetPattern;
  LogicalResult matchAndRewrite(arith::TruncFOp op,
                                PatternRewriter &rewriter) const override {
    Type to = getElementTypeOrSelf(op.getType());
    bool isEmulated = isFp8(to) || (!target.isGpu() && to.isFloat(16));
    if (!isEmulated || !getElementTypeOrSelf(op.getIn()).isF64() ||
        op.getRoundingmode())
      return failure();
    BitBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(
        op, b.convert<arith::TruncFOp>(narrowToOdd(b, op.getIn()), to));
    return success();
  }
};

/// Upstream expands bf16 only to f32.
struct WidenBF16ToF64 : OpRewritePattern<arith::ExtFOp> {
  using OpRewritePattern::OpRewritePattern;
  LogicalResult matchAndRewrite(arith::ExtFOp op,
                                PatternRewriter &rewriter) const override {
    Type to = getElementTypeOrSelf(op.getType());
    if (!getElementTypeOrSelf(op.getIn()).isBF16() || !to.isF64())
      return failure();
    BitBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, convertExactly(b, op.getIn(), to));
    return success();
  }
};

/// LLVM would split each register into halves before it shifts them.
struct WidenBF16Pairs : OpRewritePattern<arith::ExtFOp> {
  using OpRewritePattern::OpRewritePattern;
  LogicalResult matchAndRewrite(arith::ExtFOp op,
                                PatternRewriter &rewriter) const override {
    auto type = dyn_cast<VectorType>(op.getIn().getType());
    if (!type || !type.getElementType().isBF16() || type.getRank() == 0 ||
        type.getShape().back() % 2 != 0)
      return failure();
    BitBuilder b(op.getLoc(), rewriter);
    Value wide = b.mapPairs(op.getIn(), b.getF32Type(),
                            [&](Value row) { return widenBF16Pairs(b, row); });
    rewriter.replaceOp(
        op, convertExactly(b, wide, getElementTypeOrSelf(op.getType())));
    return success();
  }
};

struct WidenI8Pairs : OpRewritePattern<arith::SIToFPOp> {
  using OpRewritePattern::OpRewritePattern;
  LogicalResult matchAndRewrite(arith::SIToFPOp op,
                                PatternRewriter &rewriter) const override {
    auto type = dyn_cast<VectorType>(op.getIn().getType());
    auto element = cast<FloatType>(getElementTypeOrSelf(op.getType()));
    if (!type || !type.getElementType().isInteger(8) ||
        element.getWidth() != 16)
      return failure();
    BitBuilder b(op.getLoc(), rewriter);
    rewriter.replaceOp(op, b.mapPairs(op.getIn(), element, [&](Value row) {
      return widenI8Pairs(b, row, element);
    }));
    return success();
  }
};

/// Computes in f32, since bf16 and fp8 are for storage alone.
struct ComputeInF32 : OpTraitRewritePattern<OpTrait::Elementwise> {
  using OpTraitRewritePattern::OpTraitRewritePattern;
  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    auto isNarrow = [](Type type) {
      return isFp8(type) || getElementTypeOrSelf(type).isBF16();
    };
    if (isa<arith::BitcastOp, arith::ExtFOp, arith::SelectOp, arith::TruncFOp>(
            op) ||
        op->getNumResults() != 1 ||
        (llvm::none_of(op->getOperandTypes(), isNarrow) &&
         llvm::none_of(op->getResultTypes(), isNarrow)))
      return failure();

    BitBuilder b(op->getLoc(), rewriter);
    SmallVector<Value> operands = op->getOperands();
    for (Value &operand : operands)
      if (isNarrow(operand.getType()))
        operand = b.convert<arith::ExtFOp>(operand, b.getF32Type());
    Value result = op->getResult(0);
    Type type = isNarrow(result.getType())
                    ? withElements(result, b.getF32Type())
                    : result.getType();
    Value wide =
        b.OpBuilder::create(op->getLoc(), op->getName().getIdentifier(),
                            operands, type, op->getAttrs())
            ->getResult(0);
    rewriter.replaceOp(
        op, b.convert<arith::TruncFOp>(wide, getElementTypeOrSelf(result)));
    return success();
  }
};
} // namespace

void mlir::vortex::populateNarrowFloatPatterns(RewritePatternSet &patterns,
                                               const Target &target) {
  MLIRContext *context = patterns.getContext();
  patterns.add<NarrowF64, NarrowToFp8, WidenFp8>(context, target);
  patterns.add<ComputeInF32>(context);
  if (target.isGpu()) {
    patterns.add<WidenBF16Pairs, WidenI8Pairs>(context, /*benefit=*/2);
  } else {
    patterns.add<WidenBF16ToF64>(context);
    arith::populateExpandBFloat16Patterns(patterns);
  }
}
