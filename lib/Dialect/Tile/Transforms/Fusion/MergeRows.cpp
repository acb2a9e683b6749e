//===- MergeRows.cpp - One loop in place of two ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fusion.h"

#include "Kernels/InPlace.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/CSE.h"
#include "vortex/Dialect/Tile/IR/FoldOps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

// A step is unrolled, and keeps what it reads in registers. These bound both,
// and with them the time to compile a kernel.
static constexpr int64_t kMaxComputations = 48;
static constexpr int64_t kMaxScalarOps = 384;
static constexpr size_t kMaxBuffers = 24;
/// A reduction that takes several steps computes its operands again in each, so
/// the work of a nest of them multiplies. `getNestingCost` counts towards this.
static constexpr int64_t kMaxNesting = 8;
/// A larger state leaves no registers for the stores of the same step.
static constexpr int64_t kMaxSharedStateElements = 64;

bool tile::hasFixedTile(RowsOp rows) {
  return rows.getSchedule() && !rows.getScheduleAttr().getTile().empty();
}

double tile::countPoints(Operation *op) {
  double points = 1;
  for (int64_t range : cast<linalg::LinalgOp>(op).getStaticLoopRanges())
    if (ShapedType::isStatic(range))
      points *= static_cast<double>(range);
  return points;
}

static int64_t countTileElements(Value tensor) {
  return llvm::product_of(cast<ShapedType>(tensor.getType())
                              .getShape()
                              .drop_while(ShapedType::isDynamic));
}

/// Stores and folds are what a loop runs for.
static bool isRoot(Operation &op) { return isa<StoreOp, FoldOp>(op); }

//===----------------------------------------------------------------------===//
// The order of reads and writes
//===----------------------------------------------------------------------===//

/// Whether an access covers the whole tile of each of its own positions.
static bool isWhole(Value tensor, TypedValue<MemRefType> buffer) {
  TileBuffer tiles(buffer.getType());
  return countTileElements(tensor) == tiles.getLines() * tiles.getColumns();
}
static bool isWhole(StoreOp store) {
  return !store.getFirstLine() && isWhole(store.getValue(), store.getBuffer());
}
static bool isWhole(GatherOp gather) {
  return gather.getShift() == 0 && isWhole(gather, gather.getBuffer());
}

/// Says why a later `gather` cannot take its tiles straight from `store`.
static StringRef explainReadAfterWrite(StoreOp store, GatherOp gather) {
  if (gather.getShift() != 0)
    return "it reads what is computed for other pages of the row";
  if (!isWhole(store) || !isWhole(gather) ||
      store.getFormat() != gather.getFormat())
    return "it reads other elements than those just written";
  if (store.getValue().getType() != gather.getType())
    return "it reads tiles in another shape than they are made in";
  return {};
}

/// Says why a page cannot be written before the other pages have been read. The
/// caller promises distinct pages for a pool that is stored to, but not for one
/// that is filled.
static StringRef explainWriteAfterRead(GatherOp gather, StoreOp store) {
  if (!isWhole(gather) || !isWhole(store) ||
      store.getFormat() != gather.getFormat() ||
      store.getValue().getDefiningOp<linalg::FillOp>())
    return "it overwrites a pool that may still be read for another page";
  return {};
}

/// Says why the accesses of two loops cannot be interleaved page by page.
static StringRef explainConflict(RowsOp first, RowsOp second) {
  for (FoldOp fold : first.getOps<FoldOp>()) {
    for (GatherOp gather : second.getOps<GatherOp>())
      if (llvm::is_contained(fold->getOperands(), gather.getBuffer()))
        return "it needs a result over the whole row";
    if (!second.getOps<FoldOp>().empty())
      return "a kernel holds one reduction along the row";
  }
  for (StoreOp earlier : first.getOps<StoreOp>()) {
    for (GatherOp gather : second.getOps<GatherOp>())
      if (gather.getBuffer() == earlier.getBuffer())
        if (StringRef reason = explainReadAfterWrite(earlier, gather);
            !reason.empty())
          return reason;
    for (StoreOp store : second.getOps<StoreOp>())
      if (store.getBuffer() == earlier.getBuffer() &&
          (!isWhole(store) || !isWhole(earlier) ||
           store.getFormat() != earlier.getFormat()))
        return "it overwrites a part of what was just written";
  }
  for (GatherOp gather : first.getOps<GatherOp>())
    for (StoreOp store : second.getOps<StoreOp>())
      if (store.getBuffer() == gather.getBuffer())
        if (StringRef reason = explainWriteAfterRead(gather, store);
            !reason.empty())
          return reason;
  return {};
}

//===----------------------------------------------------------------------===//
// What one kernel can hold
//===----------------------------------------------------------------------===//

/// The larger a reduction is, the likelier it is to take several steps.
static int64_t getNestingCost(Operation &op) {
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  if (!structured || structured.getNumReductionLoops() == 0)
    return 0;
  double points = countPoints(&op);
  return 1 + (points > 512) + (points > 4096);
}

static std::string explainSize(RowsOp rows) {
  int64_t computations = 0, scalarOps = 0;
  DenseSet<Value> buffers;
  DenseMap<Operation *, int64_t> nesting;
  for (Operation &op : *rows.getBody()) {
    int64_t below = 0;
    for (Value operand : op.getOperands()) {
      below = std::max(below, nesting.lookup(operand.getDefiningOp()));
      if (isa<MemRefType>(operand.getType()))
        buffers.insert(operand);
    }
    nesting[&op] = below + getNestingCost(op);
    if (nesting[&op] > kMaxNesting)
      return "too many reductions would nest in one kernel";
    if (auto structured = dyn_cast<linalg::LinalgOp>(op);
        structured && !isa<linalg::FillOp>(op)) {
      ++computations;
      scalarOps +=
          llvm::range_size(structured.getBlock()->without_terminator());
    }
  }
  if (computations > kMaxComputations || scalarOps > kMaxScalarOps)
    return llvm::formatv("a kernel holds at most {0} ops on tiles, with {1} "
                         "ops on their elements",
                         kMaxComputations, kMaxScalarOps);
  if (buffers.size() > kMaxBuffers)
    return llvm::formatv("a kernel accesses at most {0} buffers", kMaxBuffers);
  return "";
}

static std::string explainRoots(RowsOp rows) {
  for (StoreOp store : rows.getOps<StoreOp>()) {
    if (!canWriteInOnePiece(store) && findOvertakenGather(store))
      return "a large tile would be overwritten while it is still being read";
    for (FoldOp fold : rows.getOps<FoldOp>())
      for (Value state : fold->getOperands())
        if (isa<TensorType>(state.getType()) &&
            countTileElements(state) > kMaxSharedStateElements)
          return llvm::formatv("a reduction along the row shares a kernel with "
                               "stores only if it has at most {0} elements",
                               kMaxSharedStateElements);
  }
  return "";
}

//===----------------------------------------------------------------------===//
// Merging
//===----------------------------------------------------------------------===//

void tile::simplifyRows(RowsOp rows, function_ref<bool(Operation *)> isGone) {
  auto isUnread = [&](StoreOp store) {
    return store.getBuffer().getDefiningOp<AllocOp>() &&
           llvm::all_of(store.getBuffer().getUsers(), [&](Operation *user) {
             return isa<StoreOp>(user) || (isGone && isGone(user));
           });
  };
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*rows.getBody())))
    if (auto store = dyn_cast<StoreOp>(op);
        store ? isUnread(store) : isOpTriviallyDead(&op))
      op.erase();
  IRRewriter rewriter(rows);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, rows);
}

/// Appends a copy of the body of `source`, which reads from registers what
/// `rows` stores.
static void appendBody(RowsOp rows, RowsOp source) {
  Block *body = rows.getBody();
  DenseMap<Value, SmallVector<StoreOp, 1>> stores;
  for (StoreOp store : rows.getOps<StoreOp>())
    stores[store.getBuffer()].push_back(store);

  auto b = OpBuilder::atBlockEnd(body);
  IRMapping mapping;
  mapping.map(source.getBody()->getArguments(), body->getArguments());
  for (Operation &op : *source.getBody()) {
    auto gather = dyn_cast<GatherOp>(op);
    if (gather && stores.contains(gather.getBuffer()))
      mapping.map(gather.getResult(),
                  stores[gather.getBuffer()].back().getValue());
    else
      b.clone(op, mapping);
  }
  for (StoreOp store : source.getOps<StoreOp>())
    for (StoreOp overwritten : std::exchange(stores[store.getBuffer()], {}))
      overwritten.erase();

  // A store that updates its own pool goes last, when the others have read it.
  SmallVector<Operation *> roots, lastRoots;
  DenseSet<Value> gathered;
  for (GatherOp gather : rows.getOps<GatherOp>())
    gathered.insert(gather.getBuffer());
  for (Operation &op : llvm::make_filter_range(*body, isRoot)) {
    auto store = dyn_cast<StoreOp>(op);
    bool isLast = !store || gathered.contains(store.getBuffer());
    (isLast ? lastRoots : roots).push_back(&op);
  }
  roots.append(lastRoots);
  for (Operation *root : roots)
    root->moveBefore(body, body->end());
}

/// Whether all that the body does to memory is known here.
static bool isPlain(RowsOp rows) {
  return llvm::all_of(*rows.getBody(), [](Operation &op) {
    return isRoot(op) || isa<GatherOp, PeekOp>(op) || isMemoryEffectFree(&op);
  });
}

static StringRef explainLoops(RowsOp first, RowsOp second) {
  if (first.getTable() != second.getTable())
    return "it runs over other pages than the op before it";
  if (hasFixedTile(first) || hasFixedTile(second))
    return "a schedule gives tile sizes, which hold for one op alone";
  if (first.getSchedule() && second.getSchedule() &&
      first.getSchedule() != second.getSchedule())
    return "its schedule differs from that of an op before it";
  if (!isPlain(first) || !isPlain(second))
    return "a loop has other side effects than its gathers and stores";
  return explainConflict(first, second);
}

RowsOp tile::buildMergedRows(RowsOp first, RowsOp second, std::string &reason) {
  reason = explainLoops(first, second);
  if (!reason.empty())
    return {};

  auto merged = cast<RowsOp>(OpBuilder(first).clone(*first));
  if (second.getSchedule()) {
    merged.setScheduleAttr(second.getScheduleAttr());
    merged->setLoc(second.getLoc());
  }
  appendBody(merged, second);
  simplifyRows(merged,
               [&](Operation *user) { return user->getParentOp() == second; });

  reason = explainSize(merged);
  if (reason.empty())
    reason = explainRoots(merged);
  if (reason.empty())
    return merged;
  merged.erase();
  return {};
}
