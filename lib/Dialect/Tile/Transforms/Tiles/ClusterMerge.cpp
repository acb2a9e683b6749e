//===- ClusterMerge.cpp - Merging a row's fold in shared memory -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ClusterMerge.h"

#include "Lanes/Lanes.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

static constexpr int64_t kWordBytes = 4;
/// A buffer may be padded by this much.
static constexpr int64_t kPaddingBytes = 16;

/// The words of a flat piece.
static int64_t countWords(FoldOp fold, int64_t width) {
  int64_t words = 0;
  for (Type state : fold.getState().getTypes())
    words += cast<ShapedType>(state).getShape() == fold.getShape() ? width : 1;
  return words;
}

/// How many pieces a block receives, at most.
static int64_t countReceived(FoldOp fold, int64_t width) {
  auto pieces = static_cast<int64_t>(
      llvm::PowerOf2Ceil(llvm::product_of(fold.getShape()) / width));
  return std::max(pieces, KernelOp::kMaxRowBlocks);
}

int64_t ClusterMerger::countBytes(FoldOp fold, const Target &target,
                                  int64_t teams) {
  int64_t width = getWidth(fold, target), bytes = 0;
  if (target.hasClusters())
    bytes = countWords(fold, width) * countReceived(fold, width) * kWordBytes;
  for (Type state : fold.getState().getTypes())
    bytes += teams * cast<ShapedType>(state).getNumElements() * kWordBytes +
             kPaddingBytes;
  return bytes;
}

ClusterMerger::ClusterMerger(ImplicitLocOpBuilder &b, KernelOp kernel,
                             const Schedule &schedule, FoldOp fold,
                             int64_t teams, const RowPlace &place, Value lane)
    : FoldStates(b, *schedule.target, fold, lane), kernel(kernel), place(place),
      warps(schedule.warps), teams(teams),
      warp(ib.rem(kernel.getWorker(), warps)),
      thread(ib.add(ib.mul(warp, lanes), lane)) {
  for (OpOperand &partials : llvm::drop_end(fold.getPartialsMutable())) {
    auto type = cast<MemRefType>(partials.get().getType());
    SmallVector<int64_t> shape(type.getShape());
    shape.front() = teams;
    Value own = memref::MemorySpaceCastOp::create(
        b, type.clone(shape), buildBlockBuffer(b, shape, b.getF32Type()));
    partials.set(memref::CastOp::create(b, type, own));
  }
  fold.getSlotMutable().assign(ib.div(warp, warps / teams));
  if (!isOneInteger(kernel.getRowBlocks()))
    prepareExchange();
}

void ClusterMerger::prepareExchange() {
  int64_t words = countWords(fold, width);
  int64_t received = countReceived(fold, width);
  inbox = buildBlockBuffer(b, words * received, b.getF32Type());
  arrival = nvgpu::MBarrierCreateOp::create(
      b, nvgpu::MBarrierGroupType::get(
             b.getContext(), cast<MemRefType>(inbox.getType()).getMemorySpace(),
             /*num_barriers=*/1));
  isCluster = ib.lt(1, kernel.getRowBlocks());
  sliceBits = ib.sub(int64_t{llvm::Log2_64(received)}, place.partBits);
  Value left = ib.sub(numElements / width, ib.shiftLeft(place.part, sliceBits));
  ownPieces = ib.max(ib.min(left, ib.shiftLeft(1, sliceBits)), 0);

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(scf::IfOp::create(b, isCluster).thenBlock());
  auto once = scf::IfOp::create(b, ib.eq(thread, 0));
  NVVM::ClusterArriveRelaxedOp::create(b, /*aligned=*/UnitAttr());
  b.setInsertionPointToStart(once.thenBlock());
  nvgpu::MBarrierInitOp::create(b, arrival, ib.get(1), ib.get(0), Value());
  NVVM::FenceMbarrierInitOp::create(b);
}

// Bytes may come in before this: the phase lasts until the one arrival is made.
// It follows a barrier because ptxas has the whole warp initialise the
// mbarrier, which racecheck takes for a race with an arrival right after it.
void ClusterMerger::buildExpect() {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(
      scf::IfOp::create(b, ib.eq(thread, 0)).thenBlock());
  Value bytes = ib.mul(ib.shiftLeft(ownPieces, place.partBits),
                       countWords(fold, width) * kWordBytes);
  nvgpu::MBarrierArriveExpectTxOp::create(b, arrival, bytes, ib.get(0),
                                          Value());
}

/// Where in the inbox a word of piece number `piece` of the slice lies.
Value ClusterMerger::locate(int64_t word, Value sender, Value piece) {
  return ib.add(ib.add(ib.shiftLeft(sender, sliceBits), piece),
                word * countReceived(fold, width));
}

void ClusterMerger::buildSend(ValueRange words, Value piece) {
  Type i32 = b.getI32Type();
  Value owner = ib.shiftRight(piece, sliceBits);
  Value inSlice = ib.sub(piece, ib.shiftLeft(owner, sliceBits));
  auto buildTheirs = [&](Value address) -> Value {
    auto getPointer = [&](NVVM::NVVMMemorySpace space) {
      return b.getType<LLVM::LLVMPointerType>(static_cast<unsigned>(space));
    };
    Value own = LLVM::IntToPtrOp::create(
        b, getPointer(NVVM::NVVMMemorySpace::Shared), ib.cast(address, i32));
    return LLVM::PtrToIntOp::create(
        b, i32,
        NVVM::MapaOp::create(b,
                             getPointer(NVVM::NVVMMemorySpace::SharedCluster),
                             own, ib.cast(owner, i32)));
  };
  Value start =
      buildTheirs(memref::ExtractAlignedPointerAsIndexOp::create(b, inbox));
  Value barrier =
      buildTheirs(nvgpu::MBarrierGetOp::create(b, i32, arrival, ib.get(0)));
  for (auto [i, word] : llvm::enumerate(words)) {
    Value index = locate(static_cast<int64_t>(i), place.part, inSlice);
    Value to = ib.add(start, ib.cast(ib.mul(index, kWordBytes), i32));
    NVVM::InlinePtxOp::create(b, TypeRange(), ValueRange{to, word, barrier},
                              ValueRange(),
                              "st.async.shared::cluster.mbarrier::complete_tx::"
                              "bytes.f32 [$0], $1, [$2];",
                              /*predicate=*/Value());
  }
}

// The first thread takes a piece whenever the block is sent any, so the block
// outlasts all that writes to it.
void ClusterMerger::buildReceive() {
  OpBuilder::InsertionGuard guard(b);
  Type i32 = b.getI32Type();
  auto loop = scf::ForOp::create(b, thread, ownPieces, ib.get(warps * lanes));
  b.setInsertionPointToStart(loop.getBody());
  Value barrier = LLVM::IntToPtrOp::create(
      b,
      b.getType<LLVM::LLVMPointerType>(
          static_cast<unsigned>(NVVM::NVVMMemorySpace::Shared)),
      nvgpu::MBarrierGetOp::create(b, i32, arrival, ib.get(0)).getResult());
  Value phase = ib.cast(0, i32), yes = arith::ConstantIntOp::create(b, 1, 1);
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &inner, Location loc, ValueRange) {
        Value isComplete = NVVM::MBarrierTryWaitOp::create(
            inner, loc, inner.getI1Type(), barrier, phase, /*ticks=*/Value(),
            NVVM::MemScopeKind::CLUSTER);
        Value waits = arith::XOrIOp::create(inner, loc, isComplete, yes);
        scf::ConditionOp::create(inner, loc, waits, ValueRange());
      },
      [](OpBuilder &inner, Location loc, ValueRange) {
        scf::YieldOp::create(inner, loc);
      });

  Value piece = loop.getInductionVar();
  // Loads under a condition would each get a branch, so all slots are read.
  Value last = ib.sub(kernel.getRowBlocks(), 1);
  SmallVector<SmallVector<Value>> received(KernelOp::kMaxRowBlocks);
  for (auto [i, words] : llvm::enumerate(received)) {
    Value sender = ib.bitAnd(static_cast<int64_t>(i), last);
    for (int64_t word : llvm::seq(countWords(fold, width)))
      words.push_back(
          memref::LoadOp::create(b, inbox, locate(word, sender, piece)));
  }
  States states =
      buildMergeBatch(kernel.getRowBlocks(), ib.get(0), KernelOp::kMaxRowBlocks,
                      [&](Value, int64_t i) { return received[i]; });
  piece = ib.add(ib.shiftLeft(place.part, sliceBits), piece);
  buildFinish(states, place.row, ib.mul(piece, width));
}

void ClusterMerger::finish(Value busyTeams) {
  auto ifCluster = [&](function_ref<void()> build,
                       function_ref<void()> otherwise = nullptr) {
    OpBuilder::InsertionGuard guard(b);
    if (isCluster) {
      auto branch = scf::IfOp::create(b, isCluster, bool(otherwise));
      b.setInsertionPointToStart(branch.thenBlock());
      build();
      if (otherwise)
        b.setInsertionPointToStart(branch.elseBlock());
    }
    if (otherwise)
      otherwise();
  };
  ifCluster([&] { NVVM::ClusterWaitOp::create(b, /*aligned=*/UnitAttr()); });
  gpu::BarrierOp::create(b);
  ifCluster([&] { buildExpect(); });
  forEachPiece(warp, warps, [&](Value first) {
    auto load = [&](Value done, int64_t i) {
      return buildLoad(ib.add(done, i), first);
    };
    States states = teams <= kBatch
                        ? buildMergeBatch(busyTeams, ib.get(0), teams, load)
                        : buildMergeLoop(busyTeams, kBatch, load);
    ifCluster([&] { buildSend(flatten(states), ib.div(first, width)); },
              [&] { buildFinish(states, place.row, first); });
  });
  ifCluster([&] { buildReceive(); });
  clearRegions();
}
