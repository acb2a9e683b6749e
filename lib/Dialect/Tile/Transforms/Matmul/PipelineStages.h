//===- PipelineStages.h - Fill a block's stages ahead, for mma.sync -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_PIPELINESTAGES_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_PIPELINESTAGES_H

#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {

/// The part of `--tile-pipeline` that takes the rings which a block shares.
LogicalResult pipelineStages(KernelOp kernel, const Schedule &schedule);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_PIPELINESTAGES_H
