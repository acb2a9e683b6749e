//===- TilingInterfaceImpl.cpp - Tiling of gathers and stores -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The loops of either op are the axes of its tensor. A tile may reach past the
// end of any of them, since the ops mask what they move.

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

template <typename OpTy>
static SmallVector<Range> buildDomain(OpBuilder &b, OpTy op,
                                      RankedTensorType type) {
  SmallVector<Range> domain;
  for (int64_t size : type.getShape()) {
    OpFoldResult extent = b.getIndexAttr(size);
    if (ShapedType::isDynamic(size))
      extent =
          b.createOrFold<arith::SubIOp>(op.getLoc(), op.getTo(), op.getFrom());
    domain.push_back({b.getIndexAttr(0), extent, b.getIndexAttr(1)});
  }
  return domain;
}

/// Clones `op`, with its first position and offsets moved on by `shifts`.
template <typename OpTy>
static OpTy cloneShifted(OpBuilder &builder, OpTy op, RankedTensorType type,
                         ArrayRef<OpFoldResult> shifts) {
  ImplicitLocOpBuilder b(op.getLoc(), builder);
  IndexBuilder ib(b);
  SmallVector<Value> offsets =
      getValueOrCreateConstantIndexOp(b, op.getLoc(), shifts);
  Value from = op.getFrom();
  if (from) {
    from = ib.add(from, offsets.front());
    offsets.erase(offsets.begin());
  }
  for (auto [offset, start] : llvm::zip(offsets, op.getOffsets()))
    offset = ib.add(start, offset);

  auto shifted = cast<OpTy>(b.clone(*op));
  if (from)
    shifted.getFromMutable().assign(from);
  shifted.getOffsetsMutable().assign(offsets);
  ArrayRef<int64_t> shape = type.getShape().drop_front(from ? 1 : 0);
  if (op.getOffsets().empty() &&
      TileBuffer(op.getBuffer().getType()).isRegrouping(shape))
    shifted.setView(shape);
  return shifted;
}

//===----------------------------------------------------------------------===//
// GatherOp
//===----------------------------------------------------------------------===//

SmallVector<utils::IteratorType> GatherOp::getLoopIteratorTypes() {
  return SmallVector<utils::IteratorType>(getType().getRank(),
                                          utils::IteratorType::parallel);
}

SmallVector<Range> GatherOp::getIterationDomain(OpBuilder &b) {
  return buildDomain(b, *this, getType());
}

FailureOr<TilingResult>
GatherOp::getTiledImplementation(OpBuilder &b, ArrayRef<OpFoldResult> offsets,
                                 ArrayRef<OpFoldResult> sizes) {
  GatherOp tiled = cloneShifted(b, *this, getType(), offsets);
  tiled.getResult().setType(getType().clone(decomposeMixedValues(sizes).first));
  return TilingResult{{tiled}, {tiled.getResult()}, {}};
}

LogicalResult GatherOp::getResultTilePosition(
    OpBuilder &b, unsigned resultNumber, ArrayRef<OpFoldResult> offsets,
    ArrayRef<OpFoldResult> sizes, SmallVector<OpFoldResult> &resultOffsets,
    SmallVector<OpFoldResult> &resultSizes) {
  resultOffsets.assign(offsets.begin(), offsets.end());
  resultSizes.assign(sizes.begin(), sizes.end());
  return success();
}

FailureOr<TilingResult>
GatherOp::generateResultTileValue(OpBuilder &b, unsigned resultNumber,
                                  ArrayRef<OpFoldResult> offsets,
                                  ArrayRef<OpFoldResult> sizes) {
  return getTiledImplementation(b, offsets, sizes);
}

//===----------------------------------------------------------------------===//
// StoreOp
//===----------------------------------------------------------------------===//

SmallVector<utils::IteratorType> StoreOp::getLoopIteratorTypes() {
  return SmallVector<utils::IteratorType>(getValue().getType().getRank(),
                                          utils::IteratorType::parallel);
}

SmallVector<Range> StoreOp::getIterationDomain(OpBuilder &b) {
  return buildDomain(b, *this, getValue().getType());
}

FailureOr<TilingResult>
StoreOp::getTiledImplementation(OpBuilder &b, ArrayRef<OpFoldResult> offsets,
                                ArrayRef<OpFoldResult> sizes) {
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  auto slice = tensor::ExtractSliceOp::create(b, getLoc(), getValue(), offsets,
                                              sizes, strides);
  StoreOp tiled = cloneShifted(b, *this, getValue().getType(), offsets);
  tiled.getValueMutable().assign(slice);
  return TilingResult{{tiled}, {}, {slice}};
}
