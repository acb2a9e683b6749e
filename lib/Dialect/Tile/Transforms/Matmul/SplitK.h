//===- SplitK.h - Split a matmul's sum over several blocks ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SPLITK_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SPLITK_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {

/// Whether the kernel saves one matrix whose size the signature can express.
bool canSplitK(KernelOp kernel);

/// Moves `contraction` to a new kernel, which is returned, and which saves the
/// sums of each partition to the workspace. The old kernel adds them in a fixed
/// order and keeps the epilogue.
KernelOp splitK(KernelOp kernel, linalg::LinalgOp contraction,
                int64_t partitions);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SPLITK_H
