//===- SpecializeWarps.cpp - Split a block into producer and consumers ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Division.h"
#include "Lanes/Lanes.h"
#include "TensorCopies.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/StageOps.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILESPECIALIZEWARPSPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// With three warpgroups a lane starts with 168 registers, and these add up to
/// no more than that.
static constexpr uint32_t kProducerRegisters = 40, kConsumerRegisters = 232;
/// How long a wait may sleep, in nanoseconds, before it looks again.
static constexpr int64_t kSleepHint = 10000000;

/// The steps that one warpgroup finishes a tile ahead of the other.
static constexpr int64_t kHeadStart = 3;

static constexpr int64_t kWarpgroupWarps = MatmulConfig::kWarpgroupWarps;

namespace {
/// Both roles count the groups that they have run, and that *step* picks the
/// slot. Each slot has two barriers: `full`, on which TMA counts the bytes that
/// have landed, and `empty`, on which each consumer warp of the whole cluster
/// says that it is done.
///
/// A lap of the ring counts as a power of two of steps, of which those without
/// a slot are skipped. A division in every step would slow small tiles down.
class WarpSpecializer {
public:
  WarpSpecializer(KernelOp kernel, const Schedule &schedule, Division division,
                  const MatmulConfig &config)
      : b(kernel.getLoc(), kernel), ib(b), kernel(kernel),
        target(*schedule.target), consumers(schedule.warps),
        division(std::move(division)), config(config) {}

  void run();

private:
  void addProducerWarps();
  void buildBarriers(Value isLeader);
  Value buildSlot(Value step) { return ib.rem(step, getLapSteps()); }
  Value buildNextStep(Value step);
  Value buildPreviousSlot(Value step);
  void buildWait(Value barriers, Value step, bool previousLap);
  void buildRelease(Value slot, Value condition = {});
  void buildPrefetches(Block &block, IRMapping &mapping);
  void buildHeadStart(scf::ForOp loop);
  Value buildProducer(Block &block, Value step, IRMapping &mapping);
  Value buildConsumer(Block &block, Value step);
  Value buildConsumer(scf::ForOp loop, Value step);
  void buildProducts(StageGroup &group, Value step);

  int64_t getLapSteps() const {
    return static_cast<int64_t>(llvm::PowerOf2Ceil(division.slots));
  }
  /// The group that ends with `op`, or null.
  StageGroup *findGroup(Operation *op) {
    StageGroup *group = llvm::find_if(
        division.groups, [&](StageGroup &x) { return x.matmuls.back() == op; });
    return group == division.groups.end() ? nullptr : group;
  }
  TensorLoad &getLoad(FillStageOp fill) { return loads.find(fill)->second; }
  void enterIf(Value condition) {
    b.setInsertionPointToStart(scf::IfOp::create(b, condition).thenBlock());
  }

  ImplicitLocOpBuilder b;
  IndexBuilder ib;
  KernelOp kernel;
  const Target &target;
  int64_t consumers;
  Division division;
  /// A kernel without one has only its cluster, of one block.
  const MatmulConfig &config;
  Value rank, warp, lane, full, empty;
  /// The producer runs the first branch, and the consumers the second.
  scf::IfOp roles;
  llvm::MapVector<Operation *, TensorLoad> loads;
};
} // namespace

/// Adds a warpgroup to each block. The kernel's own code keeps the numbers that
/// its workers had, and the new warps repeat those of their block.
void WarpSpecializer::addProducerWarps() {
  int64_t warps = consumers + kWarpgroupWarps;
  ScheduleAttr old = kernel.getScheduleAttr();
  kernel.setScheduleAttr(
      ScheduleAttr::get(b.getContext(), old.getTile(), old.getLanes(),
                        old.getMma(), old.getStages(), warps, old.getBlocks()));
  if (Value useful = kernel.getMaxWorkers()) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPoint(kernel);
    kernel.getMaxWorkersMutable().assign(
        ib.mul(ib.ceilDiv(useful, consumers), warps));
  }

  auto getUses = [](Value value) {
    return llvm::to_vector(llvm::make_pointer_range(value.getUses()));
  };
  SmallVector<OpOperand *> workerUses = getUses(kernel.getWorker());
  SmallVector<OpOperand *> countUses = getUses(kernel.getNumWorkers());
  Value block = ib.div(kernel.getWorker(), warps);
  rank = ib.rem(block, config.getClusterSize());
  warp = buildWarpId(b, kernel.getWorker(), warps);
  Value worker = ib.add(ib.mul(block, consumers), ib.rem(warp, consumers));
  Value workers = ib.mul(ib.div(kernel.getNumWorkers(), warps), consumers);
  for (OpOperand *use : workerUses)
    use->set(worker);
  for (OpOperand *use : countUses)
    use->set(workers);
}

void WarpSpecializer::buildBarriers(Value isLeader) {
  auto type = nvgpu::MBarrierGroupType::get(
      b.getContext(),
      b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup),
      division.slots);
  full = nvgpu::MBarrierCreateOp::create(b, type);
  empty = nvgpu::MBarrierCreateOp::create(b, type);
  {
    OpBuilder::InsertionGuard guard(b);
    enterIf(isLeader);
    for (const TensorLoad &load : llvm::make_second_range(loads))
      load.buildMapPrefetches(b);
    Value one = ib.get(1),
          readers = ib.get(consumers * config.getClusterSize());
    for (int64_t slot : llvm::seq(division.slots)) {
      Value index = ib.get(slot);
      nvgpu::MBarrierInitOp::create(b, full, one, index, Value());
      nvgpu::MBarrierInitOp::create(b, empty, readers, index, Value());
    }
    NVVM::FenceMbarrierInitOp::create(b);
  }
  gpu::BarrierOp::create(b);
  if (config.getClusterSize() > 1) {
    NVVM::ClusterArriveRelaxedOp::create(b, /*aligned=*/UnitAttr());
    NVVM::ClusterWaitOp::create(b, /*aligned=*/UnitAttr());
  }
}

Value WarpSpecializer::buildNextStep(Value step) {
  Value endsLap = ib.eq(buildSlot(step), division.slots - 1);
  return ib.add(step,
                ib.select(endsLap, 1 + getLapSteps() - division.slots, 1));
}

Value WarpSpecializer::buildPreviousSlot(Value step) {
  Value slot = buildSlot(ib.sub(step, 1));
  return ib.min(slot, division.slots - 1);
}

/// A new barrier counts the lap before the first as complete.
void WarpSpecializer::buildWait(Value barriers, Value step, bool previousLap) {
  Value lap = ib.add(ib.div(step, getLapSteps()), previousLap ? 1 : 0);
  Value parity = ib.eq(ib.rem(lap, 2), 1);
  Value slot = buildSlot(step);
  nvgpu::MBarrierTryWaitParityOp::create(b, barriers, parity,
                                         ib.get(kSleepHint), slot);
}

/// Hands back `slot`: lane r tells the block of rank r.
void WarpSpecializer::buildRelease(Value slot, Value condition) {
  OpBuilder::InsertionGuard guard(b);
  Value tells = ib.isInside(lane, config.getClusterSize());
  enterIf(condition ? ib.bitAnd(condition, tells) : tells);
  if (config.getClusterSize() == 1) {
    nvgpu::MBarrierArriveOp::create(b, b.getType<nvgpu::MBarrierTokenType>(),
                                    empty, slot);
    return;
  }
  auto getPointer = [&](NVVM::NVVMMemorySpace space) {
    return b.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(space));
  };
  Value own = LLVM::IntToPtrOp::create(
      b, getPointer(NVVM::NVVMMemorySpace::Shared),
      nvgpu::MBarrierGetOp::create(b, b.getI32Type(), empty, slot).getResult());
  Value theirs =
      NVVM::MapaOp::create(b, getPointer(NVVM::NVVMMemorySpace::SharedCluster),
                           own, ib.cast(lane, b.getI32Type()));
  NVVM::MBarrierArriveOp::create(b, TypeRange(), ValueRange(theirs));
}

/// Builds a copy of `block` that has L2 fetch the start of the right input of
/// the first tile. That is only a hint, so it may run while the kernel before
/// still does, when memory would fall idle.
void WarpSpecializer::buildPrefetches(Block &block, IRMapping &mapping) {
  FillStageOp right = division.groups.front().fills.back();
  for (Operation &op : block) {
    if (&op == right)
      getLoad(right).buildPrefetch(b, mapping, rank);
    if (!division.producerOps.contains(&op))
      continue;
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop) {
      b.clone(op, mapping);
      continue;
    }
    int64_t trips = loop == right->getParentOp()
                        ? llvm::divideCeilSigned(MatmulConfig::kPrefetchBytes,
                                                 getLoad(right).getMostBytes())
                        : 1;
    Value from = mapping.lookupOrDefault(loop.getLowerBound());
    Value stride = mapping.lookupOrDefault(loop.getStep());
    Value last = ib.add(from, ib.mul(stride, trips - 1));
    Value to =
        ib.min(mapping.lookupOrDefault(loop.getUpperBound()), ib.add(last, 1));
    OpBuilder::InsertionGuard guard(b);
    auto copy = scf::ForOp::create(b, from, to, stride);
    mapping.map(loop.getInductionVar(), copy.getInductionVar());
    b.setInsertionPointToStart(copy.getBody());
    buildPrefetches(*loop.getBody(), mapping);
  }
}

/// Has the second warpgroup pause before the last steps of a config's loop
/// along K, until the first has issued all of its own. Either can keep the
/// tensor cores busy, so each one's epilogue then hides behind the other's
/// products.
void WarpSpecializer::buildHeadStart(scf::ForOp loop) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(loop);
  // The paused one still holds the slot of its previous step.
  int64_t lead = std::min(kHeadStart, division.slots - 1);
  // In a loop that fits the ring, the first could arrive for two tiles in a
  // row.
  Value isLong =
      ib.lt(ib.mul(loop.getStep(), division.slots), loop.getUpperBound());
  Value leads = ib.bitAnd(isLong, ib.lt(warp, kWarpgroupWarps));
  Value follows = ib.bitAnd(isLong, ib.le(kWarpgroupWarps, warp));
  Value pause = ib.select(
      follows, ib.sub(loop.getUpperBound(), ib.mul(loop.getStep(), lead)), -1);
  // Barrier 0 is the whole block's.
  Value barrier = ib.cast(1, b.getI32Type());
  Value threads = ib.cast(consumers * target.lanes, b.getI32Type());

  b.setInsertionPointToStart(loop.getBody());
  enterIf(ib.eq(loop.getInductionVar(), pause));
  NVVM::BarrierOp::create(b, Type(), barrier, threads, /*reductionOp=*/nullptr,
                          Value());
  b.setInsertionPointAfter(loop);
  enterIf(leads);
  NVVM::BarrierArriveOp::create(b, barrier, threads);
}

/// Builds a copy of `block` that keeps only the fills, and returns the step
/// after it. It waits for the kernel before as late as it can, with the offsets
/// of its tile at hand.
Value WarpSpecializer::buildProducer(Block &block, Value step,
                                     IRMapping &mapping) {
  for (Operation &op : block) {
    if (StageGroup *group = findGroup(&op)) {
      if (block.getParentOp() == roles)
        buildLaunchWait(b, target);
      buildWait(empty, step, /*previousLap=*/true);
      Value slot = buildSlot(step);
      Value bytes = ib.get(0);
      for (FillStageOp fill : group->fills)
        bytes = ib.add(bytes, getLoad(fill).buildBytes(b, mapping));
      nvgpu::MBarrierArriveExpectTxOp::create(b, full, bytes, slot, Value());
      for (FillStageOp fill : group->fills)
        getLoad(fill).build(b, mapping, rank, slot, full);
      step = buildNextStep(step);
    }
    if (!division.producerOps.contains(&op))
      continue;
    auto loop = dyn_cast<scf::ForOp>(op);
    if (!loop) {
      b.clone(op, mapping);
      continue;
    }
    if (llvm::any_of(division.groups, [&](const StageGroup &group) {
          return group.getBlock() == loop.getBody();
        }))
      buildLaunchWait(b, target);
    auto copy =
        scf::ForOp::create(b, mapping.lookupOrDefault(loop.getLowerBound()),
                           mapping.lookupOrDefault(loop.getUpperBound()),
                           mapping.lookupOrDefault(loop.getStep()), step,
                           /*bodyBuilder=*/nullptr, loop.getUnsignedCmp());
    mapping.map(loop.getInductionVar(), copy.getInductionVar());
    b.setInsertionPointToStart(copy.getBody());
    scf::YieldOp::create(
        b, buildProducer(*loop.getBody(), copy.getRegionIterArg(0), mapping));
    b.setInsertionPointAfter(copy);
    step = copy.getResult(0);
  }
  return step;
}

/// Waits for the group's slot, and makes its matmuls the warpgroup's.
void WarpSpecializer::buildProducts(StageGroup &group, Value step) {
  b.setInsertionPoint(group.matmuls.front());
  group.setStep(buildSlot(step));
  buildWait(full, step, /*previousLap=*/false);
  for (StageMatmulOp matmul : group.matmuls)
    matmul.setWarpgroup(true);
  b.setInsertionPointAfter(group.matmuls.back());
}

static void buildAwait(ImplicitLocOpBuilder &b, Value sums) {
  b.setInsertionPointAfterValue(sums);
  auto await = AwaitMatmulOp::create(b, sums);
  sums.replaceAllUsesExcept(await, await);
}

/// Returns the only matmul in `loop` if only its next run reads its sums.
static StageMatmulOp findChainedMatmul(scf::ForOp loop) {
  SmallVector<StageMatmulOp> matmuls;
  loop.walk([&](StageMatmulOp op) { matmuls.push_back(op); });
  StageMatmulOp matmul = matmuls.front();
  auto carried = dyn_cast<BlockArgument>(matmul.getAcc());
  if (matmuls.size() != 1 || !carried || carried.getOwner() != loop.getBody() ||
      !carried.hasOneUse() || !matmul->hasOneUse() ||
      loop.getTiedLoopYieldedValue(carried)->get() != matmul.getResult())
    return {};
  return matmul;
}

/// Has `loop` carry the step, and returns the one after it.
Value WarpSpecializer::buildConsumer(scf::ForOp loop, Value step) {
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalIterOperands(
      rewriter, step, /*replaceInitOperandUsesInLoop=*/false));
  Value current = loop.getRegionIterArgs().back();
  Value after = loop.getResults().back();
  OpOperand &next = loop.getYieldedValuesMutable()->back();
  StageMatmulOp matmul = findChainedMatmul(loop);
  if (!matmul) {
    next.set(buildConsumer(*loop.getBody(), current));
    return after;
  }

  // One product stays in flight while the next is issued, so a step releases
  // the slot of the one before.
  bool isInFlight = !isPromoted(matmul.getLhs().getType());
  buildProducts(*findGroup(matmul), current);
  if (isInFlight) {
    NVVM::WgmmaWaitGroupSyncOp::create(b, 1);
    buildRelease(buildPreviousSlot(current), ib.lt(step, current));
  } else {
    buildRelease(buildSlot(current));
  }
  next.set(buildNextStep(current));
  buildAwait(b, loop.getTiedLoopResult(cast<BlockArgument>(matmul.getAcc())));
  if (isInFlight) {
    buildRelease(buildPreviousSlot(after), ib.lt(step, after));
    if (kernel.getConfig() && consumers > kWarpgroupWarps)
      buildHeadStart(loop);
  }
  return after;
}

/// Rewrites `block` in place, and returns the step after it.
Value WarpSpecializer::buildConsumer(Block &block, Value step) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (isa<scf::ForOp>(op) && division.producerOps.erase(op)) {
      step = buildConsumer(cast<scf::ForOp>(op), step);
    } else if (StageGroup *group = findGroup(op)) {
      buildProducts(*group, step);
      for (StageMatmulOp matmul : group->matmuls)
        buildAwait(b, matmul.getResult());
      buildRelease(buildSlot(step));
      step = buildNextStep(step);
    }
  }
  return step;
}

void WarpSpecializer::run() {
  CacheHints hints =
      kernel.getConfig()
          ? CacheHints::get(division.groups.front(), config, target)
          : CacheHints();
  for (const StageGroup &group : division.groups)
    for (FillStageOp fill : group.fills)
      loads.try_emplace(fill, fill, group, config, hints);
  Block *body = kernel.getBody();
  auto ops = llvm::filter_to_vector(
      llvm::make_pointer_range(*body),
      [](Operation *op) { return !isa<StageRingOp>(op); });

  b.setInsertionPointToEnd(body);
  addProducerWarps();
  lane = buildLaneId(b, target);
  Value isLeader = ib.bitAnd(ib.eq(warp, consumers), ib.eq(lane, 0));
  buildBarriers(isLeader);
  auto early = scf::IfOp::create(b, isLeader);
  Value firstStep = ib.get(0);
  roles = scf::IfOp::create(b, ib.le(consumers, warp), /*withElseRegion=*/true);

  if (consumers > kWarpgroupWarps) {
    b.setInsertionPointToStart(roles.thenBlock());
    NVVM::SetMaxRegisterOp::create(b, kProducerRegisters,
                                   NVVM::SetMaxRegisterAction::decrease);
    b.setInsertionPointToStart(roles.elseBlock());
    NVVM::SetMaxRegisterOp::create(b, kConsumerRegisters,
                                   NVVM::SetMaxRegisterAction::increase);
  }
  b.setInsertionPoint(roles.elseYield());
  buildLaunchWait(b, target);
  for (Operation *op : ops)
    op->moveBefore(roles.elseYield());
  if (hints.prefetchesRight) {
    b.setInsertionPoint(early.thenYield());
    IRMapping mapping;
    buildPrefetches(*roles.elseBlock(), mapping);
  }
  b.setInsertionPoint(roles.thenYield());
  enterIf(isLeader);
  IRMapping mapping;
  Value end = buildProducer(*roles.elseBlock(), firstStep, mapping);
  // No block may exit while another can still signal its barriers, so the
  // producer stays until every slot has been handed back.
  if (config.getClusterSize() > 1)
    for (int64_t slot = 0; slot < division.slots; ++slot) {
      buildWait(empty, end, /*previousLap=*/true);
      end = buildNextStep(end);
    }
  buildConsumer(*roles.elseBlock(), firstStep);
  for (Operation *fill : llvm::make_first_range(loads))
    fill->erase();
  stageSave(kernel, warp, consumers, roles.elseYield(), hints);
  IRRewriter rewriter(b.getContext());
  (void)runRegionDCE(rewriter, kernel.getBodyRegion());
}

/// A config names the back end. A kernel without one gets wgmma if it can.
static LogicalResult specialize(KernelOp kernel, const Schedule &schedule) {
  std::optional<MatmulConfig> config =
      MatmulConfig::get(kernel.getConfigAttr());
  bool hasFills =
      kernel.walk([](FillStageOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  if (!hasFills ||
      !(config ? config->usesWgmma() : schedule.target->hasWgmma()))
    return success();
  if (!schedule.target->hasWgmma())
    return kernel.emitOpError() << "has a config for wgmma, which "
                                << schedule.target->name << " lacks";

  llvm::Expected<Division> division = Division::get(kernel, schedule);
  if (division) {
    MatmulConfig given = config.value_or(MatmulConfig());
    WarpSpecializer(kernel, schedule, std::move(*division), given).run();
    return success();
  }
  std::string reason = toString(division.takeError());
  if (config)
    return kernel.emitOpError() << "has a config for wgmma, but " << reason;
  emitRemark(kernel.getLoc()) << "stages use mma.sync, not wgmma: " << reason;
  return success();
}

namespace {
struct TileSpecializeWarpsPass
    : tile::impl::TileSpecializeWarpsPassBase<TileSpecializeWarpsPass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), specialize)))
      signalPassFailure();
  }
};
} // namespace
