//===- MatmulToLinalg.cpp - What vortex.matmul becomes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"

#include "Elements.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Utils/Groups.h"
#include "vortex/Dialect/Tile/Utils/MatmulTypes.h"
#include "vortex/Dialect/Tile/Utils/TF32.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"

using namespace mlir;
using namespace mlir::vortex;
using utils::IteratorType;

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

/// Converts to `f32` or `i32`.
static Value widen(ImplicitLocOpBuilder &b, Value element, Type type) {
  if (element.getType() == type)
    return element;
  if (isa<IntegerType>(type))
    return arith::ExtSIOp::create(b, type, element);
  if (isa<IntegerType>(element.getType()))
    return arith::SIToFPOp::create(b, type, element);
  return arith::ExtFOp::create(b, type, element);
}

/// Converts to `type`, which is a float unless the element already has it.
static Value convert(ImplicitLocOpBuilder &b, Value element, Type type) {
  if (element.getType() == type)
    return element;
  return roundElement(b, widen(b, element, b.getF32Type()),
                      cast<FloatType>(type));
}

/// Divides by way of a reciprocal, which many elements share. A tiny divisor is
/// first lifted, so that its reciprocal is finite.
static Value divideByShared(ImplicitLocOpBuilder &b, Value element,
                            Value divisor) {
  Value one = buildFloat(b, 1);
  Value isTiny = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, divisor,
                                       buildFloat(b, 0x1p-64F));
  Value lift = arith::SelectOp::create(b, isTiny, buildFloat(b, 0x1p64F), one);
  Value reciprocal =
      arith::DivFOp::create(b, one, arith::MulFOp::create(b, divisor, lift));
  return arith::MulFOp::create(b, arith::MulFOp::create(b, element, lift),
                               reciprocal);
}

/// The largest value of `i8` or of an fp8 type.
static float getLargest(Type type) {
  if (auto real = dyn_cast<FloatType>(type))
    return APFloat::getLargest(real.getFloatSemantics()).convertToFloat();
  return std::numeric_limits<int8_t>::max();
}

/// Rounds an `f32` to the nearest even `i8`. It saturates, and NaN gives 0.
static Value roundToI8(ImplicitLocOpBuilder &b, Value element) {
  float largest = getLargest(b.getI8Type());
  Value isNaN =
      arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, element, element);
  element = arith::SelectOp::create(b, isNaN, buildFloat(b, 0), element);
  element = arith::MaximumFOp::create(b, element, buildFloat(b, -largest));
  element = arith::MinimumFOp::create(b, element, buildFloat(b, largest));
  element = math::RoundEvenOp::create(b, element);
  return arith::FPToSIOp::create(b, b.getI8Type(), element);
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

/// The function's argument that the `k_partitions` operand is, or null.
static BlockArgument getPartitionsArgument(MatmulOp op) {
  Value count = op.getKPartitions();
  if (!count)
    return {};
  if (auto cast = count.getDefiningOp<arith::IndexCastOp>())
    count = cast.getIn();
  return dyn_cast<BlockArgument>(count);
}

namespace {
class MatmulLowering {
public:
  explicit MatmulLowering(MatmulOp op)
      : op(op), b(op.getLoc(), op), rank(op.getA().getType().getRank()) {}

  /// Returns the values that replace the op's results.
  SmallVector<Value> run(MatmulConfigAttr config);

private:
  /// Computes an element from the block's arguments. It builds with `b`.
  using Body = function_ref<Value(ValueRange)>;

  /// An input of a generic, and the element that each iteration reads.
  struct Input {
    Value tensor;
    AffineMap map;
  };

  /// Builds a generic whose first loops are the axes of `init`. Any others are
  /// reduced.
  Value buildGeneric(ArrayRef<Input> inputs, Value init, Body body);
  /// Applies `body` to each element of `tensor`, and of the `others`.
  Value buildMap(Value tensor, Type element, Body body,
                 ArrayRef<Input> others = {});
  Value buildZeros(ArrayRef<OpFoldResult> sizes, Type element);
  Value buildSize(Value tensor, int64_t axis) {
    return b.createOrFold<tensor::DimOp>(tensor, axis);
  }
  /// Reads `tensor` along the last of the batch axis and `axes`.
  Input alongAxes(Value tensor, ArrayRef<int64_t> axes, int64_t numLoops);

  Value stage(Value input);
  Value contract(MatmulConfigAttr config);
  Value scaleAndStart(Value sums);
  SmallVector<int64_t> findPlainAxes(tensor::ExtractOp extract, Value sums);
  void requireSizes(Value tensor, ArrayRef<int64_t> axes, Value sums);
  Value applyEpilogue(Value sums);
  SmallVector<Value> requantise(Value values, Type quantised);

  MatmulOp op;
  ImplicitLocOpBuilder b;
  /// The rank of the product. Its axes are loops of the same numbers.
  int64_t rank;
  int64_t m = rank - 2, n = rank - 1, k = rank;
};
} // namespace

Value MatmulLowering::buildGeneric(ArrayRef<Input> inputs, Value init,
                                   Body body) {
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (const Input &input : inputs) {
    tensors.push_back(input.tensor);
    maps.push_back(input.map);
  }
  unsigned numLoops = maps.front().getNumDims();
  maps.push_back(b.getMultiDimIdentityMap(numLoops).getMajorSubMap(rank));
  SmallVector<IteratorType> loops(rank, IteratorType::parallel);
  loops.resize(numLoops, IteratorType::reduction);
  auto generic = linalg::GenericOp::create(
      b, init.getType(), tensors, init, maps, loops,
      [&](OpBuilder &nested, Location, ValueRange elements) {
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPointToEnd(nested.getInsertionBlock());
        linalg::YieldOp::create(b, body(elements));
      });
  return generic.getResult(0);
}

Value MatmulLowering::buildMap(Value tensor, Type element, Body body,
                               ArrayRef<Input> others) {
  SmallVector<Input> inputs = {{tensor, b.getMultiDimIdentityMap(rank)}};
  llvm::append_range(inputs, others);
  Value empty = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), tensor), element);
  return buildGeneric(inputs, empty, body);
}

Value MatmulLowering::buildZeros(ArrayRef<OpFoldResult> sizes, Type element) {
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(element));
  Value empty = tensor::EmptyOp::create(b, sizes, element);
  return linalg::FillOp::create(b, zero, empty).getResult(0);
}

MatmulLowering::Input MatmulLowering::alongAxes(Value tensor,
                                                ArrayRef<int64_t> axes,
                                                int64_t numLoops) {
  SmallVector<AffineExpr> results = {b.getAffineDimExpr(0)};
  for (int64_t axis : axes)
    results.push_back(b.getAffineDimExpr(axis));
  int64_t count = cast<ShapedType>(tensor.getType()).getRank();
  return {tensor,
          AffineMap::get(numLoops, /*symbolCount=*/0,
                         ArrayRef(results).take_back(count), b.getContext())};
}

Value MatmulLowering::stage(Value input) {
  Type from = getElementTypeOrSelf(input);
  Type to = op.getStageType().value_or(from);
  // The contraction widens what is exact in the stage type by itself. It also
  // rounds to tf32, which changes no width, so that a copy would save nothing.
  if (to == from || to.isTF32() || to.isF32() ||
      from.getIntOrFloatBitWidth() == 8)
    return input;
  return buildMap(input, to,
                  [&](ValueRange x) { return convert(b, x[0], to); });
}

Value MatmulLowering::contract(MatmulConfigAttr config) {
  bool transposed = op.getTransposeB();
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), op.getA());
  sizes[n] = tensor::getMixedSize(b, b.getLoc(), op.getB(), transposed ? m : n);

  Type type = op.getSumType();
  Input lhs = alongAxes(stage(op.getA()), {m, k}, rank + 1);
  Input rhs = alongAxes(stage(op.getB()),
                        {transposed ? n : k, transposed ? k : n}, rank + 1);
  auto getFactor = [&](Value element) {
    if (element.getType().isF32() && op.getStageType().value_or(type).isTF32())
      return tile::buildTF32Rounding(b, element);
    return widen(b, element, type);
  };
  Value sums = buildGeneric(
      {lhs, rhs}, buildZeros(sizes, type), [&](ValueRange x) -> Value {
        Value left = getFactor(x[0]), right = getFactor(x[1]);
        if (type.isF32())
          return arith::AddFOp::create(b, x[2],
                                       arith::MulFOp::create(b, left, right));
        return arith::AddIOp::create(b, x[2],
                                     arith::MulIOp::create(b, left, right));
      });
  if (config)
    sums.getDefiningOp()->setAttr(MatmulConfigAttr::kAttrName, config);
  if (BlockArgument count = getPartitionsArgument(op))
    sums.getDefiningOp()->setAttr(tile::KernelOp::kPartitionsAttrName,
                                  b.getI64IntegerAttr(count.getArgNumber()));
  if (TypeAttr stageType = op.getStageTypeAttr())
    sums.getDefiningOp()->setAttr(tile::kStageTypeAttrName, stageType);
  return sums;
}

Value MatmulLowering::scaleAndStart(Value sums) {
  SmallVector<Input> inputs;
  if (Value scale = op.getScaleA())
    inputs.push_back(alongAxes(scale, {m}, rank));
  if (Value scale = op.getScaleB())
    inputs.push_back(alongAxes(scale, {n}, rank));
  size_t numScales = inputs.size();
  if (Value start = op.getStart())
    inputs.push_back(alongAxes(start, {m, n}, rank));
  if (inputs.empty())
    return sums;

  Type type = op.getScaledSumType();
  auto body = [&](ValueRange x) -> Value {
    Value sum = widen(b, x[0], type);
    for (Value scale : x.slice(1, numScales))
      sum = arith::MulFOp::create(b, sum, scale);
    if (!op.getStart())
      return sum;
    Value start = widen(b, x[1 + numScales], type);
    if (type.isF32())
      return arith::AddFOp::create(b, sum, start);
    return arith::AddIOp::create(b, sum, start);
  };
  return buildMap(sums, type, body, inputs);
}

/// The axes of the product by which `extract` reads. The list ends early at an
/// index that is computed or repeated, or whose axis has another static size.
SmallVector<int64_t> MatmulLowering::findPlainAxes(tensor::ExtractOp extract,
                                                   Value sums) {
  Block &block = op.getEpilogue().front();
  int64_t firstAxis = rank + 1 - block.getNumArguments();
  SmallVector<int64_t> axes;
  for (auto [index, size] : llvm::zip(
           extract.getIndices(), extract.getTensor().getType().getShape())) {
    auto argument = dyn_cast<BlockArgument>(index);
    if (!argument || argument.getOwner() != &block)
      break;
    int64_t axis = firstAxis + argument.getArgNumber();
    int64_t axisSize = cast<ShapedType>(sums.getType()).getDimSize(axis);
    if (llvm::is_contained(axes, axis) ||
        (ShapedType::isStatic(size) && size != axisSize))
      break;
    axes.push_back(axis);
  }
  return axes;
}

/// A generic asks for the same. But one that ignores `sums` may fold to
/// `tensor`, and the result would then have its shape.
void MatmulLowering::requireSizes(Value tensor, ArrayRef<int64_t> axes,
                                  Value sums) {
  for (auto [own, axis] : llvm::enumerate(axes))
    if (cast<ShapedType>(sums.getType()).isDynamicDim(axis) ||
        cast<ShapedType>(tensor.getType()).isDynamicDim(own))
      cf::AssertOp::create(
          b,
          tile::IndexBuilder(b).eq(buildSize(tensor, static_cast<int64_t>(own)),
                                   buildSize(sums, axis)),
          "the epilogue reads a tensor of another size than the product");
}

Value MatmulLowering::applyEpilogue(Value sums) {
  Region &region = op.getEpilogue();
  if (region.empty())
    return sums;
  Block &block = region.front();

  // A read along the product's axes becomes an operand, which can be tiled.
  SmallVector<Input> inputs;
  SmallVector<Value> reads;
  for (auto extract : block.getOps<tensor::ExtractOp>()) {
    SmallVector<int64_t> axes = findPlainAxes(extract, sums);
    if (axes.size() != extract.getIndices().size() ||
        region.isAncestor(extract.getTensor().getParentRegion()))
      continue;
    inputs.push_back(alongAxes(extract.getTensor(), axes, rank));
    reads.push_back(extract);
    if (llvm::all_of(block.getArguments().back().getUsers(), isOpTriviallyDead))
      requireSizes(extract.getTensor(), axes, sums);
  }

  // A generic on tensors needs a result, even if its work is to store.
  Operation *yield = block.getTerminator();
  bool stores = yield->getNumOperands() == 0;
  Type type = stores ? b.getI8Type() : yield->getOperand(0).getType();
  auto body = [&](ValueRange x) -> Value {
    IRMapping mapping;
    int64_t axis = rank + 1 - block.getNumArguments();
    for (Value index : block.getArguments().drop_back())
      mapping.map(index, linalg::IndexOp::create(b, axis++).getResult());
    mapping.map(block.getArguments().back(), x[0]);
    mapping.map(reads, x.slice(1, reads.size()));
    for (Operation &nested : block.without_terminator())
      if (!isa<tensor::ExtractOp>(nested) ||
          !mapping.contains(nested.getResult(0)))
        b.clone(nested, mapping);
    if (stores)
      return arith::ConstantOp::create(b, b.getZeroAttr(type));
    return mapping.lookupOrDefault(yield->getOperand(0));
  };
  return buildMap(sums, type, body, inputs);
}

/// One op gives the elements and stores the scales, so that it is an epilogue.
SmallVector<Value> MatmulLowering::requantise(Value values, Type quantised) {
  constexpr int64_t groupSize = MatmulOp::kScaleGroupSize;
  tile::IndexBuilder ib(b);
  Type f32 = b.getF32Type();
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), values);
  sizes[n] = getAsOpFoldResult(b.createOrFold<arith::CeilDivUIOp>(
      buildSize(values, n), ib.get(groupSize)));
  auto scales = memref::AllocOp::create(b, sizes, f32);

  Value elements = buildMap(values, quantised, [&](ValueRange x) {
    Value element = widen(b, x[0], f32);
    Value peak = tile::GroupMaxOp::create(b, math::AbsFOp::create(b, element),
                                          groupSize);
    Value scale =
        arith::DivFOp::create(b, peak, buildFloat(b, getLargest(quantised)));
    Value isZero = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, scale,
                                         buildFloat(b, 0));
    scale = arith::SelectOp::create(b, isZero, buildFloat(b, 1), scale);

    SmallVector<Value> indices;
    for (int64_t loop = 0; loop < rank; ++loop)
      indices.push_back(linalg::IndexOp::create(b, loop));
    indices[n] = ib.div(indices[n], groupSize);
    memref::StoreOp::create(b, scale, scales, indices)
        ->setDiscardableAttr(tile::kOncePerGroupAttrName, b.getUnitAttr());

    Value scaled = divideByShared(b, element, scale);
    return isa<IntegerType>(quantised) ? roundToI8(b, scaled)
                                       : convert(b, scaled, quantised);
  });
  auto type = RankedTensorType::get(scales.getType().getShape(), f32);
  return {elements, bufferization::ToTensorOp::create(b, type, scales,
                                                      /*restrict=*/true)};
}

SmallVector<Value> MatmulLowering::run(MatmulConfigAttr config) {
  Value values = applyEpilogue(scaleAndStart(contract(config)));
  if (op.getNumResults() == 0)
    return {};

  Type element = getElementTypeOrSelf(op.getResult(0));
  SmallVector<Value> results = {values};
  if (op.isRequantised()) {
    results = requantise(values, element);
  } else if (getElementTypeOrSelf(values) != element) {
    results[0] = buildMap(values, element, [&](ValueRange x) {
      return convert(b, x[0], element);
    });
  }
  for (auto [result, type] : llvm::zip(results, op.getResultTypes()))
    if (result.getType() != type)
      result = tensor::CastOp::create(b, type, result);
  return results;
}

/// Returns the op's config, with the value of a constant `k_partitions`.
static FailureOr<MatmulConfigAttr> getFullConfig(MatmulOp op) {
  MatmulConfigAttr config = op.getConfigAttr();
  if (!op.getKPartitions() || getPartitionsArgument(op))
    return config;
  std::optional<int64_t> count = getConstantIntValue(op.getKPartitions());
  if (!count)
    return op.emitOpError("expected k_partitions to be a constant or an "
                          "integer argument of the function");
  if (!config)
    config = MatmulConfigAttr::get(op.getContext(), {}, {}, {}, {}, {}, {}, {});
  config = MatmulConfigAttr::getChecked(
      [&] { return op.emitOpError(); }, op.getContext(), config.getBlock(),
      config.getWarp(), config.getMma(), config.getStages(), count,
      config.getCluster(), config.getTileOrder());
  if (!config)
    return failure();
  return config;
}

LogicalResult mlir::vortex::lowerToLinalg(MatmulOp op) {
  std::optional<MatmulConfigAttr> config = getFullConfig(op);
  if (!config)
    return failure();
  op.replaceAllUsesWith(MatmulLowering(op).run(*config));
  op.erase();
  return success();
}
