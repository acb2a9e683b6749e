//===- Transfers.cpp - The accesses of one lane ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transfers.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

#include <numeric>

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

std::pair<int64_t, SmallVector<SmallVector<int64_t>>>
tile::cutIntoPieces(ArrayRef<int64_t> shape, const Layout &layout,
                    int64_t maxWidth) {
  if (shape.empty())
    return {1, {{}}};
  SmallVector<int64_t> local = getLocalShape(shape, layout);
  SmallVector<int64_t> piece(local.size(), 1);
  piece.back() = std::gcd(
      maxWidth, layout.back().lanes == 1 ? local.back() : layout.back().run);
  SmallVector<SmallVector<int64_t>> positions;
  for (SmallVector<int64_t> position : StaticTileOffsetRange(local, piece))
    positions.push_back(position);
  return {piece.back(), positions};
}

FailureOr<SmallVector<Value>> tile::buildPageIds(ImplicitLocOpBuilder &b,
                                                 PageIdsOp op,
                                                 AxisLayout layout,
                                                 Value lane) {
  std::optional<TableOpInterface> table = getTableOp(op.getTable(), op);
  if (!table)
    return failure();
  if (table->getPageIdType() != op.getType().getElementType())
    return op.emitOpError() << "expected ids of type " << table->getPageIdType()
                            << ", but got " << op.getType().getElementType();
  IndexBuilder ib(b);
  Value first = ib.add(op.getFrom(), layout.buildOffset(b, lane));
  Value last = ib.sub(op.getTo(), 1);
  SmallVector<Value> ids;
  for (int64_t i : llvm::seq(op.getType().getDimSize(0) / layout.lanes)) {
    Value position = ib.min(ib.add(first, layout.getIndex(i)), last);
    ids.push_back(table->buildPageId(b, op.getRow(), position));
  }
  return ids;
}

Value tile::buildIsOwner(ImplicitLocOpBuilder &b, const Layout &layout,
                         Value lane) {
  IndexBuilder ib(b);
  return ib.eq(ib.bitAnd(lane, ~getLaneBits(layout) & (kWarpLanes - 1)), 0);
}

namespace {
/// What one local index of one axis adds to a piece.
struct Coordinate {
  SmallVector<Value, 2> indices;
  Value mask;
};
} // namespace

/// Builds a coordinate for each of the lane's tile numbers.
static SmallVector<Coordinate>
buildTileCoordinates(ImplicitLocOpBuilder &b, TransferOpInterface op,
                     AxisLayout layout, Value lane, ArrayRef<Value> tiles) {
  IndexBuilder ib(b);
  TileBuffer buffer(op.getBuffer().getType());
  int64_t heads = buffer.getHeads();
  Value numTiles =
      ib.mul(b.createOrFold<memref::DimOp>(op.getBuffer(), 0), heads);
  Value ownLive;
  if (op.getLive())
    ownLive = ib.sub(op.getLive(), layout.buildOffset(b, lane));

  SmallVector<Coordinate> coordinates;
  Value anyIsBad, badTile;
  for (auto [i, number] : llvm::enumerate(tiles)) {
    Value tile = ib.fromInteger(number);
    Coordinate coordinate{{tile}, ib.isInside(tile, numTiles)};
    if (buffer.hasHeads())
      coordinate.indices = {ib.div(tile, heads), ib.rem(tile, heads)};
    if (ownLive) {
      Value isLive = ib.lt(layout.getIndex(static_cast<int64_t>(i)), ownLive);
      coordinate.mask = ib.bitAnd(coordinate.mask, isLive);
      Value isBad = ib.bitAnd(ib.isOutside(tile, numTiles), isLive);
      badTile = badTile ? ib.select(isBad, tile, badTile) : tile;
      anyIsBad = anyIsBad ? ib.bitOr(anyIsBad, isBad) : isBad;
    }
    coordinates.push_back(coordinate);
  }
  if (anyIsBad && !isa<PrefetchOp>(op))
    ReportOp::create(b,
                     op.getFormat() == Format::Paged ? Fault::PageOutsidePool
                                                     : Fault::PastCapacity,
                     badTile, anyIsBad);
  return coordinates;
}

/// Builds the coordinate of local index `local` on a tile's axis of `size`.
static Coordinate buildAxisCoordinate(ImplicitLocOpBuilder &b, int64_t size,
                                      Value offset, AxisLayout layout,
                                      Value lane, int64_t local) {
  IndexBuilder ib(b);
  Value start = ib.add(layout.buildOffset(b, lane), offset);
  Value index = ib.add(start, layout.getIndex(local));
  if (std::optional<int64_t> known = getConstantIntValue(offset)) {
    int64_t lowest = *known + layout.getIndex(local);
    int64_t highest = lowest + (layout.lanes - 1) * layout.run;
    if (lowest >= size || (lowest >= 0 && highest < size))
      return {{index}, arith::ConstantIntOp::create(b, lowest < size, 1)};
  }
  return {{index}, ib.isInside(index, size)};
}

LaneTransfer::LaneTransfer(ImplicitLocOpBuilder &b, TransferOpInterface op,
                           const Layout &layout, Value lane,
                           ArrayRef<Value> tiles, int64_t maxBytes)
    : b(b), buffer(op.getBuffer()) {
  IndexBuilder ib(b);
  VectorType type = op.getVectorType();
  auto [width, positions] =
      cutIntoPieces(type.getShape(), layout, getAccessWidth(op, maxBytes));
  pieceType = VectorType::get(width, type.getElementType());

  unsigned firstAxis = op.getLive() ? 1 : 0;
  SmallVector<Coordinate> tileCoordinates = buildTileCoordinates(
      b, op, firstAxis ? layout.front() : AxisLayout(), lane, tiles);
  TileBuffer tileBuffer(buffer.getType());
  auto axes = tileBuffer.getAxes(type.getRank() - firstAxis)
                  .value_or(SmallVector<TileBuffer::Axis, 2>());
  auto write = dyn_cast<WriteOp>(op.getOperation());
  Value zero = ib.get(0);
  Value isOwner = write ? buildIsOwner(b, layout, lane) : Value();

  DenseMap<std::pair<unsigned, int64_t>, Coordinate> axisCoordinates;
  for (const SmallVector<int64_t> &position : positions) {
    const Coordinate &tile = tileCoordinates[firstAxis ? position.front() : 0];
    Value mask = tile.mask, line = zero, column = zero;
    for (auto [i, axis] : llvm::enumerate(axes)) {
      int64_t local = position[firstAxis + i];
      Coordinate &coordinate = axisCoordinates[{i, local}];
      if (!coordinate.mask)
        coordinate = buildAxisCoordinate(
            b, tileBuffer.getSize(axis),
            op.getOffsets().empty() ? zero : op.getOffsets()[i],
            layout[firstAxis + i], lane, local);
      (axis == TileBuffer::Axis::Lines ? line : column) = coordinate.indices[0];
      mask = ib.bitAnd(mask, coordinate.mask);
    }
    if (write)
      mask = ib.bitAnd(mask, isOwner);
    if (write && write.getFirstLine())
      mask = ib.bitAnd(mask, ib.le(write.getFirstLine(), line));

    Piece &piece = pieces.emplace_back();
    piece.position = position;
    piece.indices.assign(tile.indices);
    piece.indices.append({line, column});
    piece.mask = mask;
  }
}

llvm::MaybeAlign LaneTransfer::getAlignment() const {
  int64_t bytes = pieceType.getNumElements() * getElementBytes(pieceType);
  return llvm::Align(
      std::min(bytes, TileBuffer(buffer.getType()).getAlignment()));
}

// A mask that is a broadcast keeps the access whole; any other makes LLVM load
// element by element.
Value LaneTransfer::buildVectorMask(const Piece &piece) {
  return vector::BroadcastOp::create(b, pieceType.clone(b.getI1Type()),
                                     piece.mask);
}

Value LaneTransfer::buildLoad(const Piece &piece) {
  Value zeros =
      arith::ConstantOp::create(b, cast<TypedAttr>(b.getZeroAttr(pieceType)));
  if (matchPattern(piece.mask, m_Zero()))
    return zeros;
  return vector::MaskedLoadOp::create(b, pieceType, buffer, piece.indices,
                                      buildVectorMask(piece), zeros,
                                      getAlignment());
}

void LaneTransfer::buildStore(const Piece &piece, Value value) {
  if (!matchPattern(piece.mask, m_Zero()))
    vector::MaskedStoreOp::create(b, buffer, piece.indices,
                                  buildVectorMask(piece), value,
                                  getAlignment());
}
