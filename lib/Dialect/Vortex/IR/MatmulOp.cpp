//===- MatmulOp.cpp - The rules of vortex.matmul --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Vortex/IR/VortexOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::vortex;

static bool isFp8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}
static bool is16BitFloat(Type type) { return type.isBF16() || type.isF16(); }
static bool isFloat(Type type) {
  return isFp8(type) || is16BitFloat(type) || type.isF32();
}
static bool isI8(Type type) { return type.isSignlessInteger(8); }
static bool isI32(Type type) { return type.isSignlessInteger(32); }

Type MatmulOp::getSumType() {
  Builder b(getContext());
  if (isI8(getElementTypeOrSelf(getA())) && isI8(getElementTypeOrSelf(getB())))
    return b.getI32Type();
  return b.getF32Type();
}

Type MatmulOp::getScaledSumType() {
  if (getScaleA() || getScaleB())
    return Float32Type::get(getContext());
  return getSumType();
}

namespace {
/// An axis of the product, and the first tensor that gives it a static size.
struct Axis {
  StringRef name;
  int64_t size = ShapedType::kDynamic;
  StringRef source = "";
};
} // namespace

/// Checks that `tensor`, if present, spans the last `minRank` or more of
/// `axes`.
static LogicalResult verifyShape(MatmulOp op, StringRef name, Value tensor,
                                 ArrayRef<Axis *> axes, size_t minRank) {
  if (!tensor)
    return success();
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.getEncoding())
    return op.emitOpError()
           << "expected " << name << " to have no encoding, but got " << type;
  size_t rank = type.getRank();
  if (rank < minRank || rank > axes.size()) {
    InFlightDiagnostic error = op.emitOpError()
                               << "expected " << name << " to have rank ";
    if (minRank != axes.size())
      error << minRank << " to ";
    return error << axes.size() << ", but got " << type;
  }
  for (auto [axis, size] : llvm::zip(axes.take_back(rank), type.getShape())) {
    if (ShapedType::isDynamic(size) || size == axis->size)
      continue;
    if (ShapedType::isStatic(axis->size))
      return op.emitOpError()
             << "expected one size for " << axis->name << ", but got "
             << axis->size << " from " << axis->source << " and " << size
             << " from " << name;
    axis->size = size;
    axis->source = name;
  }
  return success();
}

/// C1, C2, and the shapes of C6, C7, C11 and C12.
static LogicalResult verifyShapes(MatmulOp op) {
  if (int64_t rank = op.getA().getType().getRank(); rank != 2 && rank != 3)
    return op.emitOpError()
           << "expected a to have rank 2 or 3, but got " << op.getA().getType();

  Axis batch{"the batch"}, m{"M"}, n{"N"}, k{"K"};
  auto check = [&](StringRef name, Value tensor, SmallVector<Axis *> axes,
                   std::optional<size_t> minRank = std::nullopt) {
    if (op.isBatched())
      axes.insert(axes.begin(), &batch);
    return succeeded(
        verifyShape(op, name, tensor, axes, minRank.value_or(axes.size())));
  };
  Value result = op.getNumResults() > 0 ? op.getResult(0) : Value();
  bool transposed = op.getTransposeB();
  if (!check("a", op.getA(), {&m, &k}) ||
      !check("b", op.getB(), {transposed ? &n : &k, transposed ? &k : &n}) ||
      !check("scale_a", op.getScaleA(), {&m}, 0) ||
      !check("scale_b", op.getScaleB(), {&n}, 0) ||
      !check("start", op.getStart(), {&m, &n}, 1) ||
      !check("the result", result, {&m, &n}))
    return failure();
  if (!op.isRequantised())
    return success();

  Axis groups{"ceil(N / 128)", n.size, n.source};
  if (ShapedType::isStatic(n.size))
    groups.size = llvm::divideCeilSigned(n.size, MatmulOp::kScaleGroupSize);
  return success(check("the result's scales", op.getResult(1), {&m, &groups}));
}

static LogicalResult verifyInputTypes(MatmulOp op) {
  // C3.
  Type a = getElementTypeOrSelf(op.getA());
  Type b = getElementTypeOrSelf(op.getB());
  auto fitsI8 = [](Type type) { return isI8(type) || is16BitFloat(type); };
  if (!(isFloat(a) && isFloat(b)) && !(fitsI8(a) && fitsI8(b)))
    return op.emitOpError()
           << "expected inputs of bf16, f16, f32, f8E4M3FN or f8E5M2, or of i8 "
              "beside i8, bf16 or f16, but got "
           << a << " and " << b;
  // C4.
  Type sum = op.getSumType();
  if (std::optional<Type> stage = op.getStageType()) {
    bool convertible = sum.isF32() && (is16BitFloat(*stage) ||
                                       stage->isTF32() || stage->isF32());
    if (!convertible && (*stage != a || *stage != b))
      return op.emitOpError()
             << "expected a stage type that is the type of both inputs"
             << (sum.isF32() ? ", bf16, f16, tf32 or f32" : "") << ", but got "
             << *stage;
  }
  // C5.
  if (Type given = op.getAccumulatorType().value_or(sum); given != sum)
    return op.emitOpError()
           << "expected the accumulator type " << sum << " for inputs of " << a
           << " and " << b << ", but got " << given;
  // C6.
  for (Value scale : {op.getScaleA(), op.getScaleB()})
    if (scale && !getElementTypeOrSelf(scale).isF32())
      return op.emitOpError()
             << "expected f32 scales, but got " << scale.getType();
  // C7.
  if (Value start = op.getStart()) {
    Type element = getElementTypeOrSelf(start);
    bool wantsFloat = op.getScaledSumType().isF32();
    if (wantsFloat ? !isFloat(element) : !isI32(element))
      return op.emitOpError()
             << "expected a start value of "
             << (wantsFloat ? "bf16, f16, f32, f8E4M3FN or f8E5M2" : "i32")
             << " for a sum of " << op.getScaledSumType() << ", but got "
             << element;
  }
  return success();
}

/// Checks that values of type `value` can become the op's results.
static LogicalResult verifyResultTypes(MatmulOp op, Type value) {
  Type element = getElementTypeOrSelf(op.getResult(0));
  bool isWide = value.isF32() || isI32(value);
  // C11.
  if (!op.isRequantised()) {
    if (!isFloat(element) && !isI8(element) && !isI32(element))
      return op.emitOpError() << "expected a result of bf16, f16, f32, "
                                 "f8E4M3FN, f8E5M2, i8 or i32, but got "
                              << element;
    if (element != value && !(isWide && isFloat(element)))
      return op.emitOpError() << "cannot round values of " << value
                              << " to a result of " << element;
    return success();
  }
  // C12.
  if (!isI8(element) && !isFp8(element))
    return op.emitOpError() << "expected a requantised result of i8, f8E4M3FN "
                               "or f8E5M2, but got "
                            << element;
  if (!isWide)
    return op.emitOpError()
           << "expected f32 or i32 values to requantise, but got " << value;
  if (!getElementTypeOrSelf(op.getResult(1)).isF32())
    return op.emitOpError()
           << "expected f32 scales, but got " << op.getResult(1).getType();
  return success();
}

LogicalResult MatmulOp::verify() {
  if (getNumResults() > 2)
    return emitOpError() << "expected at most a result and its scales, but got "
                         << getNumResults() << " results";
  if (failed(verifyShapes(*this)) || failed(verifyInputTypes(*this)))
    return failure();
  // C8.
  if (MatmulConfigAttr config = getConfigAttr();
      config && config.getKPartitions() && getKPartitions())
    return emitOpError(
        "expected k_partitions as an operand or in the config, but got both");
  return success();
}

LogicalResult MatmulOp::verifyRegions() {
  bool hasResult = getNumResults() > 0;
  if (getEpilogue().empty()) {
    // C10.
    if (!hasResult)
      return emitOpError("expected a result, or an epilogue that stores");
    return verifyResultTypes(*this, getScaledSumType());
  }

  // C9.
  Block &block = getEpilogue().front();
  bool takesBatch = isBatched() && block.getNumArguments() > 3;
  SmallVector<Type> expected(takesBatch ? 3 : 2, IndexType::get(getContext()));
  expected.push_back(getScaledSumType());
  if (!llvm::equal(block.getArgumentTypes(), expected))
    return emitOpError() << "expected an epilogue that takes (" << expected
                         << "), but got (" << block.getArgumentTypes() << ")";
  // C10.
  auto yield = dyn_cast<YieldOp>(block.back());
  if (!yield)
    return emitOpError() << "expected an epilogue that ends in 'vortex.yield', "
                            "but got '"
                         << block.back().getName() << "'";
  if (yield.getNumOperands() != (hasResult ? 1 : 0))
    return yield.emitOpError()
           << "expected "
           << (hasResult ? "one value" : "no value, as the op has no result")
           << ", but got " << yield.getNumOperands();
  return hasResult ? verifyResultTypes(*this, yield.getOperand(0).getType())
                   : success();
}
