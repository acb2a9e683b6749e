//===- FoldMerge.cpp - Merging the parts of a row's fold ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "FoldMerge.h"

#include "Lanes/Lanes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

// A worker has two counters, which launches use in turn, and a word that says
// whose turn it is. Each launch clears the next one's. Had the last to arrive
// reset its own, a table that is not valid could leave it half counted for
// good.
static constexpr int64_t kParityWord = 2;

FoldMerger::FoldMerger(ImplicitLocOpBuilder &b, KernelOp kernel,
                       const Schedule &schedule, TableOpInterface table,
                       FoldOp fold, int64_t team, Value lane)
    : FoldStates(b, *schedule.target, fold, lane), kernel(kernel),
      schedule(schedule), table(table), teamsPerBlock(schedule.warps / team),
      numChunks(llvm::divideCeilSigned(numElements, lanes * width)),
      warp(ib.rem(kernel.getWorker(), schedule.warps)),
      block(ib.div(kernel.getWorker(), schedule.warps)),
      numBlocks(ib.div(kernel.getNumWorkers(), schedule.warps)),
      counters(fold.getPartials().back()) {}

Value FoldMerger::buildParity() {
  return memref::LoadOp::create(b, counters,
                                locateWord(kernel.getWorker(), kParityWord));
}

void FoldMerger::start(Value row) {
  Value worker = kernel.getWorker();
  parity = buildParity();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(fold);
  Value team = ib.div(worker, schedule.warps / teamsPerBlock);
  fold.getSlotMutable().assign(buildSlot(team, row));
}

/// Where team number `team` leaves its state for `row`. The blocks' own slots
/// come first, two for each.
Value FoldMerger::buildSlot(Value team, Value row) {
  return ib.add(ib.mul(numBlocks, 2), ib.add(team, row));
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
    SmallVector<Value> word = locateWord(owner, ib.fromInteger(parity));
    Value one = ib.cast(1, i32);
    buildFence();
    Value earlier = memref::AtomicRMWOp::create(b, arith::AtomicRMWKind::addi,
                                                one, counters, word);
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

/// A row past the table's end is taken for the last.
Value FoldMerger::buildSafeRow(Value row) {
  return ib.min(row, ib.sub(table.buildNumRows(b), 1));
}

FoldMerger::Round FoldMerger::buildRound(const Stretches &stretches,
                                         Value firstRow) {
  Value numRows = table.buildNumRows(b), row = ib.add(firstRow, lane);
  Value hasRows = ib.lt(0, numRows), safeRow = buildSafeRow(row);
  Value begin = buildIfOrElse(b, hasRows, ib.get(0),
                              [&] { return table.buildRowBegin(b, safeRow); });
  Value end = buildIfOrElse(b, hasRows, ib.get(0),
                            [&] { return table.buildRowEnd(b, safeRow); });
  Value gaps = ib.mul(row, stretches.gap);
  auto findTeam = [&](Value position) {
    Value team = ib.div(ib.add(position, gaps), ib.max(stretches.size, 1));
    return ib.min(team, ib.sub(ib.mul(numBlocks, teamsPerBlock), 1));
  };
  // An empty row belongs to the team in whose stretch it starts.
  Value firstTeam = findTeam(begin),
        lastTeam = findTeam(ib.max(begin, ib.sub(end, 1)));
  Value ownTeams = ib.mul(block, teamsPerBlock);
  Value low = ib.max(firstTeam, ownTeams);
  Value high = ib.min(lastTeam, ib.add(ownTeams, teamsPerBlock - 1));
  Value firstBlock = ib.div(firstTeam, teamsPerBlock);
  Value isEmpty = ib.le(end, begin);
  Value needsMerge = ib.bitAnd(ib.lt(row, numRows), ib.le(low, high));
  if (teamsPerBlock == schedule.warps)
    needsMerge =
        ib.bitAnd(needsMerge, ib.bitOr(isEmpty, ib.lt(firstTeam, lastTeam)));

  Value lastStart = ib.sub(ib.mul(lastTeam, stretches.size), gaps);
  Value leastEnd = ib.select(isEmpty, end, ib.add(ib.max(begin, lastStart), 1));
  Value mostEnd = ib.select(isEmpty, end, ib.add(lastStart, stretches.size));

  Type i32 = b.getI32Type();
  return {firstRow,
          begin,
          leastEnd,
          mostEnd,
          ib.cast(low, i32),
          ib.cast(ib.select(isEmpty, 0, ib.add(ib.sub(high, low), 1)), i32),
          ib.cast(firstBlock, i32),
          ib.cast(ib.sub(ib.div(lastTeam, teamsPerBlock), firstBlock), i32),
          needsMerge,
          ib.bitOr(ib.lt(high, lastTeam), ib.le(numRows, ib.add(row, 1)))};
}

/// The last point before the block's stretches. Any number of empty rows may
/// start at the next.
Value FoldMerger::buildBeforeBlock(const WorkLine &line) {
  return ib.sub(ib.mul(ib.mul(block, teamsPerBlock), line.stretches.size), 1);
}

FoldMerger::Round FoldMerger::buildFirstRound(const WorkLine &line) {
  return buildRound(line.stretches, line.buildSearch(buildBeforeBlock(line)));
}

Value FoldMerger::buildIsCurrent(const WorkLine &line, const Round &first) {
  Value reaches = line.buildReaches(first.firstRow, buildBeforeBlock(line));
  Value own = ib.add(first.firstRow, lane), row = buildSafeRow(own);
  Value begin = table.buildRowBegin(b, row), end = table.buildRowEnd(b, row);
  Value endsAlike =
      ib.bitAnd(ib.le(first.leastEnd, end), ib.le(end, first.mostEnd));
  Value isSame = ib.bitOr(ib.lt(row, own),
                          ib.bitAnd(ib.eq(begin, first.begin), endsAlike));
  // This always holds, but brings the word into L1 for `start`.
  Value word = buildParity();
  Value isParity = ib.le(ib.cast(0, word.getType()), word);
  return ib.bitAnd(ib.bitAnd(reaches, isSame), isParity);
}

scf::IfOp FoldMerger::enterIf(Value condition, bool withElse) {
  auto branch = scf::IfOp::create(b, condition, withElse);
  b.setInsertionPointToStart(branch.thenBlock());
  return branch;
}

/// The chunks of all rows are dealt to the warps in turn, in each block alike.
Value FoldMerger::buildFirstChunk(Value row) {
  Value dealt = ib.rem(ib.mul(row, numChunks), schedule.warps);
  return ib.rem(ib.sub(ib.add(warp, schedule.warps), dealt), schedule.warps);
}

/// `parts` holds the numbers of `row`, as indices.
void FoldMerger::buildRow(Value row, const Round &parts) {
  OpBuilder::InsertionGuard guard(b);
  Value firstChunk = buildFirstChunk(row);
  // A block shares at most the row that it begins in, and one that it starts.
  Value ownSlot =
      ib.add(ib.mul(block, 2), ib.select(ib.eq(block, parts.firstBlock), 1, 0));
  forEachPiece(firstChunk, schedule.warps, [&](Value first) {
    Value firstSlot = buildSlot(parts.firstTeam, row);
    States states = buildMergeLoop(
        parts.numTeams, std::min(teamsPerBlock, kBatch),
        [&](Value done, int64_t i) {
          return buildLoad(ib.add(ib.add(firstSlot, done), i), first);
        });
    scf::IfOp branch = enterIf(ib.eq(parts.otherBlocks, 0), /*withElse=*/true);
    buildFinish(states, row, first);
    b.setInsertionPointToStart(branch.elseBlock());
    buildStore(fold.getPartials().drop_back(), ownSlot, first, states);
  });

  enterIf(ib.lt(0, parts.otherBlocks));
  enterIf(ib.eq(buildArrival(parts.firstBlock), parts.otherBlocks));
  forEachPiece(firstChunk, schedule.warps, [&](Value first) {
    auto load = [&](Value done, int64_t i) {
      Value slot = ib.mul(ib.add(parts.firstBlock, done), 2);
      return buildLoad(i == 0 ? ib.add(slot, ib.select(ib.eq(done, 0), 1, 0))
                              : ib.add(slot, 2 * i),
                       first);
    };
    int64_t batch = schedule.target->isGpu() ? kBatch : 1;
    buildFinish(buildMergeLoop(ib.add(parts.otherBlocks, 1), batch, load), row,
                first);
  });
}

/// The warp takes those rows of a round in turn that it has a chunk of.
void FoldMerger::buildOwnRows(Round round) {
  OpBuilder::InsertionGuard guard(b);
  Value firstChunk = buildFirstChunk(ib.add(round.firstRow, lane));
  Value isOwn = ib.bitAnd(round.needsMerge, ib.lt(firstChunk, numChunks));
  std::array numbers{&round.firstTeam, &round.numTeams, &round.firstBlock,
                     &round.otherBlocks};
  if (!schedule.target->isGpu()) {
    enterIf(isOwn);
    for (Value *number : numbers)
      *number = ib.fromInteger(*number);
    buildRow(round.firstRow, round);
    return;
  }

  Type i32 = b.getI32Type();
  Value votes = buildBallot(b, isOwn);
  Value zero = ib.get(0),
        count = ib.fromInteger(math::CtPopOp::create(b, votes));
  auto loop = scf::ForOp::create(b, zero, count, ib.get(1), votes);
  b.setInsertionPointToStart(loop.getBody());
  votes = loop.getRegionIterArg(0);
  Value source = ib.fromInteger(math::CountTrailingZerosOp::create(b, votes));
  for (Value *number : numbers)
    *number =
        ib.fromInteger(buildShuffle(b, *number, source, gpu::ShuffleMode::IDX));
  buildRow(ib.add(round.firstRow, source), round);
  scf::YieldOp::create(b, ib.bitAnd(votes, ib.sub(votes, ib.cast(1, i32))));
}

/// The state takes the way through memory all the same, which lays it out for
/// writing.
void FoldMerger::buildWholeRow() {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointAfter(fold->getParentOp());
  Value row = fold.getRow();
  Value begin = table.buildRowBegin(b, row), end = table.buildRowEnd(b, row);
  Value isWhole =
      ib.bitAnd(ib.eq(fold.getFrom(), begin), ib.eq(fold.getTo(), end));
  enterIf(ib.bitAnd(isWhole, ib.lt(begin, end)));
  if (schedule.target->isGpu())
    SyncOp::create(b);
  Value slot = buildSlot(kernel.getWorker(), row);
  int64_t chunkSize = schedule.target->lanes * width;
  int64_t batch =
      std::min(numChunks, schedule.target->isGpu() ? kBatch / 2 : 1);
  forEachPiece(ib.get(0), batch, [&](Value first) {
    SmallVector<std::tuple<Value, Value, States>> pieces;
    for (int64_t i : llvm::seq(batch)) {
      Value own = ib.add(first, i * chunkSize),
            isInside = ib.lt(own, numElements);
      pieces.emplace_back(own, isInside, buildIfPresent(isInside, [&] {
                            return buildLoad(slot, own);
                          }));
    }
    for (auto &[own, isInside, states] : pieces) {
      OpBuilder::InsertionGuard pieceGuard(b);
      enterIf(isInside);
      buildFinish(states, row, own);
    }
  });
}

void FoldMerger::finish(const Stretches &stretches, const Round &first) {
  if (teamsPerBlock == schedule.warps)
    buildWholeRow();

  bool isGpu = schedule.target->isGpu();
  if (isGpu)
    gpu::BarrierOp::create(b);
  auto loop = scf::WhileOp::create(b, b.getIndexType(), first.pack(),
                                   /*beforeBuilder=*/nullptr,
                                   /*afterBuilder=*/nullptr);
  b.setInsertionPointToStart(loop.getBeforeBody());
  Round round = Round::unpack(loop.getBeforeArguments());
  buildOwnRows(round);
  Value goesOn = ib.eq(buildVoteCount(b, *schedule.target, round.isLast), 0);
  scf::ConditionOp::create(b, goesOn,
                           ib.add(round.firstRow, schedule.target->lanes));
  b.setInsertionPointToStart(loop.getAfterBody());
  scf::YieldOp::create(
      b, buildRound(stretches, loop.getAfterArguments()[0]).pack());
  b.setInsertionPointAfter(loop);

  if (isGpu)
    SyncOp::create(b);
  Value next = ib.bitXor(parity, ib.cast(1, parity.getType()));
  Value worker = kernel.getWorker();
  memref::StoreOp::create(b, next, counters, locateWord(worker, kParityWord));
  memref::StoreOp::create(b, ib.cast(0, parity.getType()), counters,
                          locateWord(worker, ib.fromInteger(next)));

  clearRegions();
}
