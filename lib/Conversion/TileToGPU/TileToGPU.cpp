//===- TileToGPU.cpp - From kernels to launches ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Conversion/TileToGPU/Passes.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"
#include "vortex/Dialect/Tile/IR/StageOps.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_CONVERTTILETOGPUPASS
#include "vortex/Conversion/TileToGPU/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

static int64_t getRingBytes(Operation *ring) {
  auto type = cast<MemRefType>(ring->getResult(0).getType());
  return type.getNumElements() * getElementBytes(type);
}

/// A `tile.ring` has a copy for each warp, and any other buffer only one.
static int64_t getBlockBytes(Operation *ring, int64_t warps) {
  constexpr int64_t kAlignment = 16;
  int64_t bytes = getRingBytes(ring) * (isa<RingOp>(ring) ? warps : 1);
  return llvm::divideCeilSigned(bytes, kAlignment) * kAlignment;
}

/// Lists a kernel's shared memory in the order of its addresses. Slots are
/// powers of two or multiples of 1 KB, so the largest first keeps every one
/// aligned.
static SmallVector<Operation *> getRings(KernelOp kernel) {
  SmallVector<Operation *> rings;
  for (Operation &op : kernel.getOps())
    if (isa<BlockBufferOp, RingOp, StageRingOp>(op))
      rings.push_back(&op);
  llvm::sort(rings, [](Operation *x, Operation *y) {
    return std::pair(isa<BlockBufferOp>(x), -getRingBytes(x)) <
           std::pair(isa<BlockBufferOp>(y), -getRingBytes(y));
  });
  return rings;
}

static FailureOr<Value> findArgument(KernelOp kernel, StringRef marker,
                                     Type type) {
  if (Value argument = findMarkedArgument(kernel, marker, type))
    return argument;
  return kernel.emitOpError()
         << "expected an argument of type " << type << " marked '" << marker
         << "'; run --tile-plan-memory";
}

static void lowerReport(ReportOp report, Value status) {
  ImplicitLocOpBuilder b(report.getLoc(), report);
  IndexBuilder ib(b);
  b.setInsertionPointToStart(
      scf::IfOp::create(b, report.getCondition()).thenBlock());
  Value word = ib.cast(ib.add(ib.mul(report.getValue(), 2), 1), b.getI64Type());
  memref::StoreOp::create(b, word, status,
                          ib.get(static_cast<int64_t>(report.getFault())));
  report.erase();
}

static void lowerSync(SyncOp sync) {
  ImplicitLocOpBuilder b(sync.getLoc(), sync);
  NVVM::SyncWarpOp::create(b,
                           arith::ConstantIntOp::create(b, b.getI32Type(), -1));
  sync.erase();
}

/// Drops the masks that are known to be set. Upstream's canonicalizer would
/// drop the alignment too, and each element would then move alone.
static void dropFullMasks(KernelOp kernel) {
  auto isFull = [](Value mask) {
    if (auto broadcast = mask.getDefiningOp<vector::BroadcastOp>())
      mask = broadcast.getSource();
    return matchPattern(mask, m_One());
  };
  IRRewriter rewriter(kernel);
  kernel.walk([&](vector::MaskedLoadOp op) {
    if (!isFull(op.getMask()))
      return;
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<vector::LoadOp>(
        op, op.getType(), op.getBase(), op.getIndices(), /*nontemporal=*/false,
        llvm::MaybeAlign(op.getAlignment().value_or(0)));
  });
  kernel.walk([&](vector::MaskedStoreOp op) {
    if (!isFull(op.getMask()))
      return;
    rewriter.setInsertionPoint(op);
    rewriter.replaceOpWithNewOp<vector::StoreOp>(
        op, op.getValueToStore(), op.getBase(), op.getIndices(),
        /*nontemporal=*/false, llvm::MaybeAlign(op.getAlignment().value_or(0)));
  });
}

static void lowerRings(ImplicitLocOpBuilder &b, KernelOp kernel, Value warp,
                       int64_t warps) {
  IndexBuilder ib(b);
  int64_t start = 0;
  for (Operation *ring : getRings(kernel)) {
    auto type = cast<MemRefType>(ring->getResult(0).getType());
    Value memory = gpu::DynamicSharedMemoryOp::create(
        b, MemRefType::get({ShapedType::kDynamic}, b.getI8Type(),
                           MemRefLayoutAttrInterface(), type.getMemorySpace()));
    Value own = ib.mul(warp, isa<RingOp>(ring) ? getRingBytes(ring) : 0);
    // A launch has the limit of its last phase.
    if (Attribute limit = kernel->getDiscardableAttr(kMaxRegistersAttrName);
        limit && !kernel.getContinued())
      memory.getDefiningOp()->setDiscardableAttr(kMaxRegistersAttrName, limit);
    ring->replaceAllUsesWith(memref::ViewOp::create(
        b, type, memory, ib.add(own, start), ValueRange()));
    start += getBlockBytes(ring, warps);
    ring->erase();
  }
}

/// Builds the number of blocks, and of those in a cluster.
static std::pair<Value, Value> buildGrid(ImplicitLocOpBuilder &b,
                                         KernelOp kernel,
                                         const Schedule &schedule,
                                         Value processors) {
  IndexBuilder ib(b);
  Value useful = kernel.getMaxWorkers();
  if (Value cluster = kernel.getRowBlocks())
    return {ib.div(useful, schedule.warps), cluster};
  Value blocks = ib.mul(processors, schedule.blocks);
  if (useful)
    blocks = ib.max(ib.min(blocks, ib.ceilDiv(useful, schedule.warps)), 1);
  MatmulConfigAttr config = kernel.getConfigAttr();
  int64_t cluster = config ? llvm::product_of(config.getCluster()) : 1;
  if (cluster > 1)
    blocks = ib.mul(ib.max(ib.div(blocks, cluster), 1), cluster);
  return {blocks, ib.get(cluster)};
}

/// A launch that starts early would pile blocks on the processors that are free
/// first, and leave others idle. So those that stream pages take enough shared
/// memory that no more than their share fit.
static int64_t countLeastSharedBytes(const Schedule &schedule) {
  constexpr int64_t kGranuleBytes = 128;
  const Target &target = *schedule.target;
  if (!target.hasDependentLaunch() || schedule.blocks == 1 ||
      schedule.stages == 0)
    return 0;
  return target.sharedBytesPerProcessor / (schedule.blocks + 1) -
         Target::kReservedSharedBytes + kGranuleBytes;
}

/// Makes one launch of `phases`, which take turns in the same shared memory.
/// `schedule` is that of the last.
static LogicalResult lowerKernels(ArrayRef<KernelOp> phases,
                                  const Schedule &schedule) {
  KernelOp kernel = phases.back();
  const Target &target = *schedule.target;
  Builder types(kernel);
  FailureOr<Value> status = findArgument(
      kernel, kStatusAttrName,
      MemRefType::get({::vortex::abi::kNumFaults}, types.getI64Type()));
  if (failed(status))
    return failure();
  FailureOr<Value> processors =
      findArgument(kernel, kProcessorsAttrName, types.getIndexType());
  if (failed(processors))
    return failure();

  int64_t sharedBytes = 0;
  for (KernelOp phase : phases) {
    if (phase.getScheduleAttr().getWarps() != schedule.warps)
      return phase.emitOpError() << "expected the " << schedule.warps
                                 << " warps of the kernel that continues it";
    int64_t bytes = 0;
    for (Operation *ring : getRings(phase))
      bytes += getBlockBytes(ring, schedule.warps);
    sharedBytes = std::max(sharedBytes, bytes);
  }
  if (sharedBytes > target.maxSharedBytesPerBlock)
    return kernel.emitOpError()
           << "needs " << sharedBytes << " bytes of shared memory, but "
           << target.name << " allows " << target.maxSharedBytesPerBlock;

  sharedBytes = std::max(sharedBytes, countLeastSharedBytes(schedule));

  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  IndexBuilder ib(b);
  Value one = ib.get(1);
  auto [blocks, cluster] = buildGrid(b, kernel, schedule, *processors);
  Value threads = ib.get(schedule.warps * target.lanes);
  Value shared;
  if (sharedBytes > 0)
    shared = arith::ConstantIntOp::create(b, b.getI32Type(), sharedBytes);
  auto launch =
      gpu::LaunchOp::create(b, blocks, one, one, threads, one, one, shared);
  if (!isOneInteger(cluster)) {
    launch.getClusterSizeXMutable().assign(cluster);
    launch.getClusterSizeYMutable().assign(one);
    launch.getClusterSizeZMutable().assign(one);
    // The body also takes the cluster's id and size, which upstream's builder
    // leaves out.
    for ([[maybe_unused]] int argument : llvm::seq(6))
      launch.getBody().addArgument(b.getIndexType(), b.getLoc());
  }

  b.setInsertionPointToStart(&launch.getBody().front());
  Value warp = target.isGpu() ? ib.div(launch.getThreadIds().x, target.lanes)
                              : ib.get(0);
  Value worker = ib.add(ib.mul(launch.getBlockIds().x, schedule.warps), warp);
  Value workers = ib.mul(launch.getGridSize().x, schedule.warps);
  b.setInsertionPoint(gpu::TerminatorOp::create(b));
  for (KernelOp phase : phases) {
    lowerRings(b, phase, warp, schedule.warps);
    phase.walk([&](ReportOp report) { lowerReport(report, *status); });
    phase.walk(lowerSync);
    if (target.isGpu())
      dropFullMasks(phase);
    sinkConstants(phase);
    IRRewriter(b.getContext())
        .inlineBlockBefore(phase.getBody(), &*b.getInsertionPoint(),
                           {worker, workers});
    if (phase.getContinued())
      gpu::BarrierOp::create(b);
    phase.erase();
  }
  return success();
}

namespace {
struct ConvertTileToGPUPass
    : mlir::vortex::impl::ConvertTileToGPUPassBase<ConvertTileToGPUPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    SmallVector<KernelOp> phases;
    auto lower = [&](KernelOp kernel, const Schedule &schedule) {
      phases.push_back(kernel);
      return kernel.getContinued()
                 ? success()
                 : lowerKernels(std::exchange(phases, {}), schedule);
    };
    if (failed(forEachKernel(function, lower)))
      return signalPassFailure();
    IRRewriter rewriter(function);
    (void)runRegionDCE(rewriter, function.getBody());

    WalkResult walk = function.walk([](Operation *op) -> WalkResult {
      if (!isa_and_present<TileDialect>(op->getDialect()))
        return success();
      return op->emitOpError() << "is left from an earlier level";
    });
    if (walk.wasInterrupted())
      signalPassFailure();
  }
};
} // namespace
