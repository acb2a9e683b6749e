//===- StageLoop.cpp - The loop that a matmul back end rewrites -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StageLoop.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

FailureOr<StageLoop> StageLoop::get(StageMatmulOp matmul) {
  StageLoop loop;
  loop.matmul = matmul;
  loop.depthLoop = dyn_cast<scf::ForOp>(matmul->getParentOp());
  if (loop.depthLoop) {
    loop.tileLoop = dyn_cast<scf::ForOp>(loop.depthLoop->getParentOp());
    llvm::append_range(loop.fills, loop.depthLoop.getOps<FillStageOp>());
  }
  if (!loop.tileLoop || !isa<KernelOp>(loop.tileLoop->getParentOp()) ||
      loop.depthLoop.getNumResults() != 1 ||
      loop.depthLoop.getYieldedValues().front() != matmul.getResult() ||
      loop.fills.empty() || llvm::any_of(loop.fills, [&](FillStageOp fill) {
        return fill.getStep() != matmul.getStep();
      }))
    return matmul.emitOpError() << "expected to follow the fills of its step, "
                                   "in a loop that carries "
                                   "only its accumulator, in a loop over tiles";
  return loop;
}

LogicalResult tile::forEachStageLoop(
    Operation *root, bool wgmma,
    function_ref<LogicalResult(KernelOp, const Schedule &, const MatmulConfig &,
                               StageLoop)>
        transform) {
  return forEachKernel(
      root, [&](KernelOp kernel, const Schedule &schedule) -> LogicalResult {
        std::optional<MatmulConfig> config =
            MatmulConfig::get(kernel.getConfigAttr());
        SmallVector<StageMatmulOp> matmuls;
        kernel.walk([&](StageMatmulOp op) { matmuls.push_back(op); });
        if (!config || config->usesWgmma() != wgmma || matmuls.empty())
          return success();
        if (matmuls.size() > 1)
          return matmuls[1].emitOpError() << "is the second in its kernel";
        std::optional<StageLoop> loop = StageLoop::get(matmuls.front());
        return loop ? transform(kernel, schedule, *config, *loop) : failure();
      });
}
