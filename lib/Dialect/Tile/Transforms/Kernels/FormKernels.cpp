//===- FormKernels.cpp - Decide which work shares a kernel ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dense/DenseFunction.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Support/Foreign.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEFORMKERNELSPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex::tile;

/// Whether the dense work is in kernels already.
static bool hasDenseKernels(func::FuncOp function) {
  return llvm::any_of(function.getOps<KernelOp>(), [](KernelOp kernel) {
    return !kernel.getOps<SaveOp>().empty();
  });
}

namespace {
struct TileFormKernelsPass
    : mlir::vortex::tile::impl::TileFormKernelsPassBase<TileFormKernelsPass> {
  void runOnOperation() override {
    if (Operation *user = mlir::vortex::findForeignTensorUser(getOperation());
        user && !getOperation().getOps<linalg::LinalgOp>().empty())
      emitRemark(user->getLoc())
          << "the function's linalg ops stay as they are, since '"
          << user->getName() << "' takes or gives one of its tensors";
    if (hasDenseWork(getOperation()) && !hasDenseKernels(getOperation()) &&
        failed(formDenseKernels(getOperation())))
      return signalPassFailure();

    SmallVector<RowsOp> loops;
    getOperation().walk([&](RowsOp rows) {
      if (!isa<KernelOp>(rows->getParentOp()))
        loops.push_back(rows);
    });
    for (RowsOp rows : loops) {
      if (rows->getParentOp() != getOperation()) {
        rows.emitOpError() << "must stand directly in a function, but is in '"
                           << rows->getParentOp()->getName() << "'";
        return signalPassFailure();
      }
      OpBuilder b(rows);
      auto kernel = KernelOp::create(b, rows.getLoc(), rows.getScheduleAttr());
      rows.removeScheduleAttr();
      rows->moveBefore(kernel.getBody(), kernel.getBody()->end());
    }
  }
};
} // namespace
