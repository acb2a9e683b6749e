//===- TopK.cpp - The kernel that makes a table of the best pages ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Bodies.h"
#include "Lanes/Lanes.h"
#include "Prefetch.h"
#include "RadixSelect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/Utils/Layout.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

using Row = BlockBuilder::Row;
using Values = BlockBuilder::Values;

namespace {
/// Selects from one row at a time, and lists the pages in the kept table.
class TopKBuilder {
protected:
  /// A row, and the `count` pages that it keeps, from `start` on. The used
  /// lines of the last go to word `lengthAt` of `lengths`.
  struct Output {
    Row row;
    Value start, count, lastPageLen, lengthAt;
  };

  TopKBuilder(BlockBuilder &block, TopKOp op, Overlap overlap, Value indices,
              Value lengths, RadixSelect::Shape shape, int64_t most)
      : block(block), b(block.b), ib(b), op(op), overlap(overlap),
        table(op.getTable().getDefiningOp<TableOpInterface>()),
        capacity(block.toWord(b.createOrFold<memref::DimOp>(indices, 0))),
        indices(indices), lengths(lengths),
        pageSize(op.getKept().getType().getPageSize()),
        select(block, op.getScores(), shape, most) {
    if (overlap.prefetches)
      turn = Prefetcher::buildOwnTurn(block);
  }

  Value buildCount(Row row);
  /// `buildGuess` gives the id of a page to prefetch, or else -1.
  void buildPages(const Output &output, function_ref<Value()> buildGuess);
  Value buildNoGuess() { return ib.cast(-1, table.getPageIdType()); }

  BlockBuilder &block;
  ImplicitLocOpBuilder &b;
  IndexBuilder ib;
  TopKOp op;
  Overlap overlap;
  TableOpInterface table;
  Value capacity;
  std::optional<Prefetcher> prefetcher;
  /// When this warp asks for its guesses.
  Value turn;

private:
  Value buildBudget(Value row);
  void buildKeep(const Output &output, Value rank, Value position);
  void buildTurns(Value guess, BlockBuilder::Word first,
                  BlockBuilder::Word last);

  Value indices, lengths;
  int64_t pageSize;
  RadixSelect select;
};
} // namespace

Value TopKBuilder::buildBudget(Value row) {
  Value k = block.get(op.getKAttr().getInt());
  Value budgets = op.getBudgets();
  if (!budgets)
    return k;
  Value isGiven = ib.lt(row, b.createOrFold<memref::DimOp>(budgets, 0));
  Value own = block.buildIf(
      isGiven, k, [&] { return Values{block.load(budgets, row)}; })[0];
  return block.select(block.signedLt(own, 0), 0, block.min(own, k));
}

Value TopKBuilder::buildCount(Row row) {
  auto edges = static_cast<int64_t>(op.getKeepFirst() + op.getKeepLast());
  Value count =
      block.add(buildBudget(row.number), std::min<int64_t>(edges, INT32_MAX));
  if (!op.getRatio().isZero()) {
    Value pages = arith::UIToFPOp::create(b, b.getF32Type(), row.length);
    Value part = arith::MulFOp::create(
        b, pages,
        arith::ConstantFloatOp::create(b, b.getF32Type(), op.getRatio()));
    part = arith::FPToUIOp::create(b, b.getI32Type(), part);
    count = block.max(count, part);
  }
  return block.min(count, row.length);
}

void TopKBuilder::buildKeep(const Output &output, Value rank, Value position) {
  const Row &row = output.row;
  Value id = table.buildPageId(b, row.number,
                               ib.add(row.begin, block.toIndex(position)));
  if (!id.getType().isInteger(32)) {
    Value wide = ib.fromInteger(id);
    Value isTooLarge = ib.lt(INT32_MAX, wide);
    ReportOp::create(b, Fault::PageOutsidePool, wide, isTooLarge);
    id = block.select(isTooLarge, -1, block.toWord(wide));
  }
  Value place = block.add(output.start, rank);
  block.buildIf(block.lt(place, capacity), [&] {
    block.store(id, indices, place);
    if (Value positions = op.getPositions())
      block.store(position, positions, place);
  });
  block.buildIf(block.eq(block.add(rank, 1), output.count), [&] {
    Value isLast = block.eq(block.add(position, 1), row.length);
    block.store(block.select(isLast, output.lastPageLen, pageSize), lengths,
                output.lengthAt);
  });
}

void TopKBuilder::buildTurns(Value guess, BlockBuilder::Word first,
                             BlockBuilder::Word last) {
  if (prefetcher)
    block.buildIf(block.bitAnd(block.le(first, turn), block.le(turn, last)),
                  [&] { prefetcher->buildRequest(guess); });
}

void TopKBuilder::buildPages(const Output &output,
                             function_ref<Value()> buildGuess) {
  Value length = output.row.length;
  Value keepsAll = block.eq(output.count, length);
  Value head = block.select(keepsAll, length, op.getKeepFirstAttr().getInt());
  Value tail = block.select(keepsAll, 0, op.getKeepLastAttr().getInt());
  Value edges = block.add(head, tail);

  Value need = block.sub(output.count, edges);
  // The scores are on their way before any page is asked for.
  RadixSelect::Run run = select.buildStart(
      ib.add(output.row.begin, block.toIndex(head)),
      block.select(block.eq(need, 0), 0, block.sub(length, edges)));
  Value guess = buildGuess();
  buildTurns(guess, 0, 0);
  Value ticks = block.buildIf(block.ne(need, 0), block.get(0), [&] {
    auto keep = [&](Value rank, Value offset) {
      rank = block.add(head, rank);
      buildKeep(output, rank, block.add(head, offset));
    };
    return Values{select.build(
        run, need, keep, [&](Value tick) { buildTurns(guess, tick, tick); })};
  })[0];

  // The last threads do the rest, while the first copy what was selected.
  Value fromLast = block.sub(block.threads - 1, block.thread);
  block.buildFor(fromLast, edges, block.threads, [&](Value i) {
    Value isHead = block.lt(i, head);
    Value rank = block.add(i, block.select(isHead, 0, need));
    Value skipped = block.select(isHead, 0, block.sub(length, edges));
    buildKeep(output, rank, block.add(i, skipped));
  });
  buildTurns(guess, block.add(ticks, 1), Prefetcher::kTurns);
}

//===----------------------------------------------------------------------===//
// A kernel of its own
//===----------------------------------------------------------------------===//

namespace {
/// Blocks take rows in turn, which spreads long neighbours. How much a row
/// keeps does not depend on its scores, so each block works out for itself
/// where its rows start in the new table.
class TableBuilder : TopKBuilder {
public:
  TableBuilder(BlockBuilder &block, TopKOp op, Overlap overlap, CsrTableOp kept)
      : TopKBuilder(block, op, overlap, kept.getIndices(),
                    kept.getLastPageLen(), {}, INT32_MAX),
        kept(kept), scratch(block.allocate(block.lanes, b.getI32Type())) {}

  void build();

private:
  Value buildStart(Value row, Value previousStart);
  void buildRowEnd(const Output &output);
  Output buildOutput(Value number, Value previousStart);
  Value buildWaitAndGuess();

  CsrTableOp kept;
  Value scratch;
};
} // namespace

/// Adds what the rows keep from the block's previous one up to `row`. Only a
/// bad table, which is reported, can make the sum wrap round.
Value TableBuilder::buildStart(Value row, Value previousStart) {
  Value previous = ib.max(ib.sub(row, block.numBlocks), 0);
  Value own = block.buildFor(
      ib.add(previous, block.toIndex(block.thread)), row, block.threads,
      block.get(0), [&](Value other, ValueRange sum) {
        return Values{
            block.add(sum[0], buildCount(block.buildRow(table, other)))};
      })[0];
  return block.min(
      block.add(previousStart, block.buildSums(own, scratch).total), capacity);
}

/// What one thread does for the whole row.
void TableBuilder::buildRowEnd(const Output &output) {
  Value row = output.row.number;
  Value end = block.add(output.start, output.count);
  block.store(block.min(end, capacity), kept.getIndptr(), ib.add(row, 1));
  ReportOp::create(b, Fault::PastCapacity, block.toIndex(block.sub(end, 1)),
                   block.lt(capacity, end));
  table.buildRowCheck(b, row, /*poolTiles=*/Value());
  block.buildIf(block.eq(output.count, 0), [&] {
    // An empty row hands on whatever length it was given.
    Value length = block.get(kept.getType().getPageSize());
    if (auto source = dyn_cast<CsrTableOp>(table.getOperation())) {
      Value given = source.getLastPageLen();
      Value isGiven = ib.lt(row, b.createOrFold<memref::DimOp>(given, 0));
      length = block.buildIf(
          block.bitAnd(isGiven, block.eq(output.row.length, 0)), length,
          [&] { return Values{block.load(given, row)}; })[0];
    }
    block.store(length, kept.getLastPageLen(), row);
  });
}

/// All is zero for a block that has no row. Reads no score, so the new rows'
/// bounds are there before the next kernel starts to look for its share.
TableBuilder::Output TableBuilder::buildOutput(Value number,
                                               Value previousStart) {
  Value zero = block.get(0);
  Values none{ib.get(0), zero, zero, zero, zero};
  Values x = block.buildIf(ib.lt(number, block.numRows), none, [&] {
    Value start = buildStart(number, previousStart);
    Row row = block.buildRow(table, number);
    Output own{row, start, buildCount(row),
               block.toWord(table.buildLastPageLen(b, number)), number};
    block.buildIf(block.eq(block.thread, block.threads - 1),
                  [&] { buildRowEnd(own); });
    return Values{row.begin, row.length, start, own.count, own.lastPageLen};
  });
  return {{number, x[0], x[1]}, x[2], x[3], x[4], number};
}

/// Waits for the scores, and builds the id of a page to prefetch, or else -1.
Value TableBuilder::buildWaitAndGuess() {
  constexpr int64_t kWarpBytes = 8192;
  if (overlap.prefetches)
    prefetcher.emplace(block, op, Prefetcher::buildTeam(block), kWarpBytes,
                       [&](Row row) { return buildCount(row); });
  Values ids = prefetcher ? prefetcher->buildIds() : Values();
  if (overlap.readsEarly)
    buildLaunchWait(b, block.target);
  return prefetcher ? prefetcher->buildGuess(ids, prefetcher->buildScores())
                    : buildNoGuess();
}

// Every block runs the loop at least once, for its wait and its prefetches.
void TableBuilder::build() {
  if (!overlap.readsEarly)
    buildLaunchWait(b, block.target);
  Value end = ib.max(block.numRows, block.numBlocks);
  block.buildFor(block.block, end, block.numBlocks, block.get(0),
                 [&](Value number, ValueRange previousStart) {
                   Output output = buildOutput(number, previousStart[0]);
                   Value none = buildNoGuess();
                   Values guess =
                       block.buildIf(ib.eq(number, block.block), none, [&] {
                         return Values{buildWaitAndGuess()};
                       });
                   buildPages(output, [&] { return guess[0]; });
                   block.buildBarrier();
                   return Values{output.start};
                 });
  block.buildIf(block.bitAnd(ib.eq(block.block, 0), block.eq(block.thread, 0)),
                [&] { block.store(block.get(0), kept.getIndptr(), 0); });
}

void tile::buildTopK(BlockBuilder &block, TopKOp op, Overlap overlap) {
  TableBuilder(block, op, overlap, op.getKept().getDefiningOp<CsrTableOp>())
      .build();
}

//===----------------------------------------------------------------------===//
// Within the kernel that reads the pages
//===----------------------------------------------------------------------===//

/// Such a kernel has few warps, but registers to spare.
static RadixSelect::Shape getRowShape(int64_t warps) {
  return {/*keys=*/warps == 8 ? 32 : 16, /*bins=*/warps < 8 ? 8 : 4};
}

namespace {
/// Each block of a cluster makes the same selection, which spares a barrier.
class RowBuilder : TopKBuilder {
public:
  RowBuilder(BlockBuilder &block, TopKOp op, Overlap overlap, BlockTableOp kept)
      : TopKBuilder(block, op, overlap, kept.getIndices(), kept.getSizes(),
                    getRowShape(block.warps),
                    kept.getIndices().getType().getNumElements()),
        kept(kept) {}

  void build(const RowPlace &place);

private:
  void buildWait(const Output &output);

  BlockTableOp kept;
};
} // namespace

/// A block that has all the scores it needs goes ahead, and does not hold the
/// next kernel back. The last block always waits, so that the kernel ends, and
/// lets the next one start, only after the one before has ended.
void RowBuilder::buildWait(const Output &output) {
  if (!op.getTailRows())
    return buildLaunchWait(b, block.target);
  Value length = output.row.length;
  Value tail = block.toWord(buildTail(b, op, output.row.number));
  Value needsScores =
      block.bitAnd(block.lt(tail, length), block.lt(output.count, length));
  Value isLast = ib.eq(ib.add(block.block, 1), block.numBlocks);
  OpBuilder::InsertionGuard guard(b);
  auto waits = scf::IfOp::create(b, block.bitOr(needsScores, isLast),
                                 /*withElseRegion=*/true);
  b.setInsertionPoint(waits.thenYield());
  buildLaunchWait(b, block.target);
  b.setInsertionPoint(waits.elseYield());
  buildLaunchTrigger(b, block.target);
}

void RowBuilder::build(const RowPlace &place) {
  if (!overlap.readsEarly)
    buildLaunchWait(b, block.target);
  Row row = block.buildRow(table, place.row);
  Output output{row, block.get(0), block.min(buildCount(row), capacity),
                block.toWord(table.buildLastPageLen(b, place.row)),
                ib.get(BlockTableOp::kLastPageLenWord)};
  block.buildIf(block.eq(block.thread, block.threads - 1), [&] {
    block.store(output.count, kept.getSizes(), BlockTableOp::kCountWord);
    block.store(output.lastPageLen, kept.getSizes(), output.lengthAt);
    table.buildRowCheck(b, place.row, /*poolTiles=*/Value());
  });
  if (overlap.prefetches) {
    constexpr int64_t kWarpBytes = 16384;
    Value parts = block.shiftLeft(1, block.toWord(place.partBits));
    // A block that has its row to itself gains nothing from taking turns.
    turn = block.select(block.eq(parts, 1), 0, block.shiftRight(turn, 1));
    // A row that keeps all its pages has no time to fill.
    Value rows = block.select(block.lt(output.count, row.length),
                              block.toWord(block.numRows), 0);
    prefetcher.emplace(block, op,
                       Prefetcher::Team{block.toWord(place.row),
                                        block.toWord(place.part), parts, rows},
                       kWarpBytes, [&](Row) { return output.count; });
  }
  Values ids = prefetcher ? prefetcher->buildIds() : Values();
  block.buildBarrier();
  if (overlap.readsEarly)
    buildWait(output);
  Values bits = prefetcher ? prefetcher->buildScores() : Values();
  buildPages(output, [&] {
    return prefetcher ? prefetcher->buildGuess(ids, bits) : buildNoGuess();
  });
  block.buildBarrier();
}

void tile::buildRowTopK(BlockBuilder &block, TopKOp op, Overlap overlap,
                        const RowPlace &place) {
  RowBuilder(block, op, overlap, op.getKept().getDefiningOp<BlockTableOp>())
      .build(place);
}

int64_t tile::countRowTopKBytes(int64_t warps, int64_t most) {
  return RadixSelect::countBytes(warps * kWarpLanes, getRowShape(warps), most);
}
