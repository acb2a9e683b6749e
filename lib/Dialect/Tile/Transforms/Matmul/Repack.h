//===- Repack.h - Copy operands into a form that can be staged ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_REPACK_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_REPACK_H

#include "MatmulConfig.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex::tile {

/// Whether some config would have `contraction` repack an input whose size the
/// signature cannot express. Its inputs are loads.
bool mayFailToRepack(KernelOp kernel, linalg::LinalgOp contraction,
                     const MatmulProblem &problem);

/// Adds a kernel for each input of `contraction` that `config` cannot stage as
/// it is, which copies it to the workspace: widened, transposed, or with zeros
/// after each line. Returns the contraction, which may be a new op.
linalg::LinalgOp repackOperands(KernelOp kernel, linalg::LinalgOp contraction,
                                const MatmulProblem &problem,
                                const MatmulConfig &config);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_REPACK_H
