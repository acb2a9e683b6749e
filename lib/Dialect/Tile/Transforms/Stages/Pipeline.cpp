//===- Pipeline.cpp - Fetch data before it is used ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Matmul/PipelineStages.h"
#include "Pipelining.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"
#include "vortex/Dialect/Tile/Utils/Layout.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEPIPELINEPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

namespace {
/// Splits the reads of one loop from their uses, assigns every op to a stage,
/// and lets upstream's pipeliner shift the stages against each other.
class LoopPipeliner {
public:
  LoopPipeliner(KernelOp kernel, const Schedule &schedule, scf::ForOp loop)
      : b(loop.getLoc(), loop), kernel(kernel), schedule(schedule), loop(loop) {
    b.setInsertionPointToStart(loop.getBody());
  }

  /// `smallReads` have no ring, and wait in registers.
  LogicalResult run(ArrayRef<ReadOp> reads, ArrayRef<ReadOp> smallReads);

private:
  /// The parts of a step, in the order in which the pipelined loop runs them.
  /// The ids come first, so that they arrive while the warp waits for its slot.
  enum Part { LoadIds, Receive, Fetch, Compute, NumParts };

  /// A loop that carries a large state has no registers for a whole slot. It
  /// reads each operand when it needs it, and runs `Fetch` after `Compute`.
  bool refillsLate() {
    return llvm::any_of(loop.getResultTypes(), [](Type type) {
      auto vector = dyn_cast<VectorType>(type);
      return vector && vector.getNumElements() >= kLargeState;
    });
  }
  static constexpr int64_t kLargeState = 256;

  /// Puts the ops that `build` makes in `part`.
  void addTo(Part part, function_ref<void()> build);
  Value recompute(Value value, Part part);
  Value buildSlot();
  RingOp buildRing(ReadOp read);
  void buildCopies(ArrayRef<ReadOp> reads);
  void buildPrefetches(ArrayRef<ReadOp> reads);

  ImplicitLocOpBuilder b;
  KernelOp kernel;
  const Schedule &schedule;
  scf::ForOp loop;
  DenseMap<Operation *, Part> parts;
  std::array<IRMapping, NumParts> recomputed;
};
} // namespace

void LoopPipeliner::addTo(Part part, function_ref<void()> build) {
  build();
  for (Operation &op :
       llvm::make_range(loop.getBody()->begin(), b.getInsertionPoint()))
    parts.try_emplace(&op, part);
}

/// Clones the address arithmetic behind `value` into `part`, which is cheaper
/// than carrying it from stage to stage. Only page ids are carried.
Value LoopPipeliner::recompute(Value value, Part part) {
  Operation *op = value ? value.getDefiningOp() : nullptr;
  if (!op || op->getParentOp() != loop)
    return value;
  if (isa<PageIdsOp>(op) && schedule.target->isGpu())
    part = LoadIds;
  IRMapping &mapping = recomputed[part];
  if (!mapping.contains(value)) {
    for (Value operand : op->getOperands())
      mapping.map(operand, recompute(operand, part));
    parts[b.clone(*op, mapping)] = part;
  }
  return mapping.lookup(value);
}

Value LoopPipeliner::buildSlot() {
  IndexBuilder ib(b);
  Value distance = ib.sub(loop.getInductionVar(), loop.getLowerBound());
  return ib.rem(ib.div(distance, loop.getStep()), schedule.stages);
}

/// Whether a contraction takes `value`, and keeps the axis along its lines.
static bool isSummedOverLines(Value value) {
  return llvm::any_of(value.getUses(), [](OpOperand &use) {
    if (auto widening = dyn_cast<arith::ExtFOp>(use.getOwner()))
      return isSummedOverLines(widening);
    auto contraction = dyn_cast<vector::ContractionOp>(use.getOwner());
    if (!contraction)
      return false;
    SmallVector<AffineMap> maps = contraction.getIndexingMapsArray();
    return llvm::is_contained(maps[2].getResults(),
                              maps[use.getOperandNumber()].getResults().back());
  });
}

RingOp LoopPipeliner::buildRing(ReadOp read) {
  VectorType type = read.getType();
  SmallVector<int64_t> shape{schedule.stages};
  llvm::append_range(shape, type.getShape());
  auto space =
      gpu::AddressSpaceAttr::get(b.getContext(), gpu::AddressSpace::Workgroup);
  auto ringType = MemRefType::get(shape, type.getElementType(),
                                  MemRefLayoutAttrInterface(), space);

  // An MMA's operands have four lanes on a line, each reading 16 bytes, or else
  // each of those lanes on another line.
  int64_t pieceBytes = 16 * (schedule.mma ? 4 : schedule.lanes);
  if (isSummedOverLines(read))
    pieceBytes = 16;
  int64_t lineBytes = shape.back() * getElementBytes(type);
  IntegerAttr swizzle;
  if (pieceBytes < 128 && lineBytes % 128 == 0 && type.getRank() > 1)
    swizzle = b.getI64IntegerAttr(pieceBytes);

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(kernel.getBody());
  return RingOp::create(b, ringType, swizzle);
}

void LoopPipeliner::buildCopies(ArrayRef<ReadOp> reads) {
  auto rings =
      llvm::map_to_vector(reads, [&](ReadOp read) { return buildRing(read); });
  Value group;
  addTo(Fetch, [&] {
    Value slot = buildSlot();
    for (auto [read, ring] : llvm::zip_equal(llvm::to_vector(reads), rings)) {
      Value tiles = recompute(read.getTiles(), Fetch);
      Value live = recompute(read.getLive(), Fetch);
      auto offsets = llvm::map_to_vector(
          read.getOffsets(), [&](Value x) { return recompute(x, Fetch); });
      CopyAsyncOp::create(b, read.getFormat(), read.getBuffer(), tiles, live,
                          offsets, ring, slot, read.getView());
    }
    group = buildCopyGroup(b);
  });
  addTo(Receive, [&] {
    buildCopyWait(b, group, schedule.stages - 1);
    SyncOp::create(b);
    Value slot = buildSlot();
    OpBuilder::InsertionGuard guard(b);
    for (auto [read, ring] : llvm::zip_equal(llvm::to_vector(reads), rings)) {
      if (refillsLate())
        b.setInsertionPoint(read);
      read.replaceAllUsesWith(
          ReadStageOp::create(b, read.getType(), ring, slot).getResult());
    }
    // The slot is refilled next.
    if (refillsLate())
      b.setInsertionPoint(loop.getBody()->getTerminator());
    SyncOp::create(b);
  });
}

void LoopPipeliner::buildPrefetches(ArrayRef<ReadOp> reads) {
  addTo(Fetch, [&] {
    for (ReadOp read : reads) {
      Value tiles = recompute(read.getTiles(), Fetch);
      Value live = recompute(read.getLive(), Fetch);
      auto offsets = llvm::map_to_vector(
          read.getOffsets(), [&](Value x) { return recompute(x, Fetch); });
      PrefetchOp::create(b, read.getFormat(), read.getBuffer(), tiles, live,
                         offsets, read.getType(), read.getView());
    }
  });
}

/// Lets the first copies start before the loop's invariants are computed, which
/// wait for loads of their own.
static void sinkInvariants(scf::ForOp loop) {
  Operation *position = loop;
  for (Operation &op : llvm::make_early_inc_range(llvm::make_range(
           std::next(loop->getReverseIterator()), loop->getBlock()->rend()))) {
    bool isNeededEarlier = llvm::any_of(op.getUsers(), [&](Operation *user) {
      return loop->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(
          position);
    });
    if (isPure(&op) && !isNeededEarlier) {
      op.moveBefore(position);
      position = &op;
    }
  }
}

/// Loads the ids of all the first steps together, before the first copy. No
/// load passes a copy later on, so each step would wait for memory in turn.
static void hoistFirstIds(scf::ForOp loop) {
  auto prologue =
      llvm::make_range(loop->getBlock()->begin(), loop->getIterator());
  auto first = llvm::find_if(prologue, [](Operation &op) {
    auto guard = dyn_cast<scf::IfOp>(op);
    return guard && isa<CopyAsyncOp>(guard.thenBlock()->front());
  });
  if (first == prologue.end())
    return;
  BackwardSliceOptions options([&](Operation *op) {
    return op->getBlock() == loop->getBlock() && first->isBeforeInBlock(op);
  });
  options.inclusive = options.omitBlockArguments = true;
  SetVector<Operation *> hoisted;
  for (Operation &op : llvm::make_range(first, prologue.end()))
    if (isa<PageIdsOp>(op))
      (void)getBackwardSlice(&op, &hoisted, options);
  if (llvm::all_of(hoisted, isMemoryEffectFree))
    for (Operation *op : hoisted)
      op->moveBefore(&*first);
}

LogicalResult LoopPipeliner::run(ArrayRef<ReadOp> reads,
                                 ArrayRef<ReadOp> smallReads) {
  bool isGpu = schedule.target->isGpu();
  // Past the loop's end, none of their pages is live.
  for (ReadOp read : smallReads) {
    read.replaceAllUsesWith(recompute(read, Fetch));
  }
  if (isGpu)
    buildCopies(reads);
  else
    buildPrefetches(reads);

  unsigned fetchStage = isGpu ? 1 : 0;
  unsigned lastStage = fetchStage + schedule.stages;
  std::array sequence{std::pair(LoadIds, 0U), std::pair(Receive, lastStage),
                      std::pair(Fetch, fetchStage),
                      std::pair(Compute, lastStage)};
  if (isGpu && refillsLate())
    std::swap(sequence[Fetch], sequence[Compute]);
  StagedOps order;
  for (auto [part, stage] : sequence)
    for (Operation &op : loop.getBody()->without_terminator())
      if (parts.lookup_or(&op, Compute) == part)
        order.emplace_back(&op, stage);

  // Past the loop's end, only a copy does harm. Its group is still committed,
  // so that the wait counts the same groups in every step.
  FailureOr<scf::ForOp> pipelined = pipelineLoop(
      loop, order, [](RewriterBase &rewriter, Operation *op, Value isInLoop) {
        return isa<CopyAsyncOp>(op) ? runOnlyIf(rewriter, op, isInLoop) : op;
      });
  if (failed(pipelined))
    return failure();
  hoistFirstIds(*pipelined);
  sinkInvariants(*pipelined);
  return success();
}

/// Finds the reads of pages whose addresses can be computed for a later step.
static SmallVector<ReadOp> findStreamedReads(scf::ForOp loop) {
  DenseSet<Value> computable{loop.getInductionVar()};
  auto isKnownAhead = [&](Value value) {
    return computable.contains(value) || loop.isDefinedOutsideOfLoop(value);
  };
  SmallVector<ReadOp> reads;
  for (Operation &op : *loop.getBody()) {
    if (!llvm::all_of(op.getOperands(), isKnownAhead))
      continue;
    if (auto read = dyn_cast<ReadOp>(op); read && read.getLive())
      reads.push_back(read);
    else if (op.getNumRegions() == 0 && isMemoryEffectFree(&op))
      computable.insert_range(op.getResults());
  }
  return reads;
}

static LogicalResult pipeline(KernelOp kernel, const Schedule &schedule) {
  if (failed(pipelineStages(kernel, schedule)))
    return failure();
  if (schedule.stages == 0)
    return success();
  const Target &target = *schedule.target;
  SmallVector<scf::ForOp> loops;
  kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
  for (scf::ForOp loop : loops) {
    SmallVector<ReadOp> reads, smallReads;
    for (ReadOp read : findStreamedReads(loop)) {
      int64_t bytes = getAccessWidth(read, target.accessBytes) *
                      getElementBytes(read.getType());
      if (!target.isGpu() || bytes >= kMinAsyncCopyBytes) {
        reads.push_back(read);
        continue;
      }
      if (read.getType().getRank() == 1)
        smallReads.push_back(read);
      emitRemark(read.getLoc())
          << "tiles are loaded directly, not through a ring: their lines "
             "come in pieces of "
          << bytes << " bytes, but a copy moves at least "
          << kMinAsyncCopyBytes;
    }
    if (!reads.empty() &&
        failed(LoopPipeliner(kernel, schedule, loop).run(reads, smallReads)))
      return failure();
  }
  IRRewriter rewriter(kernel);
  (void)runRegionDCE(rewriter, kernel.getBodyRegion());
  return success();
}

namespace {
struct TilePipelinePass : tile::impl::TilePipelinePassBase<TilePipelinePass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), pipeline)))
      signalPassFailure();
  }
};
} // namespace
