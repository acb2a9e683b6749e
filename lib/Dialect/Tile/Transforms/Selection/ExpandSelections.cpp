//===- ExpandSelections.cpp - Give each selection its kernels -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bodies.h"
#include "Overlap.h"
#include "Prefetch.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "vortex/Dialect/Tile/Transforms/Selection/Passes.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEEXPANDSELECTIONSPASS
#include "vortex/Dialect/Tile/Transforms/Selection/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// A large block is quick on a long row, and a small one wastes less on a short
/// row. Small blocks are used only if there are rows enough to fill the device,
/// since a dependent launch packs them onto the first processors to come free.
static constexpr int64_t kLargeWarps = 16, kSmallWarps = 4;
static constexpr int64_t kSmallRowsPerProcessor = 4;
static constexpr int64_t kWarpsPerProcessor = 32;
/// With so few, a large block starts beside the kernel that is still scoring.
static constexpr int32_t kRegisters = 48;
/// Each block reads the length of every row, so the CPU has few.
static constexpr int64_t kCpuBlocks = 4;

static int64_t getBlocks(const Target &target, int64_t warps) {
  return target.isGpu() ? kWarpsPerProcessor / warps : kCpuBlocks;
}

static LogicalResult verifyPlanned(Operation *op) {
  for (Value operand : op->getOperands())
    if (isa<PageTableType>(operand.getType()) &&
        failed(getTableOp(operand, op)))
      return failure();
  return success();
}

static LogicalResult verifySchedule(TopKOp op, ScheduleAttr given,
                                    const Target &target) {
  if (!given.getTile().empty() || given.getLanes() || given.getMma() ||
      given.getStages())
    return emitError(op.getLoc())
           << "expected the schedule of a selection to give only warps and "
              "blocks, but got "
           << given;
  int64_t warps = given.getWarps().value_or(1);
  if (target.isGpu() &&
      (!llvm::isPowerOf2_64(warps) || warps > target.maxWarpsPerBlock))
    return emitError(op.getLoc())
           << "expected the warps of a selection to be a power of two up to "
           << target.maxWarpsPerBlock << ", but got " << warps;
  return success();
}

static LogicalResult expand(TopKOp op, const Target &target) {
  ScheduleAttr given = op.getScheduleAttr();
  if (!given)
    given = ScheduleAttr::get(op.getContext(), {}, {}, {}, {}, {}, {});
  if (failed(verifySchedule(op, given, target)))
    return failure();

  auto table = op.getTable().getDefiningOp<TableOpInterface>();
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Overlap overlap;
  if (target.hasDependentLaunch())
    overlap = {canReadEarly(op), Prefetcher::isWorthwhile(op)};
  if (auto kernel = dyn_cast<KernelOp>(op->getParentOp())) {
    FailureOr<Schedule> schedule = Schedule::get(kernel);
    if (failed(schedule))
      return failure();
    if (!llvm::isPowerOf2_64(schedule->warps))
      return op.emitOpError() << "expected a kernel whose warps are a power of "
                                 "two, but got "
                              << schedule->warps;
    BlockBuilder block(b, *schedule->target, kernel, table, schedule->warps);
    buildRowTopK(block, op, overlap,
                 RowPlace::build(b, kernel, schedule->warps));
    return success();
  }

  // Processors without a row help to prefetch.
  Value processors;
  auto buildKernel = [&](int64_t warps) {
    BlockBuilder block(b, target, table, warps,
                       given.getBlocks().value_or(getBlocks(target, warps)),
                       overlap.prefetches ? processors : Value());
    buildTopK(block, op, overlap);
    block.limitRegisters(kRegisters);
  };
  if (!target.isGpu()) {
    buildKernel(1);
    return success();
  }

  auto function = cast<func::FuncOp>(op->getParentOp());
  unsigned last = function.getNumArguments() - 1;
  if (function.getNumArguments() == 0 ||
      !function.getArgAttr(last, kProcessorsAttrName) ||
      !function.getArgument(last).getType().isIndex())
    return op.emitOpError()
           << "expected a last argument marked '" << kProcessorsAttrName
           << "'; run --tile-plan-memory";
  processors = function.getArgument(last);
  if (given.getWarps()) {
    buildKernel(*given.getWarps());
    return success();
  }
  IndexBuilder ib(b);
  Value enough = ib.mul(processors, kSmallRowsPerProcessor);
  auto choice = scf::IfOp::create(b, ib.lt(table.buildNumRows(b), enough),
                                  /*withElseRegion=*/true);
  b.setInsertionPointToStart(choice.thenBlock());
  buildKernel(kLargeWarps);
  b.setInsertionPointToStart(choice.elseBlock());
  buildKernel(kSmallWarps);
  return success();
}

static void expand(MarkUnionOp op, const Target &target) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  int64_t warps = target.isGpu() ? kSmallWarps : 1;
  BlockBuilder block(b, target, op.getTable().getDefiningOp<TableOpInterface>(),
                     warps, getBlocks(target, warps));
  buildMarkUnion(block, op);
}

namespace {
struct TileExpandSelectionsPass
    : tile::impl::TileExpandSelectionsPassBase<TileExpandSelectionsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    const Target *target =
        lookupTarget(targetName, [&] { return emitError(function.getLoc()); });
    if (!target)
      return signalPassFailure();
    SmallVector<Operation *> selections;
    function.walk([&](Operation *op) {
      if (isa<MarkUnionOp, TopKOp>(op))
        selections.push_back(op);
    });
    // Backwards, so that each still sees which op launches before it.
    for (Operation *op : llvm::reverse(selections)) {
      if (failed(verifyPlanned(op)))
        return signalPassFailure();
      if (auto mark = dyn_cast<MarkUnionOp>(op))
        expand(mark, *target);
      else if (failed(expand(cast<TopKOp>(op), *target)))
        return signalPassFailure();
      op->erase();
    }
  }
};
} // namespace
