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
  /// Whether only the scores need the wait for the last kernel.
  bool readsEarly = false;
  /// Whether pages of the pools are brought into L2.
  bool prefetches = false;
};

void buildTopK(BlockBuilder &block, TopKOp op, Overlap overlap);

/// For a `tile.topk` in a kernel.
void buildRowTopK(BlockBuilder &block, TopKOp op, Overlap overlap,
                  const RowPlace &place);

/// The shared memory that such a selection needs, at most, if it keeps `most`.
int64_t countRowTopKBytes(int64_t warps, int64_t most);

void buildMarkUnion(BlockBuilder &block, MarkUnionOp op);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_BODIES_H
