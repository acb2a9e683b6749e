//===- Lanes.h - Exchanges between the lanes of a worker ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_LANES_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_LANES_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "vortex/Target/Target.h"

namespace mlir::vortex::tile {

/// Builds the lane's number, which is zero where a worker has one lane.
Value buildLaneId(ImplicitLocOpBuilder &b, const Target &target);

/// Builds the warp's number in a block of `warps`, in a way that shows ptxas
/// that all lanes agree on it.
Value buildWarpId(ImplicitLocOpBuilder &b, Value worker, int64_t warps);

/// Builds a shuffle of a scalar of any type, over the whole warp. `lane` is an
/// index, and is what `mode` takes.
Value buildShuffle(ImplicitLocOpBuilder &b, Value value, Value lane,
                   gpu::ShuffleMode mode);

/// Builds an `i32` with a bit for each lane of a warp in which `condition`
/// holds.
Value buildBallot(ImplicitLocOpBuilder &b, Value condition);

/// Builds the number of lanes in which `condition` holds, as an index.
Value buildVoteCount(ImplicitLocOpBuilder &b, const Target &target,
                     Value condition);

/// Builds whether `condition` holds in every lane.
Value buildVoteAll(ImplicitLocOpBuilder &b, const Target &target,
                   Value condition);

/// Builds what `build` gives if `condition` holds, and else `otherwise`.
SmallVector<Value> buildIfOrElse(ImplicitLocOpBuilder &b, Value condition,
                                 ValueRange otherwise,
                                 function_ref<SmallVector<Value>()> build);
Value buildIfOrElse(ImplicitLocOpBuilder &b, Value condition, Value otherwise,
                    function_ref<Value()> build);

/// Waits for the kernel before this one, and lets the next one start.
void buildLaunchWait(ImplicitLocOpBuilder &b, const Target &target);

/// Does the second alone. The next kernel starts once every block has allowed
/// it, so one block at least must wait first.
void buildLaunchTrigger(ImplicitLocOpBuilder &b, const Target &target);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_LANES_H
