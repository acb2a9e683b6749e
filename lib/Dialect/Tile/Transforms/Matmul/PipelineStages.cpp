//===- PipelineStages.cpp - Fill a block's stages ahead, for mma.sync -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Lanes.h"
#include "StageLoop.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/Transforms/Transforms.h"
#include "mlir/IR/IRMapping.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEPIPELINESTAGESPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

static LogicalResult pipelineStages(KernelOp kernel, const Schedule &schedule,
                                    const MatmulConfig &config,
                                    StageLoop loop) {
  ImplicitLocOpBuilder b(loop.matmul.getLoc(), loop.tileLoop);
  buildLaunchWait(b, *schedule.target);

  // The fills get a copy of their index arithmetic, which runs ahead with them.
  Block *body = loop.depthLoop.getBody();
  SmallVector<Operation *> ahead, behind;
  b.setInsertionPointToStart(body);
  IRMapping mapping;
  for (Operation &op : llvm::make_early_inc_range(body->without_terminator())) {
    if (isa<FillStageOp>(op) || (isPure(&op) && &op != loop.matmul))
      ahead.push_back(b.clone(op, mapping));
    if (!isa<FillStageOp>(op))
      behind.push_back(&op);
  }
  auto group = nvgpu::DeviceAsyncCreateGroupOp::create(
      b, b.getType<nvgpu::DeviceAsyncTokenType>(), ValueRange());
  // Without operands or attributes, the op's text does not parse back.
  group->setDiscardableAttr("ring", b.getUnitAttr());
  ahead.push_back(group);
  auto newer = static_cast<int32_t>(config.stages - 2);
  Operation *wait =
      nvgpu::DeviceAsyncWaitOp::create(b, group, b.getI32IntegerAttr(newer));
  // One barrier says both that this step's slot is full, and that every warp is
  // done with the slot before, which is refilled next.
  Operation *barrier = gpu::BarrierOp::create(b);
  for (FillStageOp fill : loop.fills)
    fill.erase();
  b.setInsertionPointAfter(loop.depthLoop);
  gpu::BarrierOp::create(b);

  scf::PipeliningOption options;
  options.supportDynamicLoops = true;
  options.peelEpilogue = false;
  options.getScheduleFn = [&](scf::ForOp, auto &order) {
    unsigned last = config.stages - 1;
    order = {{wait, last}, {barrier, last}};
    for (Operation *op : ahead)
      order.emplace_back(op, 0);
    for (Operation *op : behind)
      order.emplace_back(op, last);
  };
  options.predicateFn = [](RewriterBase &rewriter, Operation *op,
                           Value isInLoop) {
    return isa<FillStageOp>(op) ? runOnlyIf(rewriter, op, isInLoop) : op;
  };
  IRRewriter rewriter(loop.depthLoop);
  if (failed(scf::pipelineForLoop(rewriter, loop.depthLoop, options)))
    return emitError(b.getLoc()) << "cannot pipeline this loop";
  return success();
}

namespace {
struct TilePipelineStagesPass
    : tile::impl::TilePipelineStagesPassBase<TilePipelineStagesPass> {
  void runOnOperation() override {
    if (failed(
            forEachStageLoop(getOperation(), /*wgmma=*/false, pipelineStages)))
      signalPassFailure();
  }
};
} // namespace
