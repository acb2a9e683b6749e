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

/// Whether the kernel saves matrices whose size the signature can express.
bool canSplitK(KernelOp kernel);

/// Moves `contraction` to a new kernel, which is returned, and which saves the
/// sums of each partition to the workspace. The old kernel adds them in a fixed
/// order and keeps the epilogue. A number of partitions that the kernel takes
/// at run time comes before `partitions`. The workspace has room for `mostRows`
/// rows, or for the profiled ones if that is dynamic.
KernelOp splitK(KernelOp kernel, linalg::LinalgOp contraction,
                int64_t partitions, int64_t mostRows);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_SPLITK_H
