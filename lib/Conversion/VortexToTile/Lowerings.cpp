//===- Lowerings.cpp - What each vortex op becomes ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"

#include "RowsBuilder.h"
#include "Selections.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vortex;

//===----------------------------------------------------------------------===//
// Widening and rounding (R3)
//===----------------------------------------------------------------------===//

Value mlir::vortex::widen(OpBuilder &b, Location loc, Value element) {
  if (element.getType().isF32())
    return element;
  return arith::ExtFOp::create(b, loc, b.getF32Type(), element);
}

/// The `f32` magnitude at which results of `type` saturate, if they do.
static std::optional<APFloat> getSaturationLimit(FloatType type) {
  if (type.getWidth() > 8)
    return std::nullopt;
  return APFloat(
      APFloat::getLargest(type.getFloatSemantics()).convertToFloat());
}

/// Rounds an `f32` constant as `roundElement` would.
static FloatAttr roundConstant(APFloat value, FloatType type) {
  if (std::optional<APFloat> limit = getSaturationLimit(type))
    value = llvm::minimum(llvm::maximum(value, -*limit), *limit);
  bool losesInfo = false;
  if (!type.isF32())
    value.convert(type.getFloatSemantics(), APFloat::rmNearestTiesToEven,
                  &losesInfo);
  return FloatAttr::get(type, value);
}

Value mlir::vortex::roundElement(OpBuilder &b, Location loc, Value element,
                                 FloatType type) {
  if (std::optional<APFloat> limit = getSaturationLimit(type)) {
    // Both ops pass a NaN on.
    Value low = arith::ConstantFloatOp::create(b, loc, b.getF32Type(), -*limit);
    Value high = arith::ConstantFloatOp::create(b, loc, b.getF32Type(), *limit);
    element = arith::MaximumFOp::create(b, loc, element, low);
    element = arith::MinimumFOp::create(b, loc, element, high);
  }
  return arith::TruncFOp::create(b, loc, type, element);
}

Value mlir::vortex::convertElement(OpBuilder &b, Location loc, Value element,
                                   FloatType type) {
  // The infinities of this one type saturate.
  if (element.getType() == type && !isa<Float8E5M2Type>(type))
    return element;
  element = widen(b, loc, element);
  return type.isF32() ? element : roundElement(b, loc, element, type);
}

/// Rounds a tensor of `f32` to the element type of `result`.
static Value roundTiles(RowsBuilder &b, Value tiles, VTensorType result) {
  auto type = cast<FloatType>(result.getElementType());
  if (type.isF32())
    return tiles;
  Value empty = b.createEmpty(result, type);
  int64_t rank = cast<ShapedType>(empty.getType()).getRank();
  AffineMap identity = b.getMultiDimIdentityMap(rank);
  auto generic = linalg::GenericOp::create(
      b, empty.getType(), tiles, empty, ArrayRef{identity, identity},
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [&](OpBuilder &body, Location loc, ValueRange elements) {
        linalg::YieldOp::create(body, loc,
                                roundElement(body, loc, elements[0], type));
      });
  return generic.getResult(0);
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

namespace {
/// The loops of a `linalg.generic`. An axis of size 1 gets none, and stands as
/// a null expression.
class IterationSpace {
public:
  explicit IterationSpace(MLIRContext *context) : context(context) {}

  AffineExpr add(int64_t size, utils::IteratorType type) {
    if (size == 1)
      return {};
    types.push_back(type);
    return getAffineDimExpr(types.size() - 1, context);
  }

  AffineMap getMap(ArrayRef<AffineExpr> axes) const {
    SmallVector<AffineExpr> kept(axes);
    llvm::erase(kept, AffineExpr());
    return AffineMap::get(types.size(), /*symbolCount=*/0, kept, context);
  }

  ArrayRef<utils::IteratorType> getTypes() const { return types; }

private:
  MLIRContext *context;
  SmallVector<utils::IteratorType> types;
};
} // namespace

/// Builds `y * transpose(x)` in `f32`.
static Value buildProduct(RowsBuilder &b, TypedValue<VTensorType> x,
                          TypedValue<VTensorType> y, VTensorType result) {
  using utils::IteratorType;
  IterationSpace loops(b.getContext());
  AffineExpr page = loops.add(ShapedType::kDynamic, IteratorType::parallel);
  AffineExpr line = loops.add(result.getLines(), IteratorType::parallel);
  AffineExpr column = loops.add(result.getColumns(), IteratorType::parallel);
  AffineExpr k = loops.add(x.getType().getColumns(), IteratorType::reduction);
  auto getOperandMap = [&](VTensorType type, AffineExpr ownLine) {
    return loops.getMap(
        {b.hasPageAxis(type) ? page : AffineExpr(), ownLine, k});
  };
  SmallVector<AffineMap> maps = {getOperandMap(x.getType(), column),
                                 getOperandMap(y.getType(), line),
                                 loops.getMap({page, line, column})};

  // Each operand has its own gather, since the two may need different layouts.
  SmallVector<Value> operands = {b.gather(x), b.gather(y)};
  Value zeros = b.createSplat(result, b.getF32FloatAttr(0));
  auto generic = linalg::GenericOp::create(
      b, zeros.getType(), operands, zeros, maps, loops.getTypes(),
      [](OpBuilder &body, Location loc, ValueRange elements) {
        Value lhs = widen(body, loc, elements[0]);
        Value rhs = widen(body, loc, elements[1]);
        Value product = arith::MulFOp::create(body, loc, lhs, rhs);
        Value sum = arith::AddFOp::create(body, loc, elements[2], product);
        linalg::YieldOp::create(body, loc, sum);
      });
  return generic.getResult(0);
}

template <typename ProductOp>
static void lowerProduct(ProductOp op) {
  VTensorType type = op.getType();
  RowsBuilder b(op, op.getTable(), RowsBuilder::getDomainOf(type),
                op.getScheduleAttr());
  Value sums = buildProduct(b, op.getX(), op.getY(), type);
  op.replaceAllUsesWith(b.storeResult(roundTiles(b, sums, type), type));
}

static void lower(GemvOp op) { lowerProduct(op); }
static void lower(GemmOp op) { lowerProduct(op); }
static void lower(TransposeOp op) { lowerTranspose(op); }
static void lower(ReshapeOp op) { lowerReshape(op); }
static void lower(RepeatOp op) { lowerRepeat(op); }
static void lower(ShiftOp op) { lowerShift(op); }
static void lower(AppendOp op) { lowerAppend(op); }
static void lower(MapOp op) { lowerMap(op); }
static void lower(StoreOp op) { lowerStore(op); }
static void lower(SoftmaxOp op) { lowerSoftmax(op); }
static void lower(AttentionOp op) { lowerAttention(op); }

static void lower(ReduceOp op) {
  if (op.getAxis() == 0)
    lowerRowReduction(op);
  else if (op.getGroup())
    lowerGroupReduction(op);

  else
    lowerTileReduction(op);
}

//===----------------------------------------------------------------------===//
// Fills
//===----------------------------------------------------------------------===//

static Value buildFill(RowsBuilder &b, VTensorType pool, const APFloat &value) {
  return b.createSplat(
      pool, roundConstant(value, cast<FloatType>(pool.getElementType())));
}

static void lower(FillOp op) {
  RowsBuilder b(op, op.getTable(), RowsBuilder::Domain::Pages,
                op.getScheduleAttr());
  b.storeToPool(buildFill(b, op.getPool().getType(), op.getValue()),
                op.getPool());
}

static void lower(FillTailOp op) {
  RowsBuilder b(op, op.getTable(), RowsBuilder::Domain::LastPages,
                op.getScheduleAttr());
  Value used = tile::LastPageLenOp::create(b, b.getIndexType(), op.getTable(),
                                           b.getRow());
  b.storeToPool(buildFill(b, op.getPool().getType(), op.getValue()),
                op.getPool(), used);
}

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

static void lower(CompletedPagesOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value table = tile::CompletedTableOp::create(b, op.getType(), op.getSlots(),
                                               op.getKvHeadsAttr());
  op.replaceAllUsesWith(table);
}

static void lower(TopKOp op) { lowerTopK(op); }
static void lower(UnionOp op) { lowerUnion(op); }

//===----------------------------------------------------------------------===//
// Entry points
//===----------------------------------------------------------------------===//

LogicalResult mlir::vortex::lowerToTile(Operation *op) {

  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<AppendOp, AttentionOp, CompletedPagesOp, FillOp, FillTailOp, GemmOp,
            GemvOp, MapOp, ReduceOp, RepeatOp, ReshapeOp, ShiftOp, SoftmaxOp,
            StoreOp, TopKOp, TransposeOp, UnionOp>([](auto known) {
        lower(known);
        known.erase();
        return success();
      })
      .Case([](MatmulOp matmul) { return lowerToLinalg(matmul); })
      .Default([](Operation *unknown) {
        return unknown->emitOpError("has no lowering to the tile dialect");
      });
}

void mlir::vortex::replaceByCopy(OpOperand &use, Value table) {
  auto type = cast<VTensorType>(use.get().getType());
  RowsBuilder b(use.getOwner(), table, RowsBuilder::getDomainOf(type));
  use.set(b.storeResult(b.gather(use.get()), type));
}
