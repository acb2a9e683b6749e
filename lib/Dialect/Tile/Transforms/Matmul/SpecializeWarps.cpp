//===- SpecializeWarps.cpp - Split a block into producer and consumers ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../Lanes.h"
#include "StageLoop.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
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

namespace {
/// Each slot has two barriers: `full`, on which TMA counts the bytes that have
/// landed, and `empty`, on which each consumer warp says that it is done.
class WarpSpecializer {
public:
  WarpSpecializer(KernelOp kernel, const Target &target,
                  const MatmulConfig &config, StageLoop loop)
      : b(loop.matmul.getLoc(), loop.tileLoop), ib(b), kernel(kernel),
        target(target), config(config), loop(std::move(loop)) {}

  void run();

private:
  struct TensorMap {
    Value descriptor;
    /// The lines in its box.
    int64_t lines;
  };

  TensorMap buildTensorMap(Value buffer, StageRing ring, bool linesAreSummed);
  void buildBarriers(Value isLeader);
  void buildWait(Value barriers, Value step, bool previousLap);
  void buildRelease(Value step, Value condition);
  void buildProducer();
  void buildConsumer();
  void buildSaves();
  void enterIf(Value condition) {
    b.setInsertionPointToStart(scf::IfOp::create(b, condition).thenBlock());
  }

  ImplicitLocOpBuilder b;
  IndexBuilder ib;
  KernelOp kernel;
  const Target &target;
  const MatmulConfig &config;
  StageLoop loop;
  Value warp, isFirstLane, full, empty;
  SmallVector<TensorMap> operandMaps;
};
} // namespace

/// The host encodes a map whose box is one panel of `ring`.
WarpSpecializer::TensorMap
WarpSpecializer::buildTensorMap(Value buffer, StageRing ring,
                                bool linesAreSummed) {
  auto type = cast<MemRefType>(buffer.getType());
  // Lines that are past the edge in every tile only reach results that are
  // never saved, so they need no zeros.
  int64_t lines = ring.getLines();
  int64_t height = type.getDimSize(type.getRank() - 2);
  if (!linesAreSummed && height > 0)
    lines = std::min<int64_t>(lines, llvm::alignToPowerOf2(height, 8));
  SmallVector<int64_t> box(type.getRank() - 2, 1);
  box.append({lines, ring.getPanelColumns()});

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(kernel);
  Type element = type.getElementType();
  auto space = b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  auto mapType = nvgpu::TensorMapDescriptorType::get(
      b.getContext(),
      MemRefType::get(box, element, MemRefLayoutAttrInterface(), space),
      nvgpu::TensorMapSwizzleKind::SWIZZLE_128B,
      nvgpu::TensorMapL2PromoKind::L2PROMO_256B,
      nvgpu::TensorMapOOBKind::OOB_ZERO,
      nvgpu::TensorMapInterleaveKind::INTERLEAVE_NONE);
  Value unranked =
      memref::CastOp::create(b, UnrankedMemRefType::get(element, {}), buffer);
  auto sizes =
      llvm::map_to_vector(box, [&](int64_t size) { return ib.get(size); });
  return {nvgpu::TmaCreateDescriptorOp::create(b, mapType, unranked, sizes),
          lines};
}

void WarpSpecializer::buildBarriers(Value isLeader) {
  auto type = nvgpu::MBarrierGroupType::get(
      b.getContext(),
      b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup),
      config.stages);
  full = nvgpu::MBarrierCreateOp::create(b, type);
  empty = nvgpu::MBarrierCreateOp::create(b, type);
  {
    OpBuilder::InsertionGuard guard(b);
    enterIf(isLeader);
    for (const TensorMap &map : operandMaps)
      nvgpu::TmaPrefetchOp::create(b, map.descriptor, Value());
    Value one = ib.get(1), consumers = ib.get(config.getNumMathWarps());
    for (int64_t slot : llvm::seq(config.stages)) {
      Value index = ib.get(slot);
      nvgpu::MBarrierInitOp::create(b, full, one, index, Value());
      nvgpu::MBarrierInitOp::create(b, empty, consumers, index, Value());
    }
    NVVM::FenceMbarrierInitOp::create(b);
  }
  gpu::BarrierOp::create(b);
}

/// A new barrier counts the lap before the first as complete.
void WarpSpecializer::buildWait(Value barriers, Value step, bool previousLap) {
  Value lap = ib.add(ib.div(step, config.stages), previousLap ? 1 : 0);
  Value parity = ib.eq(ib.rem(lap, 2), 1);
  Value slot = ib.rem(step, config.stages);
  nvgpu::MBarrierTryWaitParityOp::create(b, barriers, parity,
                                         ib.get(kSleepHint), slot);
}

/// Hands back the slot of the step before `step`.
void WarpSpecializer::buildRelease(Value step, Value condition) {
  OpBuilder::InsertionGuard guard(b);
  enterIf(condition);
  nvgpu::MBarrierArriveOp::create(b, b.getType<nvgpu::MBarrierTokenType>(),
                                  empty,
                                  ib.rem(ib.sub(step, 1), config.stages));
}

/// The producer runs a copy of the loops that keeps only the fills.
void WarpSpecializer::buildProducer() {
  IRMapping mapping;
  Operation *copy = b.clone(*loop.tileLoop, mapping);
  auto matmul = cast<StageMatmulOp>(mapping.lookup(loop.matmul.getOperation()));
  matmul.replaceAllUsesWith(matmul.getAcc());
  copy->walk([](Operation *op) {
    if (!isa<FillStageOp>(op) && op->use_empty() &&
        hasEffect<MemoryEffects::Write>(op))
      op->erase();
  });

  b.setInsertionPoint(matmul);
  Value step = matmul.getStep();
  buildWait(empty, step, /*previousLap=*/true);
  Value slot = ib.rem(step, config.stages);
  int64_t bytes = 0;
  for (auto [fill, map] : llvm::zip_equal(loop.fills, operandMaps)) {
    StageRing ring(fill.getRing().getType());
    bytes += ring.getPanels() * map.lines * ring.getPanelBytes();
  }
  nvgpu::MBarrierArriveExpectTxOp::create(b, full, ib.get(bytes), slot,
                                          Value());

  for (auto [original, map] : llvm::zip_equal(loop.fills, operandMaps)) {
    auto fill = cast<FillStageOp>(mapping.lookup(original.getOperation()));
    StageRing ring(fill.getRing().getType());
    for (int64_t panel : llvm::seq(ring.getPanels())) {
      // TMA lists the innermost axis first.
      SmallVector<Value> at(llvm::reverse(fill.getOffsets()));
      at.front() = ib.add(at.front(), panel * ring.getPanelColumns());
      Value box =
          StageRing::buildPanel(b, fill.getRing(), slot, panel, map.lines,
                                fill.getBuffer().getType().getRank());
      nvgpu::TmaAsyncLoadOp::create(b, box, full, map.descriptor, at, slot,
                                    Value(), Value());
    }
    fill.erase();
  }
}

/// One product stays in flight while the next is issued, so a step releases the
/// slot of the one before.
void WarpSpecializer::buildConsumer() {
  for (FillStageOp fill : loop.fills)
    fill.erase();
  StageMatmulOp matmul = loop.matmul;
  scf::ForOp depthLoop = loop.depthLoop;
  matmul.setWarpgroup(true);

  b.setInsertionPoint(matmul);
  buildWait(full, matmul.getStep(), /*previousLap=*/false);
  b.setInsertionPointAfter(matmul);
  if (isPromoted(matmul.getLhs().getType())) {
    // Nothing stays in flight.
    buildRelease(ib.add(matmul.getStep(), 1), isFirstLane);
    b.setInsertionPointAfter(depthLoop);
    auto sums = AwaitMatmulOp::create(b, depthLoop.getResult(0));
    depthLoop.getResult(0).replaceAllUsesExcept(sums, sums);
    return;
  }
  NVVM::WgmmaWaitGroupSyncOp::create(b, 1);
  Value isLater = ib.lt(depthLoop.getLowerBound(), depthLoop.getInductionVar());
  buildRelease(matmul.getStep(), ib.bitAnd(isLater, isFirstLane));

  // The loop also carries the step that follows its last.
  IRRewriter rewriter(b.getContext());
  b.setInsertionPoint(depthLoop);
  auto carrying = cast<scf::ForOp>(*depthLoop.replaceWithAdditionalYields(
      rewriter, ib.get(0), /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &inner, Location loc, ArrayRef<BlockArgument>) {
        ImplicitLocOpBuilder atEnd(loc, inner);
        return SmallVector<Value>{IndexBuilder(atEnd).add(matmul.getStep(), 1)};
      }));
  b.setInsertionPointAfter(carrying);
  auto sums = AwaitMatmulOp::create(b, carrying.getResult(0));
  carrying.getResult(0).replaceAllUsesExcept(sums, sums);
  buildRelease(carrying.getResult(1), isFirstLane);
}

/// Results leave by TMA where it can address them, and the warp moves on to the
/// next tile meanwhile.
void WarpSpecializer::buildSaves() {
  auto saves = loop.tileLoop.getOps<SaveOp>();
  if (!llvm::hasSingleElement(saves))
    return;
  SaveOp save = *saves.begin();
  MemRefType type = save.getBuffer().getType();
  if (!(isa<BFloat16Type, Float16Type, Float32Type>(type.getElementType()) ||
        type.getElementType().isInteger(32)) ||
      !isStageable(type))
    return;
  int64_t width = StageRing::kMaxPanelBytes / getElementBytes(type);
  if (config.block.n % width != 0)
    return;

  b.setInsertionPointToStart(kernel.getBody());
  MemRefType ringType = StageRing::getType(2 * config.getNumMathWarps(), 16,
                                           width, type.getElementType());
  Value ring = StageRingOp::create(b, ringType);
  TensorMap map = buildTensorMap(save.getBuffer(), StageRing(ringType),
                                 /*linesAreSummed=*/true);
  b.setInsertionPoint(save);
  SaveAsyncOp::create(b, save.getValue(), map.descriptor, save.getOffsets(),
                      ring, ib.mul(warp, 2));
  save.erase();
  b.setInsertionPointAfter(loop.tileLoop);
  NVVM::CpAsyncBulkWaitGroupOp::create(b, b.getI32IntegerAttr(0), UnitAttr());
}

void WarpSpecializer::run() {
  for (FillStageOp fill : loop.fills)
    operandMaps.push_back(
        buildTensorMap(fill.getBuffer(), StageRing(fill.getRing().getType()),
                       fill.getRing() == loop.matmul.getRhs() &&
                           !loop.matmul.getTransposeB()));

  int64_t consumers = config.getNumMathWarps();
  warp = buildWarpId(b, kernel.getWorker(), config.getNumWarps());
  isFirstLane = ib.eq(buildLaneId(b, target), 0);
  Value isLeader = ib.bitAnd(ib.eq(warp, consumers), isFirstLane);
  buildBarriers(isLeader);
  buildLaunchWait(b, target);

  auto roles =
      scf::IfOp::create(b, ib.le(consumers, warp), /*withElseRegion=*/true);
  loop.tileLoop->moveBefore(roles.elseYield());
  if (consumers > MatmulConfig::kWarpgroupWarps) {
    b.setInsertionPointToStart(roles.thenBlock());
    NVVM::SetMaxRegisterOp::create(b, kProducerRegisters,
                                   NVVM::SetMaxRegisterAction::decrease);
    b.setInsertionPointToStart(roles.elseBlock());
    NVVM::SetMaxRegisterOp::create(b, kConsumerRegisters,
                                   NVVM::SetMaxRegisterAction::increase);
  }
  b.setInsertionPoint(roles.thenYield());
  enterIf(isLeader);
  buildProducer();
  buildConsumer();
  buildSaves();
  IRRewriter rewriter(b.getContext());
  (void)runRegionDCE(rewriter, kernel.getBodyRegion());
}

static LogicalResult specialize(KernelOp kernel, const Schedule &schedule,
                                const MatmulConfig &config, StageLoop loop) {
  if (!schedule.target->hasWgmma())
    return kernel.emitOpError() << "has a config for wgmma, which "
                                << schedule.target->name << " lacks";
  WarpSpecializer(kernel, *schedule.target, config, std::move(loop)).run();
  return success();
}

namespace {
struct TileSpecializeWarpsPass
    : tile::impl::TileSpecializeWarpsPassBase<TileSpecializeWarpsPass> {
  void runOnOperation() override {
    if (failed(forEachStageLoop(getOperation(), /*wgmma=*/true, specialize)))
      signalPassFailure();
  }
};
} // namespace
