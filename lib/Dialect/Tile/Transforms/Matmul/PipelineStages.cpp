//===- PipelineStages.cpp - Fill a block's stages ahead, for mma.sync -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "PipelineStages.h"

#include "../Lanes.h"
#include "../Pipelining.h"
#include "StageLoop.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

static LogicalResult pipeline(KernelOp kernel, const Schedule &schedule,
                              const MatmulConfig &config, StageLoop loop) {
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
  Value group = buildCopyGroup(b);
  ahead.push_back(group.getDefiningOp());
  Operation *wait = buildCopyWait(b, group, config.stages - 2);
  // One barrier says both that this step's slot is full, and that every warp is
  // done with the slot before, which is refilled next.
  Operation *barrier = gpu::BarrierOp::create(b);
  for (FillStageOp fill : loop.fills)
    fill.erase();
  b.setInsertionPointAfter(loop.depthLoop);
  gpu::BarrierOp::create(b);

  unsigned last = config.stages - 1;
  StagedOps order{{wait, last}, {barrier, last}};
  for (Operation *op : ahead)
    order.emplace_back(op, 0);
  for (Operation *op : behind)
    order.emplace_back(op, last);
  return pipelineLoop(
      loop.depthLoop, order,
      [](RewriterBase &rewriter, Operation *op, Value isInLoop) {
        return isa<FillStageOp>(op) ? runOnlyIf(rewriter, op, isInLoop) : op;
      });
}

LogicalResult tile::pipelineStages(KernelOp kernel, const Schedule &) {
  return forEachStageLoop(kernel, /*wgmma=*/false, pipeline);
}
