//===- StageGroups.cpp - What the back ends ask about a kernel's stages ---===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StageGroups.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

void StageGroup::setStep(Value step) {
  for (FillStageOp fill : fills)
    fill.getStepMutable().assign(step);
  for (StageMatmulOp matmul : matmuls) {
    matmul.getLhsStepMutable().assign(step);
    matmul.getRhsStepMutable().assign(step);
  }
}

int64_t tile::countRingBytes(KernelOp kernel) {
  int64_t bytes = 0;
  for (StageRingOp ring : kernel.getOps<StageRingOp>())
    bytes += ring.getType().getNumElements() * getElementBytes(ring.getType());
  return bytes;
}

static Value getViewedBuffer(Value buffer) {
  while (auto view = buffer.getDefiningOp<ViewLikeOpInterface>())
    buffer = view.getViewSource();
  return buffer;
}

/// Whether `buffer` comes from outside `kernel`, which leaves it as it is.
static bool isInput(Value buffer, KernelOp kernel) {
  if (kernel.getBodyRegion().isAncestor(buffer.getParentRegion()))
    return false;
  auto findWrite = [&](MemoryEffectOpInterface op) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    op.getEffects<MemoryEffects::Write>(effects);
    for (const MemoryEffects::EffectInstance &effect : effects)
      if (isa<MemoryEffects::Write>(effect.getEffect()) && effect.getValue() &&
          getViewedBuffer(effect.getValue()) == getViewedBuffer(buffer))
        return WalkResult::interrupt();
    return WalkResult::advance();
  };
  return !kernel.walk(findWrite).wasInterrupted();
}

llvm::Expected<SmallVector<StageGroup>> tile::findStageGroups(KernelOp kernel) {
  SmallVector<Operation *> ops;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa<FillStageOp, StageMatmulOp>(op))
      ops.push_back(op);
  });

  SmallVector<StageGroup> groups;
  auto findFill = [&](Operation *user, Value ring) -> FillStageOp {
    if (!groups.empty() && groups.back().getBlock() == user->getBlock())
      for (FillStageOp fill : groups.back().fills)
        if (fill.getRing() == ring)
          return fill;
    return {};
  };
  for (Operation *op : ops) {
    if (auto matmul = dyn_cast<StageMatmulOp>(op)) {
      FillStageOp left = findFill(op, matmul.getLhs());
      FillStageOp right = findFill(op, matmul.getRhs());
      if (!left || !right || left.getStep() != matmul.getLhsStep() ||
          right.getStep() != matmul.getRhsStep())
        return llvm::createStringError(
            "a matmul reads a slot that was not filled just before it");
      groups.back().matmuls.push_back(matmul);
      continue;
    }

    auto fill = cast<FillStageOp>(op);
    if (fill.getAsync() || fill.getPart() || op->getParentOfType<OnEventOp>())
      return llvm::createStringError("a fill is already placed by hand");
    if (!isInput(fill.getBuffer(), kernel))
      return llvm::createStringError(
          "a fill reads a buffer that the kernel makes or writes");
    if (groups.empty() || !groups.back().matmuls.empty())
      groups.emplace_back();
    else if (groups.back().getBlock() != op->getBlock() ||
             findFill(op, fill.getRing()))
      return llvm::createStringError("a slot is not read just after its fill");
    groups.back().fills.push_back(fill);
  }
  if (!groups.empty() && groups.back().matmuls.empty())
    return llvm::createStringError("a slot is not read just after its fill");
  return groups;
}

LogicalResult tile::collectArithmetic(Value value, Region &scope,
                                      DenseSet<Operation *> &slice) {
  SmallVector<Value> worklist{value};
  while (!worklist.empty()) {
    Value next = worklist.pop_back_val();
    if (!scope.isAncestor(next.getParentRegion()))
      continue;
    Operation *op = next.getDefiningOp();
    if (!op) {
      if (!scf::getForInductionVarOwner(next) &&
          !isa<KernelOp>(next.getParentBlock()->getParentOp()))
        return failure();
      continue;
    }
    if (op->getNumRegions() != 0 || !isMemoryEffectFree(op) ||
        isa<ShapedType>(next.getType()))
      return failure();
    if (slice.insert(op).second)
      llvm::append_range(worklist, op->getOperands());
  }
  return success();
}

WarpConstants::WarpConstants(KernelOp kernel, int64_t warps, int64_t warp) {
  kernel.walk([&](Operation *op) {
    if (op->getNumResults() == 0 || !op->getResult(0).getType().isIntOrIndex())
      return;
    Value result = op->getResult(0);
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value x) { return getAttribute(x); });
    SmallVector<OpFoldResult> folded;
    if (isa<arith::RemUIOp, arith::RemSIOp>(op) &&
        op->getOperand(0) == kernel.getWorker()) {
      int64_t divisor = lookup(op->getOperand(1)).value_or(0);
      if (divisor > 0 && warps % divisor == 0)
        known[result] = IntegerAttr::get(result.getType(), warp % divisor);
    } else if (isa<gpu::ShuffleOp>(op)) {
      known[result] = operands.front();
    } else if (isa<arith::ArithDialect>(op->getDialect()) &&
               !llvm::is_contained(operands, Attribute()) &&
               succeeded(op->fold(operands, folded)) && !folded.empty()) {
      auto same = dyn_cast<Value>(folded.front());
      Attribute constant =
          same ? getAttribute(same) : cast<Attribute>(folded.front());
      known[result] = constant;
    }
  });
}

Attribute WarpConstants::getAttribute(Value value) const {
  Attribute constant;
  return matchPattern(value, m_Constant(&constant)) ? constant
                                                    : known.lookup(value);
}

std::optional<int64_t> WarpConstants::lookup(Value value) const {
  if (auto integer = dyn_cast_if_present<IntegerAttr>(getAttribute(value)))
    return integer.getValue().trySExtValue();
  return std::nullopt;
}
