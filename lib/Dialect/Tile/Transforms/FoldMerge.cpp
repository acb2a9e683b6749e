//===- FoldMerge.cpp - Merging the parts of a row's fold ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "FoldMerge.h"

#include "Lanes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

#include <numeric>

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// How many states a lane loads at once.
static constexpr int64_t kBatch = 8;

// A worker has two counters, which launches use in turn, and a word that says
// whose turn it is. Each launch clears the next one's. Had the last to arrive
// reset its own, a table that is not valid could leave it half counted for
// good.
static constexpr int64_t kParityWord = 2;

FoldMerger::FoldMerger(ImplicitLocOpBuilder &b, KernelOp kernel,
                       const Schedule &schedule, FoldOp fold, int64_t team,
                       Value lane)
    : b(b), ib(b), kernel(kernel), schedule(schedule), fold(fold),
      teamsPerBlock(schedule.warps / team),
      numElements(llvm::product_of(fold.getShape())),
      width(std::gcd(fold.getShape().empty() ? 1 : fold.getShape().back(),
                     schedule.target->accessBytes / 4)),
      lane(lane), warp(ib.rem(kernel.getWorker(), schedule.warps)),
      block(ib.div(kernel.getWorker(), schedule.warps)),
      numBlocks(ib.div(kernel.getNumWorkers(), schedule.warps)),
      counters(fold.getPartials().back()),
      parity(memref::LoadOp::create(
          b, counters, locateWord(kernel.getWorker(), kParityWord))) {
  for (float value : fold.getIdentity())
    identity.push_back(arith::ConstantOp::create(b, b.getF32FloatAttr(value)));
}

// The blocks' own slots come first, two for each.
Value FoldMerger::buildSlot(Value team, Value row) {
  return ib.add(ib.mul(numBlocks, 2), ib.add(team, row));
}

SmallVector<Value> FoldMerger::inlineRegion(Region &region,
                                            ValueRange arguments) {
  IRMapping mapping;
  mapping.map(region.getArguments(), arguments);
  for (Operation &op : region.front().without_terminator())
    b.clone(op, mapping);
  return llvm::map_to_vector(
      region.front().getTerminator()->getOperands(),
      [&](Value value) { return mapping.lookupOrDefault(value); });
}

static int64_t countElements(Value buffer) {
  return llvm::product_of(
      cast<MemRefType>(buffer.getType()).getShape().drop_front());
}

/// Where in a tile of `buffer` the state's element `first + element` lies.
SmallVector<Value> FoldMerger::buildIndices(Value buffer, Value tile,
                                            Value first, int64_t element) {
  int64_t columns = cast<MemRefType>(buffer.getType()).getShape().back();
  int64_t spread = numElements / countElements(buffer);
  Value own = ib.div(first, spread);
  if (spread > 1 || columns % width == 0)
    return {tile, ib.div(own, columns),
            ib.add(ib.rem(own, columns), element / spread)};
  own = ib.add(own, element);
  return {tile, ib.div(own, columns), ib.rem(own, columns)};
}

FoldMerger::States FoldMerger::buildLoad(Value slot, Value first) {
  States states(width);
  for (Value buffer : fold.getPartials().drop_back()) {
    bool isBroadcast = countElements(buffer) < numElements;
    for (int64_t i : llvm::seq(width)) {
      if (isBroadcast && i > 0) {
        states[i].push_back(states.front().back());
        continue;
      }
      auto load = memref::LoadOp::create(b, buffer,
                                         buildIndices(buffer, slot, first, i));
      // This lets LLVM join the lane's loads into one.
      if (!isBroadcast && i == 0)
        load.setAlignment(4 * width);
      states[i].push_back(load);
    }
  }
  return states;
}

FoldMerger::States FoldMerger::buildMerge(const States &left,
                                          const States &right) {
  States merged;
  for (auto [x, y] : llvm::zip_equal(left, right))
    merged.emplace_back(inlineRegion(
        fold.getMerge(), llvm::to_vector(llvm::concat<const Value>(x, y))));
  return merged;
}

/// Merges `count` states. Those of a batch are loaded together, and are joined
/// in a tree.
FoldMerger::States
FoldMerger::buildMergeLoop(Value count, int64_t batch, Value first,
                           function_ref<Value(Value)> getSlot) {
  // A part that is broadcast is carried once, so that its arithmetic is shared.
  auto forEachCarried = [&](States &states, auto visit) {
    for (auto [part, buffer] : llvm::enumerate(fold.getPartials().drop_back()))
      for (int64_t i : llvm::seq(width))
        if (i == 0 || countElements(buffer) == numElements)
          visit(states[i][part]);
        else
          states[i][part] = states.front()[part];
  };
  auto flatten = [&](States states) {
    SmallVector<Value> flat;
    forEachCarried(states, [&](Value value) { flat.push_back(value); });
    return flat;
  };
  const States empty(width, identity);
  auto unflatten = [&](ValueRange flat) {
    States states = empty;
    forEachCarried(states, [&, next = flat.begin()](Value &value) mutable {
      value = *next++;
    });
    return states;
  };

  Value zero = ib.get(0);
  auto loop = scf::ForOp::create(b, zero, count, ib.get(batch), flatten(empty));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  SmallVector<States> parts;
  for (int64_t i : llvm::seq(batch)) {
    Value index = ib.add(loop.getInductionVar(), i);
    States &part = parts.emplace_back(
        buildLoad(getSlot(ib.min(index, ib.sub(count, 1))), first));
    Value isPresent = ib.lt(index, count);
    for (MutableArrayRef<Value> state : part)
      for (auto [value, none] : llvm::zip_equal(state, identity))
        value = i == 0 ? value : ib.select(isPresent, value, none);
  }
  for (int64_t distance = 1; distance < batch; distance *= 2)
    for (int64_t i = 0; i + distance < batch; i += 2 * distance)
      parts[i] = buildMerge(parts[i], parts[i + distance]);
  scf::YieldOp::create(
      b,
      flatten(buildMerge(unflatten(loop.getRegionIterArgs()), parts.front())));
  return unflatten(loop.getResults());
}

/// Lanes that share an element of a buffer all write it, with the same bits.
void FoldMerger::buildStore(ValueRange buffers, Value tile, Value first,
                            const States &values) {
  for (auto [part, buffer] : llvm::enumerate(buffers))
    for (int64_t i : llvm::seq(countElements(buffer) < numElements ? 1 : width))
      memref::StoreOp::create(b, values[i][part], buffer,
                              buildIndices(buffer, tile, first, i));
}

void FoldMerger::buildFinish(const States &states, Value row, Value first) {
  States outputs;
  for (SmallVector<Value, 3> arguments : states) {
    arguments.push_back(row);
    outputs.emplace_back(inlineRegion(fold.getFinish(), arguments));
  }
  buildStore(fold.getOutputs(), row, first, outputs);
}

/// Calls `build` with the first element of each piece that this lane merges.
void FoldMerger::forEachPiece(Value firstChunk,
                              function_ref<void(Value)> build) {
  OpBuilder::InsertionGuard guard(b);
  int64_t lanes = schedule.target->lanes;
  Value first = ib.mul(ib.add(ib.mul(firstChunk, lanes), lane), width);
  Value end = ib.get(numElements);
  auto loop =
      scf::ForOp::create(b, first, end, ib.get(schedule.warps * lanes * width));
  b.setInsertionPointToStart(loop.getBody());
  build(loop.getInductionVar());
}

/// Counts this warp in, and builds how many came before it. What they wrote
/// earlier may then be read.
Value FoldMerger::buildArrival(Value firstBlock) {
  bool isGpu = schedule.target->isGpu();
  Type i32 = b.getI32Type();
  Value owner = ib.add(ib.mul(firstBlock, schedule.warps), warp);
  if (isGpu)
    SyncOp::create(b);
  auto once =
      scf::IfOp::create(b, i32, ib.eq(lane, 0), /*withElseRegion=*/true);
  {
    OpBuilder::InsertionGuard guard(b);
    // LLVM drops the ordering of a GPU's atomics.
    auto buildFence = [&] {
      if (isGpu)
        LLVM::FenceOp::create(b, LLVM::AtomicOrdering::acq_rel, "device");
    };
    b.setInsertionPointToStart(once.thenBlock());
    Value word = ib.fromInteger(parity);
    buildFence();
    Value earlier = memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::addi,
                                                ib.cast(1, i32), counters,
                                                locateWord(owner, word));
    buildFence();
    scf::YieldOp::create(b, earlier);
    b.setInsertionPointToStart(once.elseBlock());
    scf::YieldOp::create(b, ib.cast(0, i32));
  }
  if (!isGpu)
    return ib.fromInteger(once.getResult(0));
  SyncOp::create(b);
  return ib.fromInteger(
      buildShuffle(b, once.getResult(0), ib.get(0), gpu::ShuffleMode::IDX));
}

void FoldMerger::buildRow(const WorkLine &line, Value row, Value firstChunk) {
  OpBuilder::InsertionGuard guard(b);
  auto enterIf = [&](Value condition, bool withElse = false) {
    auto branch = scf::IfOp::create(b, condition, withElse);
    b.setInsertionPointToStart(branch.thenBlock());
    return branch;
  };
  TableOpInterface table = line.table;
  Value begin = table.buildRowBegin(b, row), end = table.buildRowEnd(b, row);
  Value gaps = ib.mul(row, line.gap);
  auto findTeam = [&](Value position) {
    Value team = ib.div(ib.add(position, gaps), line.share);
    return ib.min(team, ib.sub(ib.mul(numBlocks, teamsPerBlock), 1));
  };
  // An empty row belongs to the team in whose stretch it starts.
  Value firstTeam = findTeam(begin),
        lastTeam = findTeam(ib.max(begin, ib.sub(end, 1)));
  Value ownTeams = ib.mul(block, teamsPerBlock);
  Value low = ib.max(firstTeam, ownTeams);
  Value high = ib.min(lastTeam, ib.add(ownTeams, teamsPerBlock - 1));
  enterIf(ib.le(low, high));

  Value count = ib.select(ib.lt(begin, end), ib.add(ib.sub(high, low), 1), 0);
  Value firstBlock = ib.div(firstTeam, teamsPerBlock);
  Value otherBlocks = ib.sub(ib.div(lastTeam, teamsPerBlock), firstBlock);
  // A block shares at most the row that it begins in, and one that it starts.
  auto getBlockSlot = [&](Value someBlock) {
    return ib.add(ib.mul(someBlock, 2),
                  ib.select(ib.eq(someBlock, firstBlock), 1, 0));
  };
  forEachPiece(firstChunk, [&](Value first) {
    States states =
        buildMergeLoop(count, std::min(teamsPerBlock, kBatch), first,
                       [&](Value i) { return buildSlot(ib.add(low, i), row); });
    scf::IfOp branch = enterIf(ib.eq(otherBlocks, 0), /*withElse=*/true);
    buildFinish(states, row, first);
    b.setInsertionPointToStart(branch.elseBlock());
    buildStore(fold.getPartials().drop_back(), getBlockSlot(block), first,
               states);
  });

  enterIf(ib.lt(0, otherBlocks));
  enterIf(ib.eq(buildArrival(firstBlock), otherBlocks));
  forEachPiece(firstChunk, [&](Value first) {
    States states = buildMergeLoop(
        ib.add(otherBlocks, 1), schedule.target->isGpu() ? kBatch : 1, first,
        [&](Value i) { return getBlockSlot(ib.add(firstBlock, i)); });
    buildFinish(states, row, first);
  });
}

void FoldMerger::run(const WorkLine &line) {
  OpBuilder::InsertionGuard guard(b);
  TableOpInterface table = line.table;
  Value stretch = ib.mul(line.share, teamsPerBlock);
  Value firstRow = line.findRow(ib.mul(block, stretch));
  Value lastRow = line.findRow(ib.sub(ib.mul(ib.add(block, 1), stretch), 1));
  Value endRow = ib.min(ib.add(lastRow, 1), table.buildNumRows(b));
  if (schedule.target->isGpu())
    gpu::BarrierOp::create(b);

  Value next = ib.bitXor(parity, ib.cast(1, parity.getType()));
  Value worker = kernel.getWorker();
  memref::StoreOp::create(b, next, counters, locateWord(worker, kParityWord));
  memref::StoreOp::create(b, ib.cast(0, parity.getType()), counters,
                          locateWord(worker, ib.fromInteger(next)));

  // The chunks of all rows are dealt to the warps in turn, in each block alike.
  auto chunks = static_cast<int64_t>(
      llvm::divideCeil(numElements, schedule.target->lanes * width));
  auto rows = scf::ForOp::create(b, firstRow, endRow, ib.get(1));
  b.setInsertionPointToStart(rows.getBody());
  Value row = rows.getInductionVar();
  Value dealt = ib.rem(ib.mul(row, chunks), schedule.warps);
  Value firstChunk =
      ib.rem(ib.sub(ib.add(warp, schedule.warps), dealt), schedule.warps);
  b.setInsertionPointToStart(
      scf::IfOp::create(b, ib.lt(firstChunk, chunks)).thenBlock());
  buildRow(line, row, firstChunk);

  fold.getOutputsMutable().clear();
  fold.getMerge().getBlocks().clear();
  fold.getFinish().getBlocks().clear();
}
