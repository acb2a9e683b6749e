//===- Repack.h - Align the lines of a matmul's operands ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_REPACK_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_REPACK_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {

/// Pads the static loop `summed` of `contraction` with zeros, to `size`. New
/// kernels copy both inputs, which are loads with a symbolic shape, to the
/// workspace.
void padSummedAxis(KernelOp kernel, linalg::LinalgOp contraction,
                   unsigned summed, int64_t size);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_REPACK_H
