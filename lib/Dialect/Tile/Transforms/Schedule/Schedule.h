//===- Schedule.h - Choose what a schedule leaves open --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SCHEDULE_SCHEDULE_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SCHEDULE_SCHEDULE_H

#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "vortex/Target/Target.h"

namespace mlir::vortex::tile {

/// Gives a kernel over pages a new schedule, after its body has changed. Makes
/// no remarks, which the first schedule has made.
LogicalResult reschedule(KernelOp kernel, const Target &target);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SCHEDULE_SCHEDULE_H
