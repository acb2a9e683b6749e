//===- RowsKernel.cpp - A scheduled kernel that is one loop over rows -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "RowsKernel.h"

#include "Schedule/FoldShares.h"
#include "Tiles/ClusterMerge.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Allows for the table's sizes, a barrier, and the alignment of the rest.
static constexpr int64_t kSpareBytes = 1280;

std::optional<RowsKernel> RowsKernel::get(Operation *op) {
  auto kernel = dyn_cast_if_present<KernelOp>(op);
  if (!kernel || kernel.getNumOperands() != 0 ||
      !llvm::hasSingleElement(kernel.getOps<RowsOp>()) ||
      !llvm::all_of(kernel.getOps(), [](Operation &inner) {
        return isa<RowsOp>(inner) || isPure(&inner);
      }))
    return std::nullopt;
  FailureOr<Schedule> schedule = Schedule::get(kernel);
  FailureOr<KernelAxes> axes = KernelAxes::get(kernel);
  if (failed(schedule) || failed(axes))
    return std::nullopt;
  FailureOr<SmallVector<int64_t>> tile =
      axes->expandTile(schedule->tile, kernel.getLoc());
  if (failed(tile))
    return std::nullopt;
  return RowsKernel{kernel,    *kernel.getOps<RowsOp>().begin(),
                    *schedule, *axes,
                    *tile,     Footprint::get(*axes, *tile, *schedule)};
}

int64_t RowsKernel::countTeams(int64_t warps) const {
  return warps / getTeamSize(axes, tile, warps);
}

int64_t RowsKernel::countSharedBytes(int64_t warps) const {
  int64_t bytes = getRingBytes(schedule.stages) * warps + kSpareBytes;
  if (!axes.fold.op)
    return bytes;
  return bytes + ClusterMerger::countBytes(axes.fold.op, *schedule.target,
                                           countTeams(warps));
}

bool RowsKernel::foldsIntoArguments() const {
  return llvm::all_of(FoldOp(axes.fold.op).getOutputs(),
                      llvm::IsaPred<BlockArgument>);
}
