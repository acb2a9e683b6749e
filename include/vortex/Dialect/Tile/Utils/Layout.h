//===- Layout.h - Which lane holds which element --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_UTILS_LAYOUT_H
#define VORTEX_DIALECT_TILE_UTILS_LAYOUT_H

#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {

constexpr int64_t kWarpLanes = 32;

/// How one axis of a vector is spread over lanes. A lane's elements come in
/// runs, and element j of its run i has the index
///
///     (i * lanes + lane / stride % lanes) * run + j
///
/// All three numbers are powers of two.
struct AxisLayout {
  static AxisLayout get(int64_t lanes, int64_t stride, int64_t run) {
    return lanes == 1 ? AxisLayout() : AxisLayout{lanes, stride, run};
  }

  /// The bits of a lane's number that select its part of this axis.
  int64_t getLaneBits() const { return (lanes - 1) * stride; }
  /// The index of lane 0's element number `local`.
  int64_t getIndex(int64_t local) const {
    return local / run * run * lanes + local % run;
  }
  /// What `lane` adds to `getIndex`.
  int64_t getOffset(int64_t lane) const { return lane / stride % lanes * run; }
  Value buildOffset(ImplicitLocOpBuilder &b, Value lane) const;

  bool operator==(const AxisLayout &other) const {
    return lanes == other.lanes && stride == other.stride && run == other.run;
  }

  int64_t lanes = 1;
  int64_t stride = 1;
  int64_t run = 1;
};

/// One entry for each axis. No two use the same lane bits, and lanes that
/// differ only in unused bits hold the same elements.
using Layout = SmallVector<AxisLayout, 4>;

int64_t getLaneBits(const Layout &layout);

/// The shape of what one lane holds.
SmallVector<int64_t> getLocalShape(ArrayRef<int64_t> shape,
                                   const Layout &layout);

/// The layout in which neighbouring lanes touch neighbouring memory: runs of
/// `width` elements, `lanesPerLine` of them side by side, and the other lanes
/// on the outer axes.
Layout getCoalescedLayout(ArrayRef<int64_t> shape, int64_t width,
                          int64_t lanesPerLine);

/// The most elements, within `maxBytes`, that one access to `buffer` can move
/// for a value whose last axes, the pages aside, have the sizes `tileShape`.
int64_t getAccessWidth(MemRefType buffer, ArrayRef<int64_t> tileShape,
                       int64_t maxBytes);
int64_t getAccessWidth(TransferOpInterface op, int64_t maxBytes);

/// The same for a window of a dense buffer. Lines of a dynamic length are
/// aligned no better than their elements.
int64_t getDenseAccessWidth(MemRefType buffer, ArrayRef<int64_t> window,
                            int64_t maxBytes);

/// An asynchronous copy moves at least this many bytes at a time.
constexpr int64_t kMinAsyncCopyBytes = 4;

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_UTILS_LAYOUT_H
