//===- Transfers.cpp - The accesses of one lane ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Transfers.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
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
  FailureOr<TableOpInterface> table = getTableOp(op.getTable(), op);
  if (failed(table))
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
    if (op.getLowest())
      position = ib.max(position, op.getLowest());
    ids.push_back(table->buildPageId(b, op.getRow(), position));
  }
  return ids;
}

Value tile::buildIsOwner(ImplicitLocOpBuilder &b, const Layout &layout,
                         Value lane) {
  IndexBuilder ib(b);
  return ib.eq(ib.bitAnd(lane, ~getLaneBits(layout) & (kWarpLanes - 1)), 0);
}

/// How many of an op's numbers each tile has: one, or one for each line.
static int64_t getNumbersPerTile(TransferOpInterface op) {
  TileBuffer tiles(op.getBuffer().getType());
  bool isByLine = op.getLive() && op.getView().empty() &&
                  tiles.isSeenByLine(op.getVectorType().getRank() - 1);
  return isByLine ? tiles.getLines() : 1;
}

int64_t tile::getRunLength(TransferOpInterface op) {
  auto numbers = dyn_cast<VectorType>(op.getTiles().getType());
  return numbers ? op.getVectorType().getDimSize(0) / numbers.getDimSize(0) : 1;
}

SmallVector<CheckedTile> tile::buildLinesOfRuns(ImplicitLocOpBuilder &b,
                                                TransferOpInterface op,
                                                AxisLayout layout, Value lane,
                                                ArrayRef<CheckedTile> runs) {
  IndexBuilder ib(b);
  int64_t lines = op.getVectorType().getDimSize(0), run = getRunLength(op);
  Type i32 = b.getI32Type();
  Value offset = layout.buildOffset(b, lane);
  Value live = ib.cast(ib.max(ib.min(op.getLive(), lines), 0), i32);
  live = ib.sub(live, ib.cast(offset, i32));

  SmallVector<CheckedTile> tiles;
  for (int64_t i : llvm::seq(lines / layout.lanes)) {
    int64_t lowest = layout.getIndex(i);
    int64_t highest = lowest + (layout.lanes - 1) * layout.run;
    CheckedTile tile = runs[lowest / run];
    tile.line = ib.add(offset, lowest % run);
    // The lanes may be spread over several runs.
    for (int64_t later = lowest / run + 1; later <= highest / run; ++later) {
      Value line = ib.add(offset, lowest - later * run);
      Value isLater = ib.le(0, line);
      tile = {ib.select(isLater, runs[later].number, tile.number),
              ib.select(isLater, runs[later].mask, tile.mask),
              ib.select(isLater, line, tile.line)};
    }
    tile.mask = ib.bitAnd(tile.mask, ib.lt(ib.cast(lowest, i32), live));
    tiles.push_back(tile);
  }
  return tiles;
}

SmallVector<CheckedTile> tile::buildTileChecks(ImplicitLocOpBuilder &b,
                                               TransferOpInterface op,
                                               AxisLayout layout, Value lane,
                                               ArrayRef<Value> numbers) {
  IndexBuilder ib(b);
  int64_t perTile = getNumbersPerTile(op);
  Value numTiles = ib.mul(buildNumTiles(b, op.getBuffer()), perTile);
  // Compare in the numbers' own width, where a negative one is too large.
  Type type = numbers.front().getType();
  if (type.isInteger(32))
    numTiles = ib.min(numTiles, int64_t{1} << 31);
  numTiles = ib.cast(numTiles, type);
  if (!op.getLive())
    return {{numbers.front(), ib.isInside(numbers.front(), numTiles)}};

  Value ownLive = ib.sub(op.getLive(), layout.buildOffset(b, lane));
  SmallVector<CheckedTile> tiles;
  Value anyIsBad, badNumber;
  for (auto [i, number] : llvm::enumerate(numbers)) {
    Value isLive = ib.lt(
        layout.getIndex(static_cast<int64_t>(i)) * getRunLength(op), ownLive);
    tiles.push_back({number, ib.bitAnd(ib.isInside(number, numTiles), isLive)});
    Value isBad = ib.bitAnd(ib.isOutside(number, numTiles), isLive);
    if (isa<WriteOp>(op) && type.isInteger(64))
      isBad =
          ib.bitAnd(isBad, ib.lt(ib.cast(SlotLinesOp::kPadding, type), number));
    badNumber = badNumber ? ib.select(isBad, number, badNumber) : number;
    anyIsBad = anyIsBad ? ib.bitOr(anyIsBad, isBad) : isBad;
  }
  if (isa<PrefetchOp>(op))
    return tiles;
  Value badTile = ib.fromInteger(badNumber);
  if (llvm::isPowerOf2_64(perTile))
    badTile = b.createOrFold<arith::ShRSIOp>(
        badTile, ib.get(int64_t{llvm::Log2_64(perTile)}));
  else
    badTile = arith::DivSIOp::create(
        b, ib.select(ib.lt(badTile, 0), ib.sub(badTile, perTile - 1), badTile),
        ib.get(perTile));
  ReportOp::create(b,
                   op.getFormat() == Format::Paged ? Fault::PageOutsidePool
                                                   : Fault::PastCapacity,
                   badTile, anyIsBad);
  return tiles;
}

namespace {
/// An index on one axis of a tile, and whether it lies inside.
struct Coordinate {
  Value index;
  Value mask;
};
} // namespace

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
      return {index, arith::ConstantIntOp::create(b, lowest < size, 1)};
  }
  return {index, ib.isInside(index, size)};
}

/// The shape in which a transfer sees a tile.
static SmallVector<int64_t> getTileShape(TransferOpInterface op) {
  if (!op.getView().empty())
    return llvm::to_vector(op.getView());
  TileBuffer tiles(op.getBuffer().getType());
  SmallVector<int64_t> shape{tiles.getLines(), tiles.getColumns()};
  int64_t rank = op.getVectorType().getRank() - (op.getLive() ? 1 : 0);
  if (auto axes = tiles.getAxes(rank))
    return llvm::map_to_vector(
        *axes, [&](TileBuffer::Axis axis) { return tiles.getSize(axis); });
  return SmallVector<int64_t>(ArrayRef(shape).take_back(rank));
}

/// Builds the line and column of an element of a tile that has `columns`, and
/// is seen in `shape`. Only an axis that ends within a line needs a division.
static std::pair<Value, Value> buildLineAndColumn(IndexBuilder ib,
                                                  ArrayRef<int64_t> shape,
                                                  ArrayRef<Value> indices,
                                                  int64_t columns) {
  Value line = ib.get(0), column = line;
  bool wraps = false;
  for (auto [index, size, stride] :
       llvm::zip_equal(indices, shape, computeStrides(shape))) {
    if (stride % columns == 0) {
      line = ib.add(line, ib.mul(index, stride / columns));
      continue;
    }
    column = ib.add(column, ib.mul(index, stride));
    wraps |= size * stride > columns;
  }
  if (!wraps)
    return {line, column};
  line = ib.add(line, ib.div(column, columns));
  return {line, ib.rem(column, columns)};
}

/// Views a packed pool as one run of lines, which spares taking their numbers
/// apart. Gives null for any other pool.
static Value viewAsLines(ImplicitLocOpBuilder &b, TypedValue<MemRefType> pool) {
  MemRefType type = pool.getType();
  TileBuffer tiles(type);
  if (tiles.hasHeads() || !type.getLayout().isIdentity())
    return {};
  int64_t columns = tiles.getColumns();
  Value lines = IndexBuilder(b).mul(buildNumTiles(b, pool), tiles.getLines());
  return memref::ReinterpretCastOp::create(
      b,
      MemRefType::get({ShapedType::kDynamic, columns}, type.getElementType()),
      pool, b.getIndexAttr(0), {lines, b.getIndexAttr(columns)},
      {b.getIndexAttr(columns), b.getIndexAttr(1)});
}

LaneTransfer::LaneTransfer(ImplicitLocOpBuilder &b, TransferOpInterface op,
                           const Layout &layout, Value lane,
                           ArrayRef<CheckedTile> tiles, int64_t maxBytes)
    : b(b), buffer(op.getBuffer()) {
  IndexBuilder ib(b);
  VectorType type = op.getVectorType();
  auto [width, positions] =
      cutIntoPieces(type.getShape(), layout, getAccessWidth(op, maxBytes));
  pieceType = VectorType::get(width, type.getElementType());

  unsigned firstAxis = op.getLive() ? 1 : 0;
  TileBuffer tileBuffer(buffer.getType());
  lineAlignment = tileBuffer.getAlignment();
  int64_t perTile = getNumbersPerTile(op);
  Value lines = perTile > 1 ? viewAsLines(b, buffer) : Value();
  if (lines)
    buffer = cast<TypedValue<MemRefType>>(lines);
  // Each ends in the line that the number stands for.
  auto tileIndices = llvm::map_to_vector(tiles, [&](const CheckedTile &tile) {
    Value number = ib.fromInteger(tile.number);
    auto inRun = [&](Value x) { return tile.line ? ib.add(x, tile.line) : x; };
    if (lines)
      return SmallVector<Value>{inRun(number)};
    Value line = inRun(ib.rem(number, perTile));
    number = ib.div(number, perTile);
    if (!tileBuffer.hasHeads())
      return SmallVector<Value>{number, line};
    return SmallVector<Value>{ib.div(number, tileBuffer.getHeads()),
                              ib.rem(number, tileBuffer.getHeads()), line};
  });
  SmallVector<int64_t> shape = getTileShape(op);
  auto write = dyn_cast<WriteOp>(op.getOperation());
  Value zero = ib.get(0);
  Value isOwner = write ? buildIsOwner(b, layout, lane) : Value();

  DenseMap<std::pair<unsigned, int64_t>, Coordinate> axisCoordinates;
  for (const SmallVector<int64_t> &position : positions) {
    int64_t page = firstAxis ? position.front() : 0;
    Value mask = tiles[page].mask;
    SmallVector<Value> indices;
    for (auto [i, size] : llvm::enumerate(shape)) {
      int64_t local = position[firstAxis + i];
      Coordinate &coordinate = axisCoordinates[{i, local}];
      if (!coordinate.mask)
        coordinate = buildAxisCoordinate(
            b, size, op.getOffsets().empty() ? zero : op.getOffsets()[i],
            layout[firstAxis + i], lane, local);
      indices.push_back(coordinate.index);
      mask = ib.bitAnd(mask, coordinate.mask);
    }
    auto [line, column] =
        buildLineAndColumn(ib, shape, indices, tileBuffer.getColumns());
    if (write)
      mask = ib.bitAnd(mask, isOwner);
    if (write && write.getFirstLine())
      mask = ib.bitAnd(mask, ib.le(write.getFirstLine(), line));

    Piece &piece = pieces.emplace_back();
    piece.position = position;
    piece.indices = tileIndices[page];
    piece.indices.back() = ib.add(line, piece.indices.back());
    piece.indices.push_back(column);
    piece.mask = mask;
  }
}

/// Finds a bound that an index which is not negative never passes, from the
/// arithmetic that numbers tiles. Such bounds fit 32 bits, so none overflows.
static std::optional<int64_t> findHighest(Value index) {
  auto ifSmall = [](std::optional<int64_t> bound) {
    return bound && llvm::isUInt<31>(*bound) ? bound : std::nullopt;
  };
  if (std::optional<int64_t> known = getConstantIntValue(index))
    return ifSmall(known);
  if (scf::ForOp loop = scf::getForInductionVarOwner(index)) {
    std::optional<int64_t> end = findHighest(loop.getUpperBound());
    std::optional<int64_t> step = getConstantIntValue(loop.getStep());
    if (!end || !step || *step < 1 || !isZeroInteger(loop.getLowerBound()))
      return std::nullopt;
    return ifSmall((*end - 1) / *step * *step);
  }
  Operation *op = index.getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::MulIOp, arith::RemUIOp>(op))
    return std::nullopt;
  std::optional<int64_t> rhs = findHighest(op->getOperand(1));
  if (isa<arith::RemUIOp>(op))
    return rhs ? ifSmall(*rhs - 1) : std::nullopt;
  std::optional<int64_t> lhs = findHighest(op->getOperand(0));
  if (!lhs || !rhs)
    return std::nullopt;
  return ifSmall(isa<arith::AddIOp>(op) ? *lhs + *rhs : *lhs * *rhs);
}

void LaneTransfer::cutWindow(ShapedType type, ValueRange offsets,
                             const Layout &layout, Value lane, int64_t maxWidth,
                             bool isWrite) {
  IndexBuilder ib(b);
  auto [width, positions] = cutIntoPieces(type.getShape(), layout, maxWidth);
  pieceType = VectorType::get(width, type.getElementType());
  lineAlignment = getElementBytes(type) *
                  getDenseAccessWidth(buffer.getType(), type.getShape(), 16);

  Value always = arith::ConstantIntOp::create(b, 1, 1);
  SmallVector<DenseMap<int64_t, Coordinate>> coordinates(type.getRank());
  for (auto [axis, spread] : llvm::enumerate(layout)) {
    int64_t size = buffer.getType().getDimSize(axis);
    Value offset = offsets.empty() ? ib.get(0) : offsets[axis];
    std::optional<int64_t> highest = findHighest(offset);
    Value start = ib.add(spread.buildOffset(b, lane), offset);
    Value end = b.createOrFold<memref::DimOp>(buffer, axis);
    for (const SmallVector<int64_t> &position : positions) {
      Coordinate &coordinate = coordinates[axis][position[axis]];
      if (coordinate.index)
        continue;
      int64_t distance = spread.getIndex(position[axis]);
      coordinate.index = ib.add(start, distance);
      if (ShapedType::isStatic(size) && highest &&
          *highest + distance + (spread.lanes - 1) * spread.run < size)
        coordinate.mask = always;
      else if (ShapedType::isStatic(size) && size % type.getDimSize(axis) == 0)
        coordinate.mask = ib.isInside(offset, end);
      else
        coordinate.mask = ib.isInside(coordinate.index, end);
    }
  }

  Value takesPart = isWrite ? buildIsOwner(b, layout, lane) : always;
  for (const SmallVector<int64_t> &position : positions) {
    Piece &piece = pieces.emplace_back(Piece{position, {}, takesPart});
    for (auto [known, local] : llvm::zip_equal(coordinates, position)) {
      piece.indices.push_back(known[local].index);
      piece.mask = ib.bitAnd(piece.mask, known[local].mask);
    }
  }
  // A piece has an axis, so its buffer needs one too.
  if (type.getRank() == 0) {
    int64_t one = 1;
    buffer = memref::ReinterpretCastOp::create(
                 b, MemRefType::get(one, type.getElementType()), buffer,
                 /*offset=*/0, ArrayRef(one), ArrayRef(one))
                 .getResult();
    pieces.front().indices.push_back(ib.get(0));
  }
}

llvm::MaybeAlign LaneTransfer::getAlignment() const {
  int64_t bytes = pieceType.getNumElements() * getElementBytes(pieceType);
  return llvm::Align(std::min(bytes, lineAlignment));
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

void LaneTransfer::buildPrefetches(const Target &target) {
  int64_t perLine = target.cacheLineBytes / getElementBytes(pieceType);
  for (const Piece &piece : pieces) {
    if (piece.position.size() > 1 && piece.position.back() % perLine != 0)
      continue;
    // A prefetch cannot fault. Skipping one saves bandwidth, which on the CPU
    // is not worth a branch.
    OpBuilder::InsertionGuard guard(b);
    if (target.isGpu())
      b.setInsertionPointToStart(scf::IfOp::create(b, piece.mask).thenBlock());
    memref::PrefetchOp::create(b, buffer, piece.indices, /*isWrite=*/false,
                               /*localityHint=*/3, /*isDataCache=*/true);
  }
}
