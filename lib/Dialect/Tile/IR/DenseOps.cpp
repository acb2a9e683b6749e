//===- DenseOps.cpp - Accesses to dense buffers ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The loops of a load or save are the axes of its tensor. A tile may reach past
// the end of any of them, since the ops mask what they move.

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

template <typename OpTy>
static LogicalResult verifyWindow(OpTy op) {
  MemRefType buffer = op.getBuffer().getType();
  ShapedType value = op.getValue().getType();
  if (value.getElementType() != buffer.getElementType() ||
      value.getRank() != buffer.getRank())
    return op.emitOpError() << "expected the rank and element type of "
                            << buffer << ", but got " << value;
  auto numOffsets = static_cast<int64_t>(op.getOffsets().size());
  if (numOffsets == 0 && value.getShape() != buffer.getShape())
    return op.emitOpError() << "expected offsets or the shape of " << buffer
                            << ", but got " << value;
  if (numOffsets != 0 && numOffsets != buffer.getRank())
    return op.emitOpError() << "expected " << buffer.getRank()
                            << " offsets, but got " << numOffsets;
  if (numOffsets != 0 && !value.hasStaticShape())
    return op.emitOpError() << "expected a static window, but got " << value;
  return success();
}

template <typename OpTy>
static SmallVector<Range> buildDomain(OpBuilder &b, OpTy op) {
  SmallVector<Range> domain;
  for (auto [axis, size] :
       llvm::enumerate(op.getValue().getType().getShape())) {
    OpFoldResult extent = b.getIndexAttr(size);
    if (ShapedType::isDynamic(size))
      extent = b.createOrFold<memref::DimOp>(op.getLoc(), op.getBuffer(), axis);
    domain.push_back({b.getIndexAttr(0), extent, b.getIndexAttr(1)});
  }
  return domain;
}

/// Builds the offsets of `op`, moved on by `shifts`.
template <typename OpTy>
static SmallVector<Value> buildOffsets(OpBuilder &builder, OpTy op,
                                       ArrayRef<OpFoldResult> shifts) {
  ImplicitLocOpBuilder b(op.getLoc(), builder);
  SmallVector<Value> offsets =
      getValueOrCreateConstantIndexOp(b, op.getLoc(), shifts);
  for (auto [offset, start] : llvm::zip(offsets, op.getOffsets()))
    offset = IndexBuilder(b).add(start, offset);
  return offsets;
}

//===----------------------------------------------------------------------===//
// LoadOp
//===----------------------------------------------------------------------===//

LogicalResult LoadOp::verify() { return verifyWindow(*this); }

SmallVector<utils::IteratorType> LoadOp::getLoopIteratorTypes() {
  return SmallVector<utils::IteratorType>(getType().getRank(),
                                          utils::IteratorType::parallel);
}

SmallVector<Range> LoadOp::getIterationDomain(OpBuilder &b) {
  return buildDomain(b, *this);
}

FailureOr<TilingResult>
LoadOp::getTiledImplementation(OpBuilder &b, ArrayRef<OpFoldResult> offsets,
                               ArrayRef<OpFoldResult> sizes) {
  Type type = getType().clone(decomposeMixedValues(sizes).first);
  auto tiled = LoadOp::create(b, getLoc(), type, getBuffer(),
                              buildOffsets(b, *this, offsets));
  return TilingResult{{tiled}, {tiled.getValue()}, {}};
}

LogicalResult LoadOp::getResultTilePosition(
    OpBuilder &b, unsigned resultNumber, ArrayRef<OpFoldResult> offsets,
    ArrayRef<OpFoldResult> sizes, SmallVector<OpFoldResult> &resultOffsets,
    SmallVector<OpFoldResult> &resultSizes) {
  resultOffsets.assign(offsets.begin(), offsets.end());
  resultSizes.assign(sizes.begin(), sizes.end());
  return success();
}

FailureOr<TilingResult>
LoadOp::generateResultTileValue(OpBuilder &b, unsigned resultNumber,
                                ArrayRef<OpFoldResult> offsets,
                                ArrayRef<OpFoldResult> sizes) {
  return getTiledImplementation(b, offsets, sizes);
}

//===----------------------------------------------------------------------===//
// SaveOp
//===----------------------------------------------------------------------===//

LogicalResult SaveOp::verify() { return verifyWindow(*this); }

SmallVector<utils::IteratorType> SaveOp::getLoopIteratorTypes() {
  return SmallVector<utils::IteratorType>(getValue().getType().getRank(),
                                          utils::IteratorType::parallel);
}

SmallVector<Range> SaveOp::getIterationDomain(OpBuilder &b) {
  return buildDomain(b, *this);
}

FailureOr<TilingResult>
SaveOp::getTiledImplementation(OpBuilder &b, ArrayRef<OpFoldResult> offsets,
                               ArrayRef<OpFoldResult> sizes) {
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  auto slice = tensor::ExtractSliceOp::create(b, getLoc(), getValue(), offsets,
                                              sizes, strides);
  auto tiled = SaveOp::create(b, getLoc(), slice, getBuffer(),
                              buildOffsets(b, *this, offsets));
  return TilingResult{{tiled}, {}, {slice}};
}

//===----------------------------------------------------------------------===//
// PeekOp and PokeOp
//===----------------------------------------------------------------------===//

template <typename OpTy>
static LogicalResult verifyIndices(OpTy op) {
  size_t rank = op.getBuffer().getType().getRank();
  if (op.getIndices().size() != rank)
    return op.emitOpError() << "expected " << rank << " indices, but got "
                            << op.getIndices().size();
  return success();
}

LogicalResult PeekOp::verify() { return verifyIndices(*this); }

LogicalResult PokeOp::verify() { return verifyIndices(*this); }
