//===- Scratch.h - Workspace for a matmul's own temporaries ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SCRATCH_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SCRATCH_H

#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {

/// The shape of a buffer of `kernel` in its function's size symbols, or null if
/// the signature does not tell.
AffineMap getSymbolicShape(KernelOp kernel, TypedValue<MemRefType> buffer);

/// Adds a scratch buffer to the planned function that holds `kernel`.
Value addScratch(KernelOp kernel, MemRefType type, AffineMap shape);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SCRATCH_H
