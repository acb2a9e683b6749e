//===- StageRing.h - Matrix tiles in shared memory ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_STAGERING_H
#define VORTEX_DIALECT_TILE_IR_STAGERING_H

#include "mlir/IR/Builders.h"
#include "vortex/Dialect/Tile/IR/TileBuffer.h"

namespace mlir::vortex::tile {

/// Whether `type` is a ring of slots, panels, lines and columns in workgroup
/// memory, with panels of 32, 64 or 128 bytes and a multiple of 16 lines.
bool isStageRing(Type type);

/// Whether every line of `buffer` starts on a multiple of 16 bytes, as
/// asynchronous copies and TMA need.
bool isStageable(MemRefType buffer);

/// wgmma keeps only about 14 bits of a sum of fp8 products. So those of a ring
/// for which this holds are summed in parts, which are then added in `f32`.
inline bool isPromoted(MemRefType ring) {
  return ring.getElementType().isFloat(8);
}
/// The K of such a part, and its most columns.
constexpr int64_t kPromotedDepth = 128, kPromotedColumns = 128;

/// A view of a type for which `isStageRing` holds.
class StageRing {
public:
  static constexpr int64_t kMaxPanelBytes = 128;
  /// The unit of the swizzle.
  static constexpr int64_t kPieceBytes = 16;

  explicit StageRing(MemRefType type) : type(type) {}
  static MemRefType getType(int64_t slots, int64_t lines, int64_t columns,
                            Type element);

  int64_t getSlots() const { return type.getDimSize(0); }
  int64_t getPanels() const { return type.getDimSize(1); }
  int64_t getLines() const { return type.getDimSize(2); }
  int64_t getPanelColumns() const { return type.getDimSize(3); }
  int64_t getColumns() const { return getPanels() * getPanelColumns(); }
  int64_t getPanelBytes() const {
    return getPanelColumns() * getElementBytes(type);
  }
  int64_t getSlotBytes() const {
    return getPanels() * getLines() * getPanelBytes();
  }

  /// Builds the indices of the element at (`line` + `lineStep`, `column` +
  /// `columnStep`) of a slot. The steps stay constants where the swizzle
  /// allows; `lineStep` is a multiple of 8.
  SmallVector<Value> buildIndices(ImplicitLocOpBuilder &b, Value slot,
                                  Value line, int64_t lineStep, Value column,
                                  int64_t columnStep) const;

  /// Builds `lines` lines of one panel, as a memref of `rank` axes. They start
  /// at `firstLine`, or else at the top.
  static Value buildPanel(ImplicitLocOpBuilder &b, Value ring, Value slot,
                          int64_t panel, int64_t lines, int64_t rank,
                          Value firstLine = {});

private:
  MemRefType type;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_IR_STAGERING_H
