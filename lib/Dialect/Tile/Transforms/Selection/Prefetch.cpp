//===- Prefetch.cpp - Keeps memory busy during a selection ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Prefetch.h"

#include "Lanes/Lanes.h"
#include "RadixSelect.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

using Values = BlockBuilder::Values;

/// What memory can deliver while a selection runs.
static constexpr int64_t kPrefetchBytes = 16 << 20;
static constexpr int64_t kMostRunsPerWarp = 4;
static constexpr int64_t kMostPageBytes = 1 << 17;
/// How many scores a lane looks at, at most.
static constexpr int64_t kSlots = 8;

static int64_t getPageBytes(TopKOp op) {
  int64_t bytes = 0;
  for (Value pool : op.getPools())
    bytes += TileBuffer(cast<MemRefType>(pool.getType())).getTileBytes();
  return bytes;
}

bool Prefetcher::isWorthwhile(TopKOp op) {
  int64_t bytes = getPageBytes(op);
  return bytes > 0 && bytes <= kMostPageBytes;
}

/// Whether a tile is one run of bytes that Hopper's copy engine can fetch.
static bool isOnePiece(MemRefType pool, const Target &target) {
  TileBuffer tiles(pool);
  return tiles.getAlignment() >= target.accessBytes &&
         pool.getStridesAndOffset().first[pool.getRank() - 2] ==
             tiles.getColumns();
}

/// Asks the copy engine for tile `id`, which is in one piece.
static void buildBulkPrefetch(BlockBuilder &block, Value pool, Value id) {
  ImplicitLocOpBuilder &b = block.b;
  IndexBuilder ib(b);
  auto type = cast<MemRefType>(pool.getType());
  TileBuffer tiles(type);
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  auto global = b.getType<LLVM::LLVMPointerType>(
      static_cast<unsigned>(NVVM::NVVMMemorySpace::Global));

  Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, pool);
  Value head = ib.mul(ib.rem(id, tiles.getHeads()), strides[1]);
  Value page = ib.add(ib.mul(ib.div(id, tiles.getHeads()), strides[0]), head);
  Value address = ib.add(base, ib.mul(page, getElementBytes(type)));
  Value pointer =
      LLVM::IntToPtrOp::create(b, global, ib.cast(address, b.getI64Type()));
  NVVM::CpAsyncBulkPrefetchOp::create(
      b, pointer, block.get(tiles.getTileBytes()), /*l2CacheHint=*/Value());
}

/// Has a group of `lanes` ask for the cache lines of tile `id`, side by side.
/// The copy engine would take its lines one after another.
static void buildLinePrefetches(BlockBuilder &block, Value pool, Value id,
                                int64_t lanes) {
  IndexBuilder ib(block.b);
  auto type = cast<MemRefType>(pool.getType());
  TileBuffer tiles(type);
  int64_t width = block.target.cacheLineBytes / getElementBytes(type);
  int64_t perLine = llvm::divideCeilSigned(tiles.getColumns(), width);
  SmallVector<Value> at{ib.div(id, tiles.getHeads())};
  if (tiles.hasHeads())
    at.push_back(ib.rem(id, tiles.getHeads()));
  block.buildFor(
      block.bitAnd(block.lane, lanes - 1),
      block.get(tiles.getLines() * perLine), lanes, [&](Value word) {
        Value piece = block.toIndex(word);
        at.append(
            {ib.div(piece, perLine), ib.mul(ib.rem(piece, perLine), width)});
        memref::PrefetchOp::create(block.b, pool, at, /*isWrite=*/false,
                                   /*localityHint=*/3, /*isDataCache=*/true);
      });
}

static Value buildQuotient(BlockBuilder &block, BlockBuilder::Word x,
                           BlockBuilder::Word y) {
  Value dividend = block.get(x);
  return block.b.createOrFold<arith::DivUIOp>(dividend, block.max(y, 1));
}

// Blocks without a row share the runs if they are the majority. Otherwise each
// block takes its own row, whose scores and ids it then finds in L1.
Prefetcher::Team Prefetcher::buildTeam(BlockBuilder &block) {
  Value rows = block.toWord(block.ib.min(block.numRows, block.numBlocks));
  Value spare = block.sub(block.toWord(block.numBlocks), rows);
  Value parts = block.max(buildQuotient(block, spare, rows), 1);
  Value number = block.sub(block.toWord(block.block),
                           block.select(block.le(rows, spare), rows, 0));
  Value row = buildQuotient(block, number, parts);
  return {row, block.sub(number, block.mul(row, parts)), parts, rows};
}

Prefetcher::Prefetcher(BlockBuilder &block, TopKOp op, const Team &team,
                       int64_t warpBytes, CountFn buildCount)
    : block(block), op(op), row(block.toIndex(team.row)) {
  ImplicitLocOpBuilder &b = block.b;
  IndexBuilder ib(b);
  auto runsPerWarp = static_cast<int64_t>(llvm::bit_floor<uint64_t>(
      std::clamp<int64_t>(warpBytes / getPageBytes(op), 1, kMostRunsPerWarp)));
  groupLanes = block.lanes / runsPerWarp;

  auto divide = [&](Word x, Word y) { return buildQuotient(block, x, y); };
  int64_t groups = block.warps * runsPerWarp;
  Value group =
      block.add(block.mul(team.part, groups), divide(block.thread, groupLanes));
  Values none{ib.get(0), block.get(0)};
  Values run = block.buildIf(block.lt(team.row, team.rows), none, [&] {
    BlockBuilder::Row whole =
        block.buildRow(op.getTable().getDefiningOp<TableOpInterface>(), row);
    // On average, a run should hold two pages that are kept.
    Value count = buildCount(whole);
    Value runs = block.min(block.mul(team.parts, groups),
                           block.sub(count, block.shiftRight(count, 1)));
    Value stride = divide(whole.length, runs);
    // The runs that the budget allows are spread evenly.
    Value budget =
        block.min(divide(kPrefetchBytes / getPageBytes(op), team.rows), runs);
    Value phase =
        arith::RemUIOp::create(b, block.mul(group, budget), block.max(runs, 1));
    Value isUsed = block.bitAnd(block.lt(group, runs), block.lt(phase, budget));
    Value size = block.min(stride, kSlots * groupLanes);
    return Values{ib.add(whole.begin, block.toIndex(block.mul(group, stride))),
                  block.select(isUsed, size, 0)};
  });
  first = run[0];
  length = run[1];
}

Values Prefetcher::buildSlots(Value otherwise,
                              function_ref<Value(Value)> load) {
  Value offset = block.bitAnd(block.lane, groupLanes - 1);
  Value start = block.ib.add(first, block.toIndex(offset));
  Value left = block.sub(length, offset);
  Values values;
  for (int64_t slot : llvm::seq(kSlots))
    values.append(
        block.buildIf(block.signedLt(slot * groupLanes, left), otherwise, [&] {
          return Values{load(block.ib.add(start, slot * groupLanes))};
        }));
  return values;
}

Values Prefetcher::buildIds() {
  auto table = op.getTable().getDefiningOp<TableOpInterface>();
  return buildSlots(block.ib.cast(-1, table.getPageIdType()),
                    [&](Value position) {
                      return table.buildPageId(block.b, row, position);
                    });
}

Values Prefetcher::buildScores() {
  return buildSlots(block.get(-1), [&](Value position) {
    return buildScoreBits(block, op.getScores(), position);
  });
}

Value Prefetcher::buildGuess(ValueRange ids, ValueRange bits) {
  ImplicitLocOpBuilder &b = block.b;
  IndexBuilder ib(b);
  Value noId = ib.cast(-1, ids.front().getType());
  Values best{block.get(-1), noId};
  for (auto [score, id] : llvm::zip_equal(bits, ids)) {
    Value key = buildScoreKey(block, op.getScores(), score);
    best = {block.min(key, best[0]),
            ib.select(block.lt(key, best[0]), id, best[1])};
  }

  // The lowest bits of a key give way to the lane, so that only one lane wins.
  Value own = block.bitOr(block.bitAnd(best[0], -block.lanes), block.lane);
  Value least = own;
  for (int32_t distance = 1; distance < groupLanes; distance *= 2)
    least = block.min(least, buildShuffle(b, least, block.get(distance),
                                          gpu::ShuffleMode::XOR));
  return ib.select(block.eq(own, least), best[1], noId);
}

Value Prefetcher::buildOwnTurn(BlockBuilder &block) {
  return arith::RemUIOp::create(
      block.b, block.add(block.toWord(block.block), block.warp),
      block.get(kTurns));
}

void Prefetcher::buildRequest(Value guess) {
  ImplicitLocOpBuilder &b = block.b;
  IndexBuilder ib(b);
  Value shared;
  for (Value pool : op.getPools()) {
    bool isBulk = isOnePiece(cast<MemRefType>(pool.getType()), block.target);
    if (!isBulk && !shared) {
      shared = guess;
      for (int32_t distance = 1; distance < groupLanes; distance *= 2)
        shared = ib.max(shared, buildShuffle(b, shared, block.get(distance),
                                             gpu::ShuffleMode::XOR));
    }
    Value id = ib.fromInteger(isBulk ? guess : shared);
    block.buildIf(ib.isInside(id, buildNumTiles(b, pool)), [&] {
      isBulk ? buildBulkPrefetch(block, pool, id)
             : buildLinePrefetches(block, pool, id, groupLanes);
    });
  }
}
