//===- Rearrangements.cpp - Ops that move elements and tiles --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// No op here reshapes a tensor. Each reads or writes its tiles in the shape
// that suits it, such as lines x copies x columns, and `--tile-split-axes`
// hands those axes on to its neighbours.

#include "Lowerings.h"

#include "RowsBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"

using namespace mlir;
using namespace mlir::vortex;
using tile::IndexBuilder;

namespace {
/// Replaces an op by a copy of its operand's elements to other places.
class Mover {
public:
  template <typename OpTy>
  explicit Mover(OpTy op)
      : b(op, op.getTable(), RowsBuilder::getDomainOf(op.getType()),
          op.getScheduleAttr()),
        x(op.getX()), result(op.getResult()) {}

  /// Sees the result's tiles in `shape`, and the operand's as having the axes
  /// of that shape which `sourceAxes` lists. `adjust` may change each `f32`.
  void run(ArrayRef<int64_t> shape, ArrayRef<unsigned> sourceAxes,
           int64_t shift = 0,
           function_ref<Value(ImplicitLocOpBuilder &, Value)> adjust = {});

  RowsBuilder b;

private:
  TypedValue<VTensorType> x, result;
};
} // namespace

void Mover::run(ArrayRef<int64_t> shape, ArrayRef<unsigned> sourceAxes,
                int64_t shift,
                function_ref<Value(ImplicitLocOpBuilder &, Value)> adjust) {
  // The first loop runs over pages, and an axis of size 1 has none.
  auto countLoops = [](ArrayRef<int64_t> sizes) -> unsigned {
    return 1 + sizes.size() - llvm::count(sizes, 1);
  };
  SmallVector<unsigned> sourceLoops;
  SmallVector<int64_t> sourceShape;
  if (b.hasPageAxis(x.getType()))
    sourceLoops.push_back(0);
  for (unsigned axis : sourceAxes) {
    sourceShape.push_back(shape[axis]);
    if (shape[axis] != 1)
      sourceLoops.push_back(countLoops(shape.take_front(axis)));
  }
  unsigned numLoops = countLoops(shape);
  SmallVector<AffineMap> maps{AffineMap::getMultiDimMapWithTargets(
                                  numLoops, sourceLoops, b.getContext()),
                              b.getMultiDimIdentityMap(numLoops)};

  auto type = cast<FloatType>(result.getType().getElementType());
  Value tiles = b.gather(x, sourceShape, shift);
  Value empty = b.createEmpty(shape, type);
  auto copy = linalg::GenericOp::create(
      b, empty.getType(), tiles, empty, maps,
      SmallVector<utils::IteratorType>(numLoops, utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder body(loc, inner);
        Value element = elements.front();
        if (adjust)
          element = adjust(body, widen(body, loc, element));
        linalg::YieldOp::create(body, convertElement(body, loc, element, type));
      });
  result.replaceAllUsesWith(b.storeResult(copy.getResult(0), result.getType()));
}

static SmallVector<int64_t> getTileShape(VTensorType type) {
  return {type.getLines(), type.getColumns()};
}

void mlir::vortex::lowerTranspose(TransposeOp op) {
  Mover(op).run(getTileShape(op.getType()), {1, 0});
}

void mlir::vortex::lowerReshape(ReshapeOp op) {
  Mover(op).run(getTileShape(op.getType()), {0, 1});
}

void mlir::vortex::lowerRepeat(RepeatOp op) {
  SmallVector<int64_t> shape = getTileShape(op.getX().getType());
  unsigned axis = op.getAxis() - 1;
  int64_t count = getTileShape(op.getType())[axis] / shape[axis];
  unsigned copies = op.getInterleave() ? axis + 1 : axis;
  shape.insert(shape.begin() + copies, count);
  SmallVector<unsigned> sourceAxes{0, 1, 2};
  llvm::erase(sourceAxes, copies);
  Mover(op).run(shape, sourceAxes);
}

void mlir::vortex::lowerShift(ShiftOp op) {
  Mover mover(op);
  RowsBuilder &b = mover.b;
  IndexBuilder ib(b);
  int64_t distance = op.getDistanceAttr().getInt();

  // The positions that take a tile are `count` from `first` on.
  int64_t front = op.getSkipFirst() + std::max<int64_t>(distance, 0);
  int64_t back = op.getSkipLast() + std::max<int64_t>(-distance, 0);
  Value begin =
      tile::RowBeginOp::create(b, b.getIndexType(), op.getTable(), b.getRow());
  Value end =
      tile::RowEndOp::create(b, b.getIndexType(), op.getTable(), b.getRow());
  Value first = ib.add(begin, front);
  Value count = ib.max(ib.sub(ib.sub(end, back), first), 0);
  Value start = ib.sub(b.getFrom(), first);

  auto mask = [&](ImplicitLocOpBuilder &body, Value element) {
    IndexBuilder inBody(body);
    Value page = linalg::IndexOp::create(body, 0);
    Value zero = arith::ConstantOp::create(body, body.getF32FloatAttr(0));
    return inBody.select(inBody.isInside(inBody.add(page, start), count),
                         element, zero);
  };
  mover.run(getTileShape(op.getType()), {0, 1},
            b.hasPageAxis(op.getX().getType()) ? distance : 0, mask);
}

void mlir::vortex::lowerGroupReduction(ReduceOp op) {
  VTensorType type = op.getType();
  RowsBuilder b(op, op.getTable(), RowsBuilder::getDomainOf(type),
                op.getScheduleAttr());
  int64_t group = op.getGroupAttr().getInt();
  SmallVector<int64_t> shape = getTileShape(type);
  ArrayRef<int64_t> before = ArrayRef(shape).take_front(op.getAxis());
  std::optional<unsigned> dimension;
  if (group != 1)
    dimension = 1 + before.size() - llvm::count(before, 1);
  shape.insert(shape.begin() + op.getAxis(), group);
  Value tiles = buildTileReduction(b, op.getKind(), b.gather(op.getX(), shape),
                                   dimension, type);
  op.replaceAllUsesWith(b.storeResult(tiles, type));
}
