//===- FuseChains.cpp - Decide which loops share a kernel -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fusion.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Interfaces/ViewLikeInterface.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/FoldOps.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Vortex/IR/Unfused.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEFUSECHAINSPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

//===----------------------------------------------------------------------===//
// Dependences
//===----------------------------------------------------------------------===//

/// Whether `op` may stand anywhere between its operands and its users.
static bool isFloating(Operation *op) {
  return op->getNumRegions() == 0 && !op->hasTrait<OpTrait::IsTerminator>() &&
         (isa<AllocOp>(op) || isMemoryEffectFree(op));
}

/// The argument or allocation whose memory `value` stands for.
static Value getMemory(Value value) {
  while (isa_and_present<ToMemRefOp, ToVTensorOp, ViewLikeOpInterface>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The values from outside `op` that it needs, through any floating ops.
static SetVector<Value> getInputs(Operation *op) {
  SetVector<Value> inputs(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  for (size_t i = 0; i < inputs.size(); ++i)
    if (Operation *source = inputs[i].getDefiningOp();
        source && isFloating(source))
      inputs.insert_range(source->getOperands());
  return inputs;
}

namespace {
/// Numbers the ops of a function that have effects, and says which of them a
/// later op must follow.
class History {
public:
  static constexpr int64_t kStart = -1;

  /// Notes that `op` has its effects at `time`.
  void record(Operation *op, int64_t time) {
    auto raise = [&](DenseMap<Value, int64_t> &times, Value value) {
      int64_t &latest = times.try_emplace(value, time).first->second;
      latest = std::max(latest, time);
    };
    for (Value input : getInputs(op))
      raise(lastUse, getMemory(input));
    for (Value result : op->getResults())
      raise(lastChange, result);
    if (std::optional<SmallVector<Value>> written = getWritten(op))
      for (Value memory : *written)
        raise(lastChange, memory);
    else
      lastUnknown = time;
    end = std::max(end, time);
  }

  /// The last time at which something that `op` uses was made or written.
  int64_t getLastChange(Operation *op) const {
    int64_t time = lastUnknown;
    for (Value input : getInputs(op))
      time = std::max(time, lastChange.lookup_or(getMemory(input), kStart));
    return time;
  }

  /// The last time whose op cannot change places with `op`.
  int64_t getLastConflict(Operation *op) const {
    std::optional<SmallVector<Value>> written = getWritten(op);
    if (!written)
      return end;
    int64_t time = getLastChange(op);
    for (Value memory : *written)
      time = std::max(time, lastUse.lookup_or(memory, kStart));
    return time;
  }

private:
  /// Gives nothing if that is not known.
  static std::optional<SmallVector<Value>> getWritten(Operation *op) {
    auto effects = getEffectsRecursively(op);
    if (!effects)
      return std::nullopt;
    SmallVector<Value> written;
    for (const MemoryEffects::EffectInstance &effect : *effects) {
      if (isa<MemoryEffects::Read, MemoryEffects::Allocate>(effect.getEffect()))
        continue;
      if (!effect.getValue())
        return std::nullopt;
      written.push_back(getMemory(effect.getValue()));
    }
    return written;
  }

  DenseMap<Value, int64_t> lastUse, lastChange;
  int64_t lastUnknown = kStart;
  int64_t end = kStart;
};
} // namespace

static SmallVector<Operation *> getOrderedOps(Block &body) {
  SmallVector<Operation *> ops;
  for (Operation &op : body)
    if (!isFloating(&op))
      ops.push_back(&op);
  return ops;
}

//===----------------------------------------------------------------------===//
// Producers move down to their consumer
//===----------------------------------------------------------------------===//

/// Whether all that `producer` makes is temporaries for `consumer`, which take
/// longer to write and read back than its own operands take to read.
static bool isBetterLate(RowsOp producer, RowsOp consumer) {
  int64_t saved = 0;
  for (Operation &op : *producer.getBody()) {
    if (isa<FoldOp>(op))
      return false;
    if (auto gather = dyn_cast<GatherOp>(op); gather && gather.getFrom())
      saved -= TileBuffer(gather.getBuffer().getType()).getTileBytes();
    auto store = dyn_cast<StoreOp>(op);
    if (!store)
      continue;
    auto isOwn = [&](Operation *user) {
      return user == store || user->getParentOp() == consumer;
    };
    if (!store.getBuffer().getDefiningOp<AllocOp>() ||
        !llvm::all_of(store.getBuffer().getUsers(), isOwn))
      return false;
    saved += 2 * TileBuffer(store.getBuffer().getType()).getTileBytes();
  }
  return saved > 0;
}

/// Merges each loop that makes large temporaries into their only user, so that
/// a cut falls where the values are small.
static void sinkProducers(Block &body) {
  History history;
  SmallVector<Operation *> ops = getOrderedOps(body);
  DenseMap<Value, int64_t> timeOfStore;
  for (auto [index, op] : llvm::enumerate(ops)) {
    auto now = static_cast<int64_t>(index);
    if (auto rows = dyn_cast<RowsOp>(op)) {
      SetVector<int64_t> sources;
      for (GatherOp gather : rows.getOps<GatherOp>())
        if (timeOfStore.contains(gather.getBuffer()))
          sources.insert(timeOfStore[gather.getBuffer()]);
      for (int64_t time : sources) {
        auto producer = cast_if_present<RowsOp>(ops[time]);
        if (!producer || history.getLastChange(producer) > time ||
            !isBetterLate(producer, rows))
          continue;
        std::string reason;
        RowsOp merged = buildMergedRows(producer, rows, reason);
        if (!merged)
          continue;
        merged->moveBefore(rows);
        std::exchange(rows, merged).erase();
        std::exchange(ops[time], nullptr)->erase();
      }
      op = rows;
      for (StoreOp store : rows.getOps<StoreOp>())
        timeOfStore[store.getBuffer()] = now;
    }
    history.record(op, now);
  }
}

//===----------------------------------------------------------------------===//
// Each loop moves up into the first kernel that can take it
//===----------------------------------------------------------------------===//

/// Moves the floating ops that `rows` needs above it.
static void hoistInputs(RowsOp rows) {
  SmallVector<Operation *> late;
  for (Value input : getInputs(rows))
    if (Operation *source = input.getDefiningOp();
        source && rows->isBeforeInBlock(source))
      late.push_back(source);
  llvm::sort(late,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  for (Operation *source : late)
    source->moveBefore(rows);
}

namespace {
class KernelFormer {
public:
  void run(Block &body) {
    for (Operation *op : getOrderedOps(body))
      if (auto rows = dyn_cast<RowsOp>(op); !rows || !place(rows))
        append(op);
  }

private:
  void append(Operation *op) {
    auto time = static_cast<int64_t>(steps.size());
    steps.push_back(op);
    history.record(op, time);
    if (auto rows = dyn_cast<RowsOp>(op))
      timesOfTable[rows.getTable()].push_back(time);
  }
  bool mergeInto(int64_t time, RowsOp rows, std::string &reason);
  bool place(RowsOp rows);

  /// The ops that are left, in their order.
  SmallVector<Operation *> steps;
  History history;
  DenseMap<Value, SmallVector<int64_t>> timesOfTable;
};
} // namespace

bool KernelFormer::mergeInto(int64_t time, RowsOp rows, std::string &reason) {
  RowsOp merged = buildMergedRows(cast<RowsOp>(steps[time]), rows, reason);
  if (!merged)
    return false;
  history.record(rows, time);
  rows.erase();
  std::exchange(steps[time], merged)->erase();
  hoistInputs(merged);
  return true;
}

/// Merges `rows` into an earlier loop, or says why it cannot be.
bool KernelFormer::place(RowsOp rows) {
  int64_t conflict = history.getLastConflict(rows);
  ArrayRef<int64_t> times = timesOfTable[rows.getTable()];
  times = times.drop_front(llvm::lower_bound(times, conflict) - times.begin());

  // Trying every kernel in between would take quadratic time.
  constexpr size_t kMaxTries = 3;
  std::string reason, ignored;
  for (int64_t time : times.take_front(kMaxTries - 1))
    if (mergeInto(time, rows, time == times.front() ? reason : ignored))
      return true;
  if (times.size() >= kMaxTries && mergeInto(times.back(), rows, ignored))
    return true;

  // Nothing could spare the cut after an append, so it gets no remark.
  if (times.empty() && conflict != History::kStart)
    if (auto cause = dyn_cast<RowsOp>(steps[conflict]);
        cause && !cause.getTable().getDefiningOp<SlotLinesOp>())
      reason = "it depends on an op that runs over other pages";
  if (!reason.empty())
    emitRemark(rows.getLoc()) << "this op starts a new kernel: " << reason;
  return false;
}

namespace {
struct TileFuseChainsPass
    : tile::impl::TileFuseChainsPassBase<TileFuseChainsPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.getBody().hasOneBlock() ||
        function.getOps<RowsOp>().empty() ||
        function->hasAttr(kUnfusedAttrName))
      return;
    Block &body = function.front();
    inlineBatchedWork(function);
    sinkProducers(body);
    KernelFormer().run(body);
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
      if (isa<AllocOp, ToMemRefOp, RowTableOp>(op) && op.use_empty())
        op.erase();
  }
};
} // namespace
