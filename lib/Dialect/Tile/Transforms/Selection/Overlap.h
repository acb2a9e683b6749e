//===- Overlap.h - What a selection may do early --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_OVERLAP_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_OVERLAP_H

#include "vortex/Dialect/Tile/IR/SelectionOps.h"

namespace mlir::vortex::tile {

/// Whether `op` is or holds a launch.
bool launches(Operation *op);

/// The last op that launches before the one that is or holds `op`, or null.
Operation *findPreviousLaunch(Operation *op);

/// Whether `op` has no budgets, or an argument that nothing writes.
bool hasFixedBudgets(TopKOp op);

/// Whether only the scores need the wait for the last kernel.
bool canReadEarly(TopKOp op);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_OVERLAP_H
