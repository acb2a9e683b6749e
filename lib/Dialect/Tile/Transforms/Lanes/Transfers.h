//===- Transfers.h - The accesses of one lane -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_TRANSFERS_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_TRANSFERS_H

#include "vortex/Dialect/Tile/Utils/Layout.h"
#include "vortex/Target/Target.h"

namespace mlir::vortex::tile {

/// A tile's number, and whether it is both live and inside its buffer.
struct CheckedTile {
  Value number;
  Value mask;
  /// In a run of lines, the distance from the one that has the number.
  Value line = {};
};

/// How many entries of a transfer's first axis each of its numbers stands for.
int64_t getRunLength(TransferOpInterface op);

/// Gives each line that a lane has in `layout` its place in one of `runs`,
/// which are all that `op` has.
SmallVector<CheckedTile> buildLinesOfRuns(ImplicitLocOpBuilder &b,
                                          TransferOpInterface op,
                                          AxisLayout layout, Value lane,
                                          ArrayRef<CheckedTile> runs);

/// Checks the tile numbers that one lane holds in `layout`. Reports any that
/// lie outside the buffer, unless `op` is a prefetch.
SmallVector<CheckedTile> buildTileChecks(ImplicitLocOpBuilder &b,
                                         TransferOpInterface op,
                                         AxisLayout layout, Value lane,
                                         ArrayRef<Value> numbers);

/// One lane's part of a transfer, cut into pieces that are contiguous in
/// memory. Pieces are in the row-major order of the lane's elements.
class LaneTransfer {
public:
  struct Piece {
    /// Where the piece starts among the lane's elements.
    SmallVector<int64_t> position;
    SmallVector<Value> indices;
    /// Whether the piece is to be moved at all.
    Value mask;
  };

  /// `tiles` has an entry for each of the lane's pages.
  LaneTransfer(ImplicitLocOpBuilder &b, TransferOpInterface op,
               const Layout &layout, Value lane, ArrayRef<CheckedTile> tiles,
               int64_t maxBytes);

  /// For a `tile.load` or `tile.save`, in pieces of at most `maxWidth`. A mask
  /// speaks for a piece's first element, and for all of them if `maxWidth`
  /// divides the buffer's lines.
  template <typename OpTy>
  LaneTransfer(ImplicitLocOpBuilder &b, OpTy op, const Layout &layout,
               Value lane, int64_t maxWidth)
      : b(b), buffer(op.getBuffer()) {
    cutWindow(op.getValue().getType(), op.getOffsets(), layout, lane, maxWidth,
              std::is_same_v<OpTy, SaveOp>);
  }

  ArrayRef<Piece> getPieces() const { return pieces; }
  /// What the pieces index.
  TypedValue<MemRefType> getBuffer() const { return buffer; }
  VectorType getPieceType() const { return pieceType; }

  Value buildLoad(const Piece &piece);
  void buildStore(const Piece &piece, Value value);
  /// Prefetches the pieces that start a cache line.
  void buildPrefetches(const Target &target);

private:
  void cutWindow(ShapedType type, ValueRange offsets, const Layout &layout,
                 Value lane, int64_t maxWidth, bool isWrite);
  llvm::MaybeAlign getAlignment() const;
  Value buildVectorMask(const Piece &piece);

  ImplicitLocOpBuilder &b;
  TypedValue<MemRefType> buffer;
  /// What every line of the buffer is aligned to.
  int64_t lineAlignment = 16;
  VectorType pieceType;
  SmallVector<Piece> pieces;
};

/// Cuts what one lane holds of a vector into pieces of at most `maxWidth`
/// neighbouring elements. Returns their width and the position of each.
std::pair<int64_t, SmallVector<SmallVector<int64_t>>>
cutIntoPieces(ArrayRef<int64_t> shape, const Layout &layout, int64_t maxWidth);

/// Builds the page ids that one lane holds.
FailureOr<SmallVector<Value>> buildPageIds(ImplicitLocOpBuilder &b,
                                           PageIdsOp op, AxisLayout layout,
                                           Value lane);

/// Builds whether this is the first of the lanes that hold the same elements.
Value buildIsOwner(ImplicitLocOpBuilder &b, const Layout &layout, Value lane);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_TRANSFERS_H
