//===- RowsKernel.h - A scheduled kernel that is one loop over rows -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_ROWSKERNEL_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_ROWSKERNEL_H

#include "Schedule/Footprint.h"

namespace mlir::vortex::tile {

struct RowsKernel {
  /// A kernel must have passed --tile-verify-schedule.
  static std::optional<RowsKernel> get(Operation *op);

  int64_t getRingBytes(int64_t stages) const {
    return static_cast<int64_t>(footprint.slotBytes) * stages;
  }
  /// What is read for each position.
  int64_t getPositionBytes() const {
    return std::max<int64_t>(
        static_cast<int64_t>(footprint.streamedBytes) / tile.front(), 1);
  }
  /// How many shares of a fold a block of so many `warps` takes.
  int64_t countTeams(int64_t warps) const;
  /// The shared memory of such a block, if the kernel has `row_blocks`.
  int64_t countSharedBytes(int64_t warps) const;
  /// Whether the fold's outputs all lie outside the workspace.
  bool foldsIntoArguments() const;

  KernelOp op;
  RowsOp rows;
  Schedule schedule;
  KernelAxes axes;
  SmallVector<int64_t> tile;
  Footprint footprint;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_ROWSKERNEL_H
