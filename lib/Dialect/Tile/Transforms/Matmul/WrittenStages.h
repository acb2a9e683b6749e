//===- WrittenStages.h - Kernels that arrive with their stages ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_WRITTENSTAGES_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_WRITTENSTAGES_H

#include "vortex/Dialect/Tile/IR/StageOps.h"
#include "vortex/Target/Target.h"

namespace mlir::vortex::tile {

/// The part of `--tile-schedule` for a kernel that was written with stage ops.
/// Little is left to choose, but the back ends rely on rules that no single op
/// can verify.
LogicalResult scheduleWrittenStages(KernelOp kernel, const Target &target);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_WRITTENSTAGES_H
