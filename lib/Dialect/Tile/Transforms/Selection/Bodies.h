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

/// With `readsEarly`, all but the scores are read before the wait for the
/// previous kernel.
void buildTopK(BlockBuilder &block, TopKOp op, bool readsEarly);

void buildMarkUnion(BlockBuilder &block, MarkUnionOp op);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_BODIES_H
