//===- StageFragments.cpp - One lane's part of the ops on stages ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StageFragments.h"

#include "WarpgroupMma.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

Layout tile::getAccumulatorLayout(VectorType type) {
  Layout layout(type.getRank() - 2);
  layout.append({AxisLayout::get(8, 4, 1), AxisLayout::get(4, 1, 2)});
  return layout;
}

int64_t tile::locateSum(const Fragment &sums, int64_t m, int64_t n, int64_t i) {
  return (m / 8 + i / 2) * sums.shape.back() + n / 4 + i % 2;
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

static Fragment buildWgmmas(ImplicitLocOpBuilder &b, StageMatmulOp op,
                            Fragment sums) {
  auto getSum = [&](int64_t i) -> Value & {
    return sums.elements[locateSum(sums, 0, i / 4 * 8, i % 4)];
  };
  SmallVector<Value> ordered;
  for (int64_t i : llvm::seq(sums.size()))
    ordered.push_back(getSum(i));
  buildWarpgroupMmas(b, op, ordered);
  for (int64_t i : llvm::seq(sums.size()))
    getSum(i) = ordered[i];
  return sums;
}

Fragment tile::buildStageMatmul(ImplicitLocOpBuilder &b, StageMatmulOp op,
                                Value lane, Fragment sums) {
  return op.getWarpgroup() ? buildWgmmas(b, op, std::move(sums))
                           : buildMmaSyncs(b, op, lane, std::move(sums));
}

Fragment tile::buildAwaitMatmul(ImplicitLocOpBuilder &b, Fragment sums) {
  buildWarpgroupWait(b, sums.elements);
  return sums;
}

//===----------------------------------------------------------------------===//
// Epilogues
//===----------------------------------------------------------------------===//

void tile::orderByStores(Block &block) {
  // Loads stay ahead, where their latencies overlap, unless they would take
  // more registers than a bias row does.
  constexpr int64_t kMostLoadedBytes = 256;
  int64_t loadedBytes = 0;
  for (auto load : block.getOps<vector::MaskedLoadOp>()) {
    // A lone element takes one register, and its index another.
    int64_t elements = load.getType().getNumElements();
    loadedBytes +=
        elements == 1 ? 8 : elements * getElementBytes(load.getType());
  }
  auto isMovable = [&](Operation &op) {
    if (auto load = dyn_cast<vector::MaskedLoadOp>(op))
      return loadedBytes > kMostLoadedBytes &&
             llvm::none_of(load.getBase().getUsers(), [](Operation *user) {
               return hasEffect<MemoryEffects::Write>(user);
             });
    return isPure(&op) && op.getNumRegions() == 0 &&
           !op.hasTrait<OpTrait::IsTerminator>();
  };

  SmallVector<Operation *> ops(llvm::make_pointer_range(block));
  DenseSet<Operation *> pending;
  for (Operation *op : ops)
    if (isMovable(*op))
      pending.insert(op);
  auto fixed = llvm::filter_to_vector(
      ops, [&](Operation *op) { return !pending.contains(op); });

  std::function<void(Operation *, Operation *)> place = [&](Operation *op,
                                                            Operation *before) {
    op->walk([&](Operation *nested) {
      for (Value operand : nested->getOperands())
        if (Operation *producer = operand.getDefiningOp();
            pending.erase(producer))
          place(producer, before);
    });
    if (op != before)
      op->moveBefore(before);
  };
  for (Operation *op : fixed)
    place(op, op);
  // What is left is dead, but must still follow its operands.
  for (Operation *op : ops)
    if (pending.erase(op))
      place(op, block.getTerminator());
}
