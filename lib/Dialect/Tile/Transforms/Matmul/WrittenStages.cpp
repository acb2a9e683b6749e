//===- WrittenStages.cpp - Kernels that arrive with their stages ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "WrittenStages.h"

#include "StageGroups.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Finds the values on which the threads of a block may disagree.
static DenseSet<Value> findDivergent(KernelOp kernel, int64_t warps) {
  SmallVector<Value> worklist{kernel.getWorker()};
  kernel.walk([&](Operation *op) {
    if (isa_and_present<gpu::GPUDialect, NVVM::NVVMDialect>(op->getDialect()))
      llvm::append_range(worklist, op->getResults());
  });
  auto addAll = [&](Operation *op) {
    llvm::append_range(worklist, op->getResults());
    for (Region &region : op->getRegions())
      llvm::append_range(worklist, region.getArguments());
  };

  DenseSet<Value> divergent;
  while (!worklist.empty()) {
    Value value = worklist.pop_back_val();
    if (!divergent.insert(value).second)
      continue;
    for (OpOperand &use : value.getUses()) {
      Operation *user = use.getOwner();
      if (isa<arith::DivUIOp, arith::DivSIOp>(user) &&
          value == kernel.getWorker() &&
          getConstantIntValue(user->getOperand(1)).value_or(-1) % warps == 0)
        continue;
      bool isYield = user->hasTrait<OpTrait::IsTerminator>();
      Operation *owner = isYield ? user->getParentOp() : user;
      auto loop = dyn_cast<scf::ForOp>(owner);
      OpOperand *start = loop && isYield
                             ? &loop.getInitsMutable()[use.getOperandNumber()]
                             : &use;
      if (loop && loop.getTiedLoopResult(start))
        worklist.append({loop.getTiedLoopRegionIterArg(start),
                         loop.getTiedLoopResult(start)});
      else
        addAll(owner);
    }
  }
  return divergent;
}

/// A fill holds barriers, at which a block that is not whole would hang.
static LogicalResult verifyUniform(FillStageOp fill,
                                   const DenseSet<Value> &divergent) {
  auto isDivergent = [&](Value value) { return divergent.contains(value); };
  if (llvm::any_of(fill->getOperands(), isDivergent))
    return fill.emitOpError()
           << "expected operands on which all warps of a block agree, such as "
              "those that follow from the worker divided by the warps";
  for (Operation *parent = fill->getParentOp(); !isa<KernelOp>(parent);
       parent = parent->getParentOp()) {
    if (isa<StageMatmulOp>(parent))
      continue;
    ValueRange control = parent->getOperands();
    if (auto loop = dyn_cast<scf::ForOp>(parent))
      control = control.take_front(loop.getNumControlOperands());
    if (!isa<scf::ForOp, scf::ForallOp, scf::IfOp, OnEventOp>(parent) ||
        llvm::any_of(control, isDivergent))
      return (fill.emitOpError()
              << "expected all warps of a block to reach it together")
                 .attachNote(parent->getLoc())
             << "they may part here";
  }
  return success();
}

static LogicalResult verifyCorner(StageMatmulOp matmul,
                                  const WarpConstants &constants,
                                  int64_t warp) {
  StageRing lhs(matmul.getLhs().getType()), rhs(matmul.getRhs().getType());
  ArrayRef<int64_t> shape = matmul.getType().getShape().take_back(2);
  int64_t width = matmul.getTransposeB() ? rhs.getLines() : rhs.getColumns();
  for (auto [name, value, last] :
       {std::tuple("row", matmul.getRow(), lhs.getLines() - shape[0]),
        std::tuple("column", matmul.getColumn(), width - shape[1])})
    if (int64_t start = constants.lookup(value).value_or(0);
        start < 0 || start > last || start % 16 != 0)
      return matmul.emitOpError()
             << "expected a " << name << " that is a multiple of 16 from 0 to "
             << last << ", but warp " << warp << " has " << start;
  return success();
}

static LogicalResult verifyRing(Operation *user, Value value) {
  auto ring = value.getDefiningOp<StageRingOp>();
  if (!ring)
    return user->emitOpError() << "expected a ring from 'tile.stage_ring'";
  if (!llvm::all_of(ring->getUsers(),
                    llvm::IsaPred<FillStageOp, StageMatmulOp>))
    return ring.emitOpError() << "expected only fills and matmuls as its users";
  if (llvm::none_of(ring->getUsers(), llvm::IsaPred<FillStageOp>))
    return ring.emitOpError() << "is read, but never filled";
  if (int64_t lines = StageRing(ring.getType()).getLines();
      !llvm::isPowerOf2_64(lines))
    return ring.emitOpError()
           << "expected a power of two of lines, but got " << lines;
  return success();
}

static LogicalResult verifyStages(KernelOp kernel, int64_t warps) {
  DenseSet<Value> divergent = findDivergent(kernel, warps);
  SmallVector<WarpConstants> constants;
  for (int64_t warp : llvm::seq(warps))
    constants.emplace_back(kernel, warps, warp);

  WalkResult walk = kernel.walk([&](Operation *op) -> WalkResult {
    auto fill = dyn_cast<FillStageOp>(op);
    auto matmul = dyn_cast<StageMatmulOp>(op);
    if (isa<AwaitMatmulOp, SaveAsyncOp>(op) || (fill && fill.getAsync()) ||
        (matmul && matmul.getWarpgroup()))
      return op->emitOpError()
             << "is asynchronous, which only a back end may make it";
    if (fill && !isStageable(fill.getBuffer().getType()))
      return fill.emitOpError() << "expected lines of a static length, but got "
                                << fill.getBuffer().getType();
    if (fill)
      return success(succeeded(verifyRing(op, fill.getRing())) &&
                     succeeded(verifyUniform(fill, divergent)));
    if (!matmul)
      return success();
    for (auto [warp, own] : llvm::enumerate(constants))
      if (failed(verifyCorner(matmul, own, static_cast<int64_t>(warp))))
        return failure();
    return success(succeeded(verifyRing(op, matmul.getLhs())) &&
                   succeeded(verifyRing(op, matmul.getRhs())));
  });
  return failure(walk.wasInterrupted());
}

LogicalResult tile::scheduleWrittenStages(KernelOp kernel,
                                          const Target &target) {
  if (!target.isGpu())
    return kernel.emitOpError()
           << "has stages in shared memory, which the CPU lacks";
  if (kernel.getConfig())
    return kernel.emitOpError()
           << "expected no config, since its stages are already written";
  ScheduleAttr given = kernel.getScheduleAttr();
  int64_t warps = given ? given.getWarps().value_or(0) : 0;
  if (!llvm::isPowerOf2_64(warps) || warps > target.maxWarpsPerBlock)
    return kernel.emitOpError()
           << "has stages, so expected a schedule whose warps are a power of "
              "two up to "
           << target.maxWarpsPerBlock << ", but got " << warps;
  if (!given.getTile().empty() && given.getTile() != ArrayRef<int64_t>(1))
    return kernel.emitOpError()
           << "expected a schedule without a tile, since its loops are "
              "already written";

  if (int64_t bytes = countRingBytes(kernel);
      bytes > target.maxSharedBytesPerBlock)
    return kernel.emitOpError()
           << "needs " << bytes << " bytes of shared memory, but "
           << target.name << " allows " << target.maxSharedBytesPerBlock;

  kernel.setTarget(target.name);
  kernel.setScheduleAttr(ScheduleAttr::get(
      kernel.getContext(), /*tile=*/{1},
      given.getLanes().value_or(target.lanes), /*mma=*/false,
      given.getStages().value_or(0), warps, given.getBlocks().value_or(1)));
  return verifyStages(kernel, warps);
}
