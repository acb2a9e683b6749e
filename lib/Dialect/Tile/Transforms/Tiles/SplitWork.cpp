//===- SplitWork.cpp - Give each worker an equal share --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ClusterMerge.h"
#include "FoldMerge.h"
#include "Lanes/Lanes.h"
#include "Schedule/FoldShares.h"
#include "Schedule/Footprint.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"
#include "vortex/Dialect/Tile/Utils/Layout.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILESPLITWORKPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// What is prefetched before a kernel may start, for each processor and at most
/// for one worker. All together must leave room in L2.
static constexpr int64_t kPrefetchBytes = 128 << 10;
static constexpr int64_t kMostWorkerPrefetchBytes = 16 << 10;

/// The ids in the least that a GPU fetches.
static constexpr int64_t kIdsPerSector = 8;

namespace {
/// Expands one op that covers a whole table into one worker's part of it.
class WorkSplitter {
public:
  WorkSplitter(Operation *op, KernelOp kernel, const Schedule &schedule,
               TableOpInterface table)
      : b(op->getLoc(), op), ib(b), kernel(kernel), schedule(schedule),
        target(*schedule.target), table(table), step(schedule.tile.front()) {
    lane = buildLaneId(b, target);
    numRows = table.buildNumRows(b);
  }

  LogicalResult split(RowsOp rows);
  LogicalResult split(ExportTableOp exported);

private:
  using Operand = IndexBuilder::Operand;

  /// A worker's part of the `WorkLine`.
  struct Share {
    Stretches stretches;
    /// Where it starts, and in which row.
    Value begin, firstRow;
    /// Only for a fold.
    FoldMerger::Round round;
  };

  /// These leave the builder inside the new op.
  scf::ForOp enterFor(Operand from, Operand to, Operand by,
                      ValueRange carried = {});
  void enterIf(Value condition);

  void setMaxWorkers(function_ref<Value()> build);
  void buildTableCheck();
  Value buildOwnTeam();
  WorkLine buildLine();
  Share buildShare(const WorkLine &line);
  Value buildIsCurrent(const WorkLine &line, const Share &share);
  Share buildShareAndWait(RowsOp rows);
  void buildPrefetches(RowsOp rows, const Share &share);
  void buildIdPrefetch(Value from, Value to);
  void inlineBody(RowsOp rows, Value row, Value from, Value to);
  void splitByRows(RowsOp rows);
  void splitByPositions(RowsOp rows, const Share &share);
  void splitRow(RowsOp rows, FoldOp fold);
  void buildClusterBarrier();
  LogicalResult findTeam(FoldOp fold);

  ImplicitLocOpBuilder b;
  IndexBuilder ib;
  KernelOp kernel;
  const Schedule &schedule;
  const Target &target;
  TableOpInterface table;
  int64_t step;
  /// How many workers take the same share.
  int64_t team = 1;
  Value lane;
  Value numRows;
  bool hasTails = false;
  std::optional<FoldMerger> merger;
};
} // namespace

scf::ForOp WorkSplitter::enterFor(Operand from, Operand to, Operand by,
                                  ValueRange carried) {
  Value lower = ib.get(from), upper = ib.get(to), stride = ib.get(by);
  auto loop = scf::ForOp::create(b, lower, upper, stride, carried);
  b.setInsertionPointToStart(loop.getBody());
  return loop;
}

void WorkSplitter::enterIf(Value condition) {
  b.setInsertionPointToStart(scf::IfOp::create(b, condition).thenBlock());
}

void WorkSplitter::setMaxWorkers(function_ref<Value()> build) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(kernel);
  kernel.getMaxWorkersMutable().assign(build());
}

/// A search may skip a bad row, so every row is checked apart from the work.
/// The last workers do it, since rounding leaves them the least to do.
void WorkSplitter::buildTableCheck() {
  OpBuilder::InsertionGuard guard(b);
  Value poolTiles;
  auto addPool = [&](auto op) {
    if (op.getFormat() != Format::Paged)
      return;
    Value tiles = buildNumTiles(b, op.getBuffer());
    poolTiles = poolTiles ? ib.min(poolTiles, tiles) : tiles;
  };
  kernel.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case<GatherOp, StoreOp>(addPool);
  });

  Value workers = kernel.getNumWorkers();
  Value fromLast = ib.sub(ib.sub(workers, 1), kernel.getWorker());
  Value first = ib.add(ib.mul(fromLast, target.lanes), lane);
  scf::ForOp loop = enterFor(first, numRows, ib.mul(workers, target.lanes));
  table.buildRowCheck(b, loop.getInductionVar(), poolTiles);
}

/// The workers of a fold's block take neighbouring stretches, to merge among
/// themselves. Otherwise the stretches are dealt to the blocks in turn, so that
/// none is idle as a whole: the next kernel would pile blocks on its processor.
Value WorkSplitter::buildOwnTeam() {
  Value worker = kernel.getWorker();
  if (merger)
    return ib.div(worker, team);
  Value blocks = ib.div(kernel.getNumWorkers(), schedule.warps);
  return ib.add(ib.mul(ib.rem(worker, schedule.warps), blocks),
                ib.div(worker, schedule.warps));
}

WorkLine WorkSplitter::buildLine() {
  Value teams = ib.div(kernel.getNumWorkers(), team);
  // Tails leave rows of one length no even shares, so none are looked for.
  std::optional<int64_t> unit;
  if (target.isGpu() && !hasTails)
    unit = merger ? schedule.warps / team : 1;
  return {b, schedule, table, lane, teams, unit};
}

WorkSplitter::Share WorkSplitter::buildShare(const WorkLine &line) {
  Value begin = ib.mul(buildOwnTeam(), line.stretches.size);
  return {line.stretches, begin, line.buildSearch(begin),
          merger ? merger->buildFirstRound(line) : FoldMerger::Round()};
}

/// Checks a share against the table, in one trip to memory. The same trip
/// brings the first ids into L1, which a load does only if something depends on
/// it.
Value WorkSplitter::buildIsCurrent(const WorkLine &line, const Share &share) {
  Value holds = line.buildHasIds(share.firstRow, share.begin);
  holds = ib.bitAnd(holds, line.buildIsCurrent());
  holds = ib.bitAnd(holds, line.buildReaches(share.firstRow, share.begin));
  if (merger)
    holds = ib.bitAnd(holds, merger->buildIsCurrent(line, share.round));
  return buildVoteAll(b, target, holds);
}

/// Finding a share takes several trips to memory, and checking one takes only
/// one. So a kernel that starts early finds its share from the table as it is
/// then, which its guards make harmless, and again only if that has changed.
WorkSplitter::Share WorkSplitter::buildShareAndWait(RowsOp rows) {
  if (!target.hasDependentLaunch())
    return buildShare(buildLine());

  Value yes = arith::ConstantIntOp::create(b, 1, 1);
  Value no = arith::ConstantIntOp::create(b, 0, 1);
  SmallVector<Type> types(4, b.getIndexType());
  if (merger)
    types.append(FoldMerger::Round::getTypes(b));
  auto loop =
      scf::WhileOp::create(b, types, /*inits=*/yes, /*beforeBuilder=*/nullptr,
                           [&](OpBuilder &inner, Location loc, ValueRange) {
                             scf::YieldOp::create(inner, loc, no);
                           });
  b.setInsertionPointToStart(loop.getBeforeBody());
  WorkLine line = buildLine();
  Share share = buildShare(line);
  Value isEarly = loop.getBeforeArguments().front();
  Value isStale = buildIfOrElse(b, isEarly, no, [&] {
    // The pages that attention reads have mostly just been chosen.
    if (!isa<TokenTableOp>(table))
      buildPrefetches(rows, share);
    buildLaunchWait(b, target);
    return buildIfOrElse(b, ib.lt(0, numRows), no, [&] {
      return ib.bitXor(buildIsCurrent(line, share), yes);
    });
  });
  SmallVector<Value> found{share.stretches.size, share.stretches.gap,
                           share.begin, share.firstRow};
  if (merger)
    found.append(share.round.pack());
  scf::ConditionOp::create(b, isStale, found);
  b.setInsertionPointAfter(loop);

  ValueRange x = loop.getResults();
  return {{x[0], x[1]},
          x[2],
          x[3],
          merger ? FoldMerger::Round::unpack(x.drop_front(4))
                 : FoldMerger::Round()};
}

/// Prefetches the pages of the worker's first steps.
void WorkSplitter::buildPrefetches(RowsOp rows, const Share &share) {
  SetVector<Value> pools;
  int64_t pageBytes = 0;
  for (GatherOp gather : rows.getOps<GatherOp>())
    if (gather.getFormat() == Format::Paged && pools.insert(gather.getBuffer()))
      pageBytes += TileBuffer(gather.getBuffer().getType()).getTileBytes();

  int64_t bytes = std::min(kPrefetchBytes / schedule.warps / schedule.blocks,
                           kMostWorkerPrefetchBytes);
  if (pools.empty() || pageBytes > bytes)
    return;
  auto pages = static_cast<int64_t>(
      llvm::bit_floor<uint64_t>(std::min(bytes / pageBytes, 2 * kWarpLanes)));

  OpBuilder::InsertionGuard guard(b);
  Value row = share.firstRow;
  Value begin = table.buildRowBegin(b, row);
  Value from =
      ib.max(begin, ib.sub(share.begin, ib.mul(row, share.stretches.gap)));
  // The rest of a short share is better read straight from memory.
  Value to = ib.min(table.buildRowBegin(b, numRows),
                    ib.add(from, ib.ceilDiv(share.stretches.size, 3)));
  enterIf(ib.lt(from, to));
  Value ids =
      PageIdsOp::create(b, VectorType::get(pages, table.getPageIdType()),
                        rows.getTable(), row, from, to);
  for (Value pool : pools) {
    auto type = cast<MemRefType>(pool.getType());
    SmallVector<int64_t> shape{pages};
    for (int64_t size : type.getShape().take_back(2))
      shape.push_back(static_cast<int64_t>(llvm::PowerOf2Ceil(size)));
    Value zero = ib.get(0);
    PrefetchOp::create(b, Format::Paged, pool, ids, ib.sub(to, from),
                       ValueRange{zero, zero},
                       VectorType::get(shape, type.getElementType()));
  }
}

/// A step loads its ids only one step ahead, which is too late for memory.
void WorkSplitter::buildIdPrefetch(Value from, Value to) {
  auto [pages, pageSize] = getPageTable(table);
  auto csr = dyn_cast<CsrTableOp>(pages.getOperation());
  if (!csr || !target.isGpu())
    return;
  OpBuilder::InsertionGuard guard(b);
  Value page = ib.add(ib.div(from, pageSize), ib.mul(lane, kIdsPerSector));
  enterIf(ib.lt(ib.mul(page, pageSize), to));
  memref::PrefetchOp::create(b, csr.getIndices(), page, /*isWrite=*/false,
                             /*localityHint=*/3, /*isDataCache=*/true);
}

void WorkSplitter::inlineBody(RowsOp rows, Value row, Value from, Value to) {
  if (llvm::any_of(rows.getOps<GatherOp>(), [](GatherOp gather) {
        return gather.getFormat() == Format::Paged;
      }))
    buildIdPrefetch(from, to);
  OpBuilder::InsertionGuard guard(b);
  enterIf(ib.lt(from, to));
  IRRewriter(b.getContext())
      .inlineBlockBefore(rows.getBody(), b.getBlock(), b.getInsertionPoint(),
                         {row, from, to});
}

void WorkSplitter::splitByRows(RowsOp rows) {
  setMaxWorkers([&] { return table.buildNumRows(b); });
  Value share = ib.ceilDiv(numRows, kernel.getNumWorkers());
  Value first = ib.mul(kernel.getWorker(), share);
  Value row = enterFor(first, ib.min(ib.add(first, share), numRows), 1)
                  .getInductionVar();
  inlineBody(rows, row, row, table.buildRowEnd(b, row));
}

void WorkSplitter::splitByPositions(RowsOp rows, const Share &share) {
  Value shareEnd = ib.add(share.begin, share.stretches.size);

  // Walk on while the row before left something of the share.
  SmallVector<Value> state{share.firstRow, ib.lt(share.firstRow, numRows)};
  scf::WhileOp::create(
      b, b.getIndexType(), state,
      [&](OpBuilder &inner, Location loc, ValueRange args) {
        scf::ConditionOp::create(inner, loc, args[1], args[0]);
      },
      [&](OpBuilder &inner, Location, ValueRange args) {
        OpBuilder::InsertionGuard guard(b);
        b.setInsertionPointToEnd(inner.getBlock());
        Value row = args[0];
        Value begin = table.buildRowBegin(b, row);
        Value end = table.buildRowEnd(b, row);
        Value gaps = ib.mul(row, share.stretches.gap);
        Value from = ib.max(begin, ib.sub(share.begin, gaps));
        Value limit = ib.sub(shareEnd, gaps);
        Value to = hasTails ? ib.sub(end, buildTail(b, rows, row)) : end;
        inlineBody(rows, row, from, ib.min(to, limit));

        Value next = ib.add(row, 1);
        Value hasRoom = ib.lt(ib.add(end, share.stretches.gap), limit);
        scf::YieldOp::create(
            b, ValueRange{next, ib.bitAnd(hasRoom, ib.lt(next, numRows))});
      });
}

/// Each block of the row's cluster takes an equal run of steps, and each of its
/// teams an equal run of those.
void WorkSplitter::splitRow(RowsOp rows, FoldOp fold) {
  int64_t teams = schedule.warps / team;
  std::optional<ClusterMerger> cluster;
  OpBuilder::InsertPoint here = b.saveInsertionPoint();
  b.setInsertionPointToStart(kernel.getBody());
  RowPlace place = RowPlace::build(b, kernel, schedule.warps);
  if (fold)
    cluster.emplace(b, kernel, schedule, fold, teams, place,
                    buildLaneId(b, target));
  b.restoreInsertionPoint(here);

  Value begin = table.buildRowBegin(b, place.row);
  Value end = ib.max(table.buildRowEnd(b, place.row), begin);
  if (hasTails)
    begin = ib.max(begin, ib.sub(end, buildTail(b, rows, place.row)));
  Value steps = ib.ceilDiv(ib.sub(end, begin), step);
  steps = ib.shiftRight(ib.add(steps, ib.sub(kernel.getRowBlocks(), 1)),
                        place.partBits);
  begin = ib.min(ib.add(begin, ib.mul(place.part, ib.mul(steps, step))), end);
  end = ib.min(ib.add(begin, ib.mul(steps, step)), end);

  Value size = ib.mul(ib.ceilDiv(steps, teams), step);
  Value own = ib.div(ib.rem(kernel.getWorker(), schedule.warps), team);
  Value from = ib.add(begin, ib.mul(own, size));
  Value to = ib.min(ib.add(from, size), end);
  bool standsForLaunch = kernel.getContinued() && !hasTails;
  if (standsForLaunch)
    buildLaunchWait(b, target);
  inlineBody(rows, place.row, from, to);
  if (cluster) {
    Value isBusy = ib.lt(ib.add(begin, ib.mul(lane, size)), end);
    cluster->finish(buildVoteCount(b, target, isBusy));
  }
  if (standsForLaunch && !isOneInteger(kernel.getRowBlocks()))
    buildClusterBarrier();
}

/// A lone block is spared it, since it fences all of memory.
void WorkSplitter::buildClusterBarrier() {
  OpBuilder::InsertionGuard guard(b);
  enterIf(ib.lt(1, kernel.getRowBlocks()));
  NVVM::ClusterArriveOp::create(b, /*aligned=*/UnitAttr());
  NVVM::ClusterWaitOp::create(b, /*aligned=*/UnitAttr());
}

LogicalResult WorkSplitter::findTeam(FoldOp fold) {
  if (fold.getPartials().empty())
    return fold.emitOpError() << "expected partials; run --tile-plan-memory";
  FailureOr<KernelAxes> axes = KernelAxes::get(kernel);
  if (failed(axes))
    return failure();
  FailureOr<SmallVector<int64_t>> tile =
      axes->expandTile(schedule.tile, kernel.getLoc());
  if (failed(tile))
    return failure();
  team = getTeamSize(*axes, *tile, schedule.warps);
  return success();
}

LogicalResult WorkSplitter::split(RowsOp rows) {
  FoldOp fold;
  rows.walk([&](FoldOp op) { fold = op; });
  if (fold && failed(findTeam(fold)))
    return failure();
  hasTails = bool(rows.getTailRows());
  if (hasTails && (fold || table.hasOnePositionPerRow()))
    return rows.emitOpError() << "expected a tail only without a fold, and "
                                 "over a table whose rows have any length";
  if (kernel.getRowBlocks()) {
    if (!target.isGpu() ||
        (!target.hasClusters() && !isOneInteger(kernel.getRowBlocks())))
      return kernel.emitOpError()
             << "has 'row_blocks', which " << target.name << " cannot launch";
    splitRow(rows, fold);
    return success();
  }
  if (!fold && table.hasOnePositionPerRow()) {
    buildLaunchWait(b, target);
    buildTableCheck();
    splitByRows(rows);
    return success();
  }

  // A fold launches all its workers, since each keeps a word of the counters.
  if (!fold)
    setMaxWorkers([&] {
      return ib.add(ib.ceilDiv(table.buildCapacity(b), step),
                    ib.mul(table.buildNumRows(b), WorkLine::kStepsPerRowStart));
    });
  else
    merger.emplace(b, kernel, schedule, table, fold, team, lane);

  Share share = buildShareAndWait(rows);
  buildTableCheck();
  if (merger)
    merger->start(rows.getRow());
  splitByPositions(rows, share);
  if (merger)
    merger->finish(share.stretches, share.round);
  return success();
}

/// One worker scans the rows' lengths, a lane for each row.
LogicalResult WorkSplitter::split(ExportTableOp exported) {
  setMaxWorkers([&] { return ib.get(1); });
  buildLaunchWait(b, target);
  buildTableCheck();
  enterIf(ib.eq(kernel.getWorker(), 0));
  Type i32 = b.getI32Type();
  auto store = [&](Operand value, Value array, Operand index) {
    OpBuilder::InsertionGuard guard(b);
    enterIf(ib.lt(index, b.createOrFold<memref::DimOp>(array, 0)));
    Value narrow = ib.cast(value, i32);
    memref::StoreOp::create(b, narrow, array, ib.get(index));
  };
  // The copy starts where the table does, as ragged results over it do.
  Value first = table.buildRowBegin(b, ib.get(0));
  store(first, exported.getIndptr(), 0);

  scf::ForOp loop = enterFor(0, numRows, target.lanes, first);

  Value row = ib.add(loop.getInductionVar(), lane);
  Value isRow = ib.lt(row, numRows);
  Value safeRow = ib.min(row, ib.sub(numRows, 1));
  Value begin = table.buildRowBegin(b, safeRow);
  Value length = ib.max(ib.sub(table.buildRowEnd(b, safeRow), begin), 0);
  length = ib.select(isRow, length, 0);

  Value sum = length;
  for (int64_t distance = 1; distance < target.lanes; distance *= 2) {
    Value below = buildShuffle(b, sum, ib.get(distance), gpu::ShuffleMode::UP);
    sum = ib.add(sum, ib.select(ib.le(distance, lane), below, 0));
  }
  Value end = ib.add(loop.getRegionIterArg(0), sum);
  Value total = end;
  if (target.lanes > 1)
    total =
        buildShuffle(b, end, ib.get(target.lanes - 1), gpu::ShuffleMode::IDX);
  b.setInsertionPoint(scf::YieldOp::create(b, total));

  enterIf(isRow);
  store(end, exported.getIndptr(), ib.add(row, 1));
  store(table.buildLastPageLen(b, row), exported.getLastPageLen(), row);
  Value start = ib.sub(end, length);
  Value page = enterFor(0, length, 1).getInductionVar();
  Value id = ib.fromInteger(table.buildPageId(b, row, ib.add(begin, page)));
  Value isTooLarge = ib.lt(INT32_MAX, id);
  ReportOp::create(b, Fault::PageOutsidePool, id, isTooLarge);
  store(ib.select(isTooLarge, -1, id), exported.getIndices(),
        ib.add(start, page));
  return success();
}

template <typename OpTy>
static LogicalResult splitAll(KernelOp kernel, const Schedule &schedule) {
  for (OpTy op : llvm::to_vector(kernel.getOps<OpTy>())) {
    FailureOr<TableOpInterface> table = getTableOp(op.getTable(), op);
    if (failed(table) ||
        failed(WorkSplitter(op, kernel, schedule, *table).split(op)))
      return failure();
    op.erase();
  }
  return success();
}

static LogicalResult splitWork(KernelOp kernel, const Schedule &schedule) {
  return success(succeeded(splitAll<RowsOp>(kernel, schedule)) &&
                 succeeded(splitAll<ExportTableOp>(kernel, schedule)));
}

namespace {
struct TileSplitWorkPass
    : tile::impl::TileSplitWorkPassBase<TileSplitWorkPass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), splitWork)))
      signalPassFailure();
  }
};
} // namespace
