//===- Scorers.h - What a joined step takes over from scoring -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_SCORERS_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_SCORERS_H

#include "RowsKernel.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"

namespace mlir::vortex::tile {

/// The kernels just before a selection whose work its blocks can do, each for
/// its own row.
struct Scorers {
  /// `reader` is the kernel that `topk` joins. If the streaming kernel has a
  /// fold of what it stores, this moves the fold to a brief kernel.
  static Scorers collect(TopKOp topk, const RowsKernel &reader);

  /// The blocks take the tails of its rows.
  std::optional<RowsKernel> streaming;
  /// These follow it in order. They read a few numbers for each page, which
  /// takes less time than a launch, so the blocks take them whole.
  SmallVector<RowsKernel, 0> brief;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_SCORERS_H
