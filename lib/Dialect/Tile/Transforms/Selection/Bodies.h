//===- Bodies.h - The bodies of the kernels that select -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_BODIES_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_BODIES_H

#include "BlockBuilder.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"

namespace mlir::vortex::tile {

/// How a `tile.topk` overlaps with its neighbours.
struct Overlap {
  /// Whether all but the scores are read before the wait for the last kernel.
  bool readsEarly = false;
  /// A word, or null: how many in 2^32 of the kept pages are prefetched.
  Value prefetched;
};

void buildTopK(BlockBuilder &block, TopKOp op, Overlap overlap);

void buildMarkUnion(BlockBuilder &block, MarkUnionOp op);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_BODIES_H
