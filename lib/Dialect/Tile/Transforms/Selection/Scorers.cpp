//===- Scorers.cpp - What a joined step takes over from scoring -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scorers.h"

#include "Fusion/Fusion.h"
#include "Overlap.h"
#include "Schedule/FoldShares.h"
#include "Schedule/Schedule.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "vortex/Dialect/Tile/Utils/Layout.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// With more for each page, the block of a long row would fall far behind.
static constexpr int64_t kMostBriefBytes = 32;

/// The kernel before `op`, if nothing with an effect comes between them.
static std::optional<RowsKernel> findKernelBefore(Operation *op) {
  do
    op = op->getPrevNode();
  while (op && isMemoryEffectFree(op));
  return RowsKernel::get(op);
}

/// Rows may share pages, so only a launch orders what they do to a pool.
static bool touchesPools(RowsOp rows) {
  auto isPaged = [](auto op) { return op.getFormat() == Format::Paged; };
  return llvm::any_of(rows.getOps<GatherOp>(), isPaged) ||
         llvm::any_of(rows.getOps<StoreOp>(), isPaged);
}

static bool isBrief(const RowsKernel &kernel) {
  return !touchesPools(kernel.rows) &&
         kernel.getPositionBytes() <= kMostBriefBytes &&
         kernel.tile.front() >= kWarpLanes &&
         kernel.axes.countInnerSteps(kernel.tile) == 1 &&
         (!kernel.axes.fold.op || hasSmallState(kernel.axes.fold.op));
}

/// Builds, after `kernel`, a copy that has only the fold and reads what the
/// original stores. Gives null if that would still need a pool.
static KernelOp buildLoneFold(KernelOp kernel) {
  OpBuilder b(kernel.getContext());
  b.setInsertionPointAfter(kernel);
  auto copy = cast<KernelOp>(b.clone(*kernel));
  RowsOp rows = *copy.getOps<RowsOp>().begin();
  b.setInsertionPointToStart(rows.getBody());
  bool isReadable = true;
  for (StoreOp store : llvm::make_early_inc_range(rows.getOps<StoreOp>())) {
    Value stored = store.getValue(), buffer = store.getBuffer();
    if (store.getFormat() == Format::Ragged) {
      isReadable &= !store.getFirstLine() && store.getOffsets().empty() &&
                    llvm::count_if(buffer.getUsers(), [&](Operation *user) {
                      return kernel->isAncestor(user);
                    }) == 1;
      stored.replaceAllUsesWith(GatherOp::create(b, store.getLoc(),
                                                 store.getValue().getType(),
                                                 Format::Ragged, buffer, rows));
    }
    store.erase();
  }
  simplifyRows(rows);
  if (isReadable && !touchesPools(rows))
    return copy;
  copy.erase();
  return {};
}

/// A given schedule is for the kernel as it is, with a launch of its own.
static bool hasGivenSchedule(const RowsKernel &kernel) {
  return kernel.op->hasAttr(kGivenScheduleAttrName);
}

static std::optional<RowsKernel> getRescheduled(KernelOp kernel,
                                                const Target &target) {
  if (failed(reschedule(kernel, target)))
    return std::nullopt;
  return RowsKernel::get(kernel);
}

namespace {
/// Walks back from a selection. Blocks wait only for the launch before theirs,
/// so each may be in any of the kernels that they take over.
class Collector {
public:
  Collector(TopKOp topk, const RowsKernel &reader)
      : topk(topk), reader(reader) {}

  Scorers run();

private:
  bool keepsRowsApart(Value buffer);
  bool keepsRowsApart(const RowsKernel &kernel);
  bool canTake(const RowsKernel &kernel);
  bool writesForReader(const RowsKernel &kernel);
  std::optional<RowsKernel> takeFold(RowsKernel kernel);

  TopKOp topk;
  const RowsKernel &reader;
  Scorers scorers;
  /// The size of a tile in each part of the workspace, by where that starts.
  DenseMap<Value, int64_t> tileBytes;
};
} // namespace

/// Temporaries take turns in a part of the workspace. A row's place there stays
/// its own only if their tiles have one size, which the first to come here
/// sets.
bool Collector::keepsRowsApart(Value buffer) {
  if (auto overwriting = buffer.getDefiningOp<memref::ReinterpretCastOp>())
    buffer = overwriting.getSource();
  auto view = buffer.getDefiningOp<memref::ViewOp>();
  if (!view)
    return true;
  int64_t bytes = TileBuffer(view.getType()).getTileBytes();
  return tileBytes.try_emplace(view.getByteShift(), bytes).first->second ==
         bytes;
}

bool Collector::keepsRowsApart(const RowsKernel &kernel) {
  SmallVector<Value> buffers;
  for (auto gather : kernel.axes.gathers)
    buffers.push_back(gather.op.getBuffer());
  for (auto store : kernel.axes.stores)
    buffers.push_back(store.op.getBuffer());
  if (FoldOp fold = kernel.axes.fold.op)
    llvm::append_range(buffers, fold.getOutputs());
  return llvm::all_of(buffers, [&](Value x) { return keepsRowsApart(x); });
}

// More warps would leave each too few registers.
bool Collector::canTake(const RowsKernel &kernel) {
  int64_t warps = reader.schedule.warps;
  return RowsOp(kernel.rows).getTable() == topk.getTable() &&
         kernel.schedule.warps >= warps &&
         kernel.countSharedBytes(warps) <=
             kernel.schedule.target->maxSharedBytesPerBlock &&
         keepsRowsApart(kernel);
}

bool Collector::writesForReader(const RowsKernel &kernel) {
  for (auto store : kernel.axes.stores)
    for (Operation *user : store.op.getBuffer().getUsers())
      if (reader.op->isAncestor(user))
        return true;
  return false;
}

/// A block merges a row's states sooner than the whole device does. Gives what
/// is left of `kernel`, or nothing if the fold has to stay in it.
std::optional<RowsKernel> Collector::takeFold(RowsKernel kernel) {
  const Target &target = *kernel.schedule.target;
  if (kernel.axes.stores.empty() || hasGivenSchedule(kernel))
    return std::nullopt;
  KernelOp lone = buildLoneFold(kernel.op);
  if (!lone)
    return std::nullopt;
  std::optional<RowsKernel> fold = getRescheduled(lone, target);
  if (!fold || !isBrief(*fold) || !canTake(*fold)) {
    lone.erase();
    return std::nullopt;
  }
  scorers.brief.push_back(std::move(*fold));
  kernel.axes.fold.op.erase();
  simplifyRows(kernel.rows);
  return getRescheduled(kernel.op, target);
}

Scorers Collector::run() {
  if (!topk.getTable().getDefiningOp<CsrTableOp>() || !canReadEarly(topk) ||
      !reader.foldsIntoArguments() || !keepsRowsApart(reader) ||
      !keepsRowsApart(topk.getScores()))
    return {};
  // A block reads its row's bounds early, so one of our launches must be left.
  std::optional<RowsKernel> last = findKernelBefore(topk);
  while (last && !hasGivenSchedule(*last) && isBrief(*last) && canTake(*last) &&
         isa_and_present<KernelOp>(findPreviousLaunch(last->op))) {
    scorers.brief.push_back(*last);
    last = findKernelBefore(last->op);
  }
  if (last && last->axes.fold.op && canTake(*last))
    last = takeFold(*last);
  if (last && canTake(*last) && !writesForReader(*last))
    scorers.streaming = std::move(last);
  std::reverse(scorers.brief.begin(), scorers.brief.end());
  return std::move(scorers);
}

Scorers Scorers::collect(TopKOp topk, const RowsKernel &reader) {
  return Collector(topk, reader).run();
}
