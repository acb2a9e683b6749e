//===- JoinSelections.cpp - Select where the pages are read ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bodies.h"
#include "Overlap.h"
#include "Scorers.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/Transforms/Selection/Passes.h"
#include "vortex/Dialect/Vortex/IR/Unfused.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEJOINSELECTIONSPASS
#include "vortex/Dialect/Tile/Transforms/Selection/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// A cluster reads this much in a few microseconds. A few longer rows are
/// better spread over the whole device.
static constexpr int64_t kMostRowBytes = 4 << 20;
static constexpr int64_t kMostPages = 4096;

/// The processors end a kernel some microseconds apart. A tail has enough to
/// read meanwhile.
static constexpr int64_t kTailBytes = 64 << 10, kMostTailStages = 4;

/// Rows for each hundred processors.
static constexpr int64_t kSparedWavePercent = 140, kManyRowsPercent = 300;

/// Clusters of over two blocks cannot fill the device, since each must lie in
/// one group of processors. This many in a hundred are sure to find a place.
static constexpr int64_t kClusterPercent = 80;

namespace {
/// Joins one selection with the kernels round it.
class Joiner {
public:
  Joiner(TopKOp topk, RowsKernel reader)
      : topk(topk), reader(std::move(reader)),
        target(*this->reader.schedule.target), b(topk.getLoc(), topk), ib(b),
        mostPages(std::max<int64_t>(topk.getKAttr().getInt() +
                                        topk.getKeepFirstAttr().getInt() +
                                        topk.getKeepLastAttr().getInt(),
                                    1)) {}

  bool isLegal();
  bool isWorthwhile();
  void join(Value processors);

private:
  int64_t countMostPositions() {
    return mostPages * getPageTable(getReadTable()).second;
  }
  TableOpInterface getReadTable() {
    return reader.rows.getTable().getDefiningOp<TableOpInterface>();
  }
  Value buildRowBlocks(Value rows, Value processors);
  Value buildIsLarge(Value rows, Value processors);
  KernelOp cloneKernel(const RowsKernel &kernel, int64_t warps, int64_t stages,
                       Value maxWorkers, Value rowBlocks);
  void buildLaunch(int64_t warps, Value rows, Value rowBlocks);

  TopKOp topk;
  RowsKernel reader;
  Scorers scorers;
  const Target &target;
  ImplicitLocOpBuilder b;
  IndexBuilder ib;
  int64_t mostPages;
};
} // namespace

/// Whether no op but `topk` and those in `kernel` needs the table's contents.
static bool isOnlyReadIn(Value table, TopKOp topk, KernelOp kernel) {
  return llvm::all_of(table.getUsers(), [&](Operation *user) {
    if (auto tokens = dyn_cast<TokenTableOp>(user))
      return isOnlyReadIn(tokens, topk, kernel);
    return user == topk || kernel->isAncestor(user);
  });
}

bool Joiner::isLegal() {
  Value kept = topk.getKept();
  if (!getReadTable() ||
      getPageTable(getReadTable()).first != kept.getDefiningOp())
    return false;
  // A block's table has positions of its own, which no ragged value follows.
  auto isRagged = [](auto use) { return use.op.getFormat() == Format::Ragged; };
  // In the workspace, an output may take the place of budgets that are spent.
  return topk.getTemporary() && !topk.getPositions() &&
         isOnlyReadIn(kept, topk, reader.op) && reader.axes.fold.op &&
         reader.axes.stores.empty() &&
         llvm::none_of(reader.axes.gathers, isRagged) &&
         (hasFixedBudgets(topk) || reader.foldsIntoArguments());
}

bool Joiner::isWorthwhile() {
  int64_t warps = reader.schedule.warps;
  if (topk.getScheduleAttr() || !topk.getRatio().isZero() ||
      mostPages > kMostPages || !llvm::isPowerOf2_64(warps) ||
      countMostPositions() * reader.getPositionBytes() > kMostRowBytes)
    return false;
  int64_t bytes = reader.countSharedBytes(warps) +
                  countRowTopKBytes(warps, mostPages) + 4 * mostPages;
  if (bytes <= target.maxSharedBytesPerBlock)
    return true;
  emitRemark(topk.getLoc())
      << "this selection has a launch of its own: with the op that reads its "
         "pages, it would need "
      << bytes << " bytes of shared memory, but " << target.name << " allows "
      << target.maxSharedBytesPerBlock;
  return false;
}

/// As many as find a place on the device, and have a step for each team.
Value Joiner::buildRowBlocks(Value rows, Value processors) {
  int64_t steps =
      llvm::divideCeilSigned(countMostPositions(), reader.tile.front());
  int64_t teams = reader.countTeams(reader.schedule.warps);
  Value blocks = ib.get(1);
  for (int64_t size = 2; target.hasClusters() && size / 2 * teams < steps &&
                         size <= KernelOp::kMaxRowBlocks;
       size *= 2) {
    Value room = ib.mul(processors, size == 2 ? 100 : kClusterPercent);
    blocks = ib.select(ib.le(ib.mul(rows, size * 100), room), size, blocks);
  }
  return blocks;
}

/// Two small blocks share a processor, so one reads while the other selects or
/// merges. That pays over several waves, or if it spares a nearly empty one.
/// But they are slower on a long row.
Value Joiner::buildIsLarge(Value rows, Value processors) {
  auto isAtMost = [&](int64_t percent) {
    return ib.le(ib.mul(rows, 100), ib.mul(processors, percent));
  };
  Value sparesWave = ib.bitXor(isAtMost(100), isAtMost(kSparedWavePercent));
  return ib.bitXor(isAtMost(kManyRowsPercent), sparesWave);
}

KernelOp Joiner::cloneKernel(const RowsKernel &kernel, int64_t warps,
                             int64_t stages, Value maxWorkers,
                             Value rowBlocks) {
  KernelOp original = kernel.op;
  auto copy = cast<KernelOp>(b.clone(*original));
  copy.getMaxWorkersMutable().assign(maxWorkers);
  copy.getRowBlocksMutable().assign(rowBlocks);
  copy.setScheduleAttr(ScheduleAttr::get(
      b.getContext(), kernel.schedule.tile, kernel.schedule.lanes,
      kernel.schedule.mma, stages, warps, /*blocks=*/1));
  return copy;
}

void Joiner::buildLaunch(int64_t warps, Value rows, Value rowBlocks) {
  OpBuilder::InsertionGuard guard(b);
  Value maxWorkers = ib.mul(ib.mul(rows, rowBlocks), warps);
  auto continueWith = [&](const RowsKernel &scorer) {
    // The reader's rings are idle meanwhile, and make up for the fewer warps.
    // A fold keeps its stages, since its states need shared memory too.
    int64_t stages = scorer.schedule.stages;
    while (stages > 0 && stages < kMostTailStages && !scorer.axes.fold.op &&
           scorer.getRingBytes(stages + 1) <=
               reader.getRingBytes(reader.schedule.stages))
      ++stages;
    cloneKernel(scorer, warps, stages, maxWorkers, rowBlocks)
        .setContinued(true);
  };
  if (scorers.streaming)
    continueWith(*scorers.streaming);
  llvm::for_each(scorers.brief, continueWith);
  KernelOp kernel =
      cloneKernel(reader, warps, reader.schedule.stages, maxWorkers, rowBlocks);

  b.setInsertionPointToStart(kernel.getBody());
  Value indices = buildBlockBuffer(b, mostPages, b.getI32Type());
  Value sizes = buildBlockBuffer(b, 2, b.getI32Type());
  Value kept = BlockTableOp::create(b, topk.getTable(), indices, sizes);
  auto own = cast<TopKOp>(b.clone(*topk));
  own.getKeptMutable().assign(kept);
  for (Operation *user : llvm::to_vector(topk.getKept().getUsers()))
    if (auto tokens = dyn_cast<TokenTableOp>(user);
        tokens && !kernel->isAncestor(tokens))
      replaceAllUsesInRegionWith(tokens, b.clone(*tokens)->getResult(0),
                                 kernel.getBodyRegion());
  replaceAllUsesInRegionWith(topk.getKept(), kept, kernel.getBodyRegion());
}

void Joiner::join(Value processors) {
  scorers = Scorers::collect(topk, reader);
  std::optional<RowsKernel> &scorer = scorers.streaming;
  int64_t large = reader.schedule.warps, small = large / 2;
  bool hasSmall =
      small > 0 && 2 * reader.countTeams(small) == reader.countTeams(large);

  b.setInsertionPoint(scorer ? scorer->op.getOperation() : topk);
  Value rows =
      topk.getTable().getDefiningOp<TableOpInterface>().buildNumRows(b);
  Value rowBlocks = buildRowBlocks(rows, processors);
  Value isLarge = hasSmall ? buildIsLarge(rows, processors)
                           : arith::ConstantIntOp::create(b, 1, 1);
  if (scorer) {
    // Only the first blocks to start have a wait to fill. Those of a cluster
    // would have to wait for each other's scores.
    Value first = ib.select(isLarge, processors, ib.mul(processors, 2));
    Value tailRows = ib.select(ib.eq(rowBlocks, 1), first, 0);
    int64_t step = large * scorer->tile.front();
    int64_t tail = kTailBytes / scorer->getPositionBytes() / step * step;
    scorer->rows.getTailRowsMutable().assign(tailRows);
    scorer->rows.setTail(tail);
    // Otherwise the block has waited before it selects.
    if (scorers.brief.empty()) {
      topk.getTailRowsMutable().assign(tailRows);
      topk.setTail(tail);
    }
  }

  b.setInsertionPoint(reader.op);
  b.setInsertionPointToStart(scf::IfOp::create(b, ib.lt(0, rows)).thenBlock());
  if (hasSmall) {
    auto choice = scf::IfOp::create(b, isLarge, /*withElseRegion=*/true);
    b.setInsertionPointToStart(choice.elseBlock());
    buildLaunch(small, rows, ib.get(1));
    b.setInsertionPointToStart(choice.thenBlock());
  }
  buildLaunch(large, rows, rowBlocks);
  for (RowsKernel &brief : scorers.brief)
    brief.op.erase();
  reader.op.erase();
  topk.erase();
}

namespace {
struct TileJoinSelectionsPass
    : tile::impl::TileJoinSelectionsPassBase<TileJoinSelectionsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function->hasAttr(kUnfusedAttrName))
      return;
    for (TopKOp topk : llvm::to_vector(function.getOps<TopKOp>())) {
      Operation *next = topk->getNextNode();
      while (next && !launches(next))
        next = next->getNextNode();
      std::optional<RowsKernel> reader = RowsKernel::get(next);
      if (!reader)
        continue;
      const Target &target = *reader->schedule.target;
      Value processors = findMarkedArgument(reader->op, kProcessorsAttrName,
                                            IndexType::get(&getContext()));
      if (!processors || !(anyGpu ? target.isGpu() : target.hasClusters()))
        continue;
      Joiner joiner(topk, std::move(*reader));
      if (joiner.isLegal() && joiner.isWorthwhile())
        joiner.join(processors);
    }
  }
};
} // namespace
