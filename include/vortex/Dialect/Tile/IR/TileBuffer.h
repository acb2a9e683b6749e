//===- TileBuffer.h - Memrefs seen as runs of tiles -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_TILEBUFFER_H
#define VORTEX_DIALECT_TILE_IR_TILEBUFFER_H

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::vortex::tile {

/// Whether `type` is `memref<?xRxCxT>` or `memref<?xHxRxCxT>`, with a vtensor's
/// element type, no offset and contiguous lines.
bool isTileBuffer(Type type);

/// Whether `type` is a packed memref of integers or floats of 1, 2, 4 or 8
/// bytes.
bool isDenseBuffer(Type type);

/// Whether `type` is a packed static memref of floats, with an axis of slots
/// and at least one more.
bool isRing(Type type);

/// The type of what one slot of a ring holds.
VectorType getSlotType(MemRefType ring);

/// The bytes in one element of a memref, tensor or vector.
int64_t getElementBytes(ShapedType type);

/// A view of a type for which `isTileBuffer` holds.
class TileBuffer {
public:
  enum class Axis { Lines, Columns };

  explicit TileBuffer(MemRefType type) : type(type) {}

  /// Whether tile t lies at [t / heads, t % heads] rather than at [t].
  bool hasHeads() const { return type.getRank() == 4; }
  int64_t getHeads() const { return hasHeads() ? type.getDimSize(1) : 1; }
  int64_t getLines() const { return type.getDimSize(type.getRank() - 2); }
  int64_t getColumns() const { return type.getShape().back(); }
  int64_t getSize(Axis axis) const {
    return axis == Axis::Lines ? getLines() : getColumns();
  }
  int64_t getTileBytes() const {
    return getLines() * getColumns() * getElementBytes(type);
  }

  /// The widest access, up to 16 bytes, that fits every line evenly and stays
  /// aligned in every tile. Callers must align the buffer itself, and any
  /// dynamic strides, to this.
  int64_t getAlignment() const;

  /// The axes that remain when a tile is seen with `rank` axes, or nothing if
  /// that would drop one whose size is not 1.
  std::optional<SmallVector<Axis, 2>> getAxes(int64_t rank) const;

  /// Whether `shape` holds a whole tile, but in other axes than the tile's own.
  bool isRegrouping(ArrayRef<int64_t> shape) const;

  /// Whether a pool that is seen with `rank` axes is seen a line at a time.
  bool isSeenByLine(int64_t rank) const {
    return getLines() > 1 && rank == (getColumns() > 1 ? 1 : 0);
  }

private:
  MemRefType type;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_IR_TILEBUFFER_H
