//===- TileAndFuse.cpp - Tile the stores and fuse their producers ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Each op tiles itself through `TilingInterface`. The loops are built here,
// because upstream's drivers give each root a loop nest of its own and shrink
// the last tile, whereas all stores share one loop over pages and every tile
// keeps its static size.

#include "GroupMax.h"
#include "Schedule/FoldShares.h"
#include "Schedule/KernelAxes.h"
#include "WholeTensors.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Tile/Utils/Contraction.h"
#include "vortex/Dialect/Tile/Utils/Identity.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEANDFUSEPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// An op is rebuilt in each loop that needs it, and reductions that nest can
/// multiply those loops without bound.
static constexpr size_t kMaxFusedTiles = 4096;

namespace {
/// A static piece of a tensor or of an iteration space.
struct Window {
  Window select(AffineMap map) const {
    return {applyPermutationMap<OpFoldResult>(map, offsets),
            applyPermutationMap<int64_t>(map, sizes)};
  }
  bool operator==(const Window &other) const {
    return offsets == other.offsets && sizes == other.sizes;
  }

  SmallVector<OpFoldResult> offsets;
  SmallVector<int64_t> sizes;
};

class Tiler {
public:
  Tiler(KernelOp kernel, const KernelAxes &axes, ArrayRef<int64_t> tile)
      : b(kernel.getLoc(), kernel), kernel(kernel), axes(axes), tile(tile) {}

  LogicalResult run(int64_t warps);

private:
  using BodyFn = function_ref<SmallVector<Value>(const Window &, ValueRange)>;
  /// A loop of a window, and the axis that it follows.
  using LoopAxis = std::pair<unsigned, unsigned>;

  SmallVector<Value> buildLoops(Window window, ArrayRef<LoopAxis> loops,
                                ValueRange carried, BodyFn buildBody);
  scf::ForOp enterPageLoop(Value from, Value to, ValueRange carried);
  void tileStores(scf::ForOp pageLoop);
  Window enterStateTiles(int64_t team);
  void tileFold(int64_t team);
  void tileSave();
  Operation *buildTiledOp(Operation *op, const Window &window);
  void leaveInvariantLoops(Operation *op, const Window &window);
  Value fuse(Value value, const Window &window);
  SmallVector<Value> fuse(linalg::LinalgOp op, OpResult result,
                          const Window &window);
  void maskPadding(linalg::LinalgOp op, linalg::LinalgOp tiled,
                   const Window &window);
  void maskPokes(linalg::LinalgOp op, linalg::LinalgOp tiled,
                 const Window &window);
  Value buildIsInside(unsigned loop, OpFoldResult start, Value size);

  ImplicitLocOpBuilder b;
  KernelOp kernel;
  const KernelAxes &axes;
  ArrayRef<int64_t> tile;
  /// The loop over pages, or over the tiles of a save.
  Operation *outerLoop = nullptr;
  /// The tiles built so far, so that a value with two users is fused once.
  DenseMap<Value, SmallVector<std::pair<Window, Value>, 1>> fused;
  size_t numFused = 0;
  bool hasFailed = false;
};
} // namespace

/// Builds a loop for each of `loops` that takes more than one step.
SmallVector<Value> Tiler::buildLoops(Window window, ArrayRef<LoopAxis> loops,
                                     ValueRange carried, BodyFn buildBody) {
  if (loops.empty())
    return buildBody(window, carried);
  auto [loop, axis] = loops.front();
  window.offsets[loop] = b.getIndexAttr(0);
  window.sizes[loop] = tile[axis];
  // The loop over pages is there already, and a fold carries the result round
  // it.
  if (axes.fold.op && axis == KernelAxes::kPages) {
    window.offsets[loop] = cast<scf::ForOp>(outerLoop).getInductionVar();
    return buildLoops(window, loops.drop_front(), carried, buildBody);
  }
  // The back ends of a config look for the loop.
  if (axes.sizes[axis] > 0 && tile[axis] >= axes.sizes[axis] &&
      !kernel.getConfig())
    return buildLoops(window, loops.drop_front(), carried, buildBody);

  IndexBuilder ib(b);
  Value zero = ib.get(0), size = axes.buildSize(b, axis);
  auto forOp = scf::ForOp::create(b, zero, size, ib.get(tile[axis]), carried);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(forOp.getBody());
  window.offsets[loop] = forOp.getInductionVar();
  SmallVector<Value> results = buildLoops(window, loops.drop_front(),
                                          forOp.getRegionIterArgs(), buildBody);
  if (!results.empty())
    scf::YieldOp::create(b, results);
  return forOp.getResults();
}

/// The result's operands are slices, which the caller replaces.
Operation *Tiler::buildTiledOp(Operation *op, const Window &window) {
  FailureOr<TilingResult> result =
      cast<TilingInterface>(op).getTiledImplementation(
          b, window.offsets,
          getAsIndexOpFoldResult(b.getContext(), window.sizes));
  assert(succeeded(result) && "KernelAxes admits only ops that tile");
  return result->tiledOps.front();
}

/// Moves the builder out of the loops along which `window` of `op` stands
/// still.
void Tiler::leaveInvariantLoops(Operation *op, const Window &window) {
  for (;;) {
    auto loop = dyn_cast<scf::ForOp>(b.getBlock()->getParentOp());
    if (!loop || !outerLoop->isAncestor(loop) ||
        (loop == outerLoop && !axes.isPerRow(op)) ||
        llvm::is_contained(window.offsets,
                           OpFoldResult(loop.getInductionVar())))
      return;
    b.setInsertionPoint(loop);
  }
}

Value Tiler::fuse(Value value, const Window &window) {
  for (auto [known, tiled] : fused[value])
    if (known == window &&
        tiled.getParentRegion()->isAncestor(b.getBlock()->getParent()))
      return tiled;

  auto result = cast<OpResult>(value);
  Operation *producer = result.getOwner();
  if (++numFused > kMaxFusedTiles && !std::exchange(hasFailed, true))
    emitError(b.getLoc()) << "fusing this kernel takes more than "
                          << kMaxFusedTiles
                          << " tiled ops; split it, or use a tile that covers "
                             "its reductions";

  OpBuilder::InsertionGuard guard(b);
  Value tiled;
  if (hasFailed || isa<tensor::EmptyOp>(producer)) {
    tiled = tensor::EmptyOp::create(b, producer->getLoc(), window.sizes,
                                    getElementTypeOrSelf(value));
  } else if (auto op = dyn_cast<linalg::LinalgOp>(producer)) {
    if (op.getNumReductionLoops() > 0)
      leaveInvariantLoops(op, window);
    tiled = fuse(op, result, window)[result.getResultNumber()];
  } else {
    tiled = buildTiledOp(producer, window)->getResult(0);
  }
  fused[value].emplace_back(window, tiled);
  return tiled;
}

SmallVector<Value> Tiler::fuse(linalg::LinalgOp op, OpResult result,
                               const Window &window) {
  unsigned numLoops = op.getNumLoops();
  Window domain{SmallVector<OpFoldResult>(numLoops, b.getIndexAttr(0)),
                SmallVector<int64_t>(numLoops, 1)};
  AffineMap resultMap = op.getIndexingMapMatchingResult(result);
  for (unsigned i : llvm::seq(resultMap.getNumResults())) {
    domain.offsets[resultMap.getDimPosition(i)] = window.offsets[i];
    domain.sizes[resultMap.getDimPosition(i)] = window.sizes[i];
  }
  SmallVector<unsigned> reduced;
  op.getReductionDims(reduced);
  auto loops = llvm::map_to_vector(reduced, [&](unsigned loop) {
    return LoopAxis(loop, axes.getReducedAxis(op, loop));
  });

  auto fuseOperand = [&](OpOperand &operand, const Window &step) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      return operand.get();
    return fuse(operand.get(),
                step.select(op.getMatchingIndexingMap(&operand)));
  };
  SmallVector<Value> inits;
  for (OpOperand &init : op.getDpsInitsMutable())
    inits.push_back(fuseOperand(init, domain));

  auto buildStep = [&](const Window &step, ValueRange carried) {
    SmallVector<Value> operands;
    for (OpOperand *input : op.getDpsInputOperands())
      operands.push_back(fuseOperand(*input, step));
    llvm::append_range(operands, carried);
    auto tiled = cast<linalg::LinalgOp>(buildTiledOp(op, step));
    tiled->setOperands(operands);
    maskPadding(op, tiled, step);
    maskPokes(op, tiled, step);
    if (getGroupSize(op) != 0) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPoint(tiled);
      Value columns = axes.buildSize(b, axes.saves.front().axes.back());
      expandGroupMax(cast<linalg::GenericOp>(tiled), step.offsets.back(),
                     columns);
    }
    return SmallVector<Value>(tiled->getResults());
  };
  return buildLoops(domain, loops, inits, buildStep);
}

/// Builds, in a tiled body, whether a loop is still within its axis.
Value Tiler::buildIsInside(unsigned loop, OpFoldResult start, Value size) {
  IndexBuilder ib(b);
  Value first = getValueOrCreateConstantIndexOp(b, b.getLoc(), start);
  return ib.lt(ib.add(linalg::IndexOp::create(b, loop).getResult(), first),
               size);
}

/// Sends the pokes of points past an axis outside their buffer.
void Tiler::maskPokes(linalg::LinalgOp op, linalg::LinalgOp tiled,
                      const Window &window) {
  OpBuilder::InsertionGuard guard(b);
  for (PokeOp poke : tiled.getBlock()->getOps<PokeOp>()) {
    const auto *use = llvm::find_if(
        axes.computations, [&](const auto &other) { return other.op == op; });
    OpOperand &index = poke.getIndicesMutable()[0];
    for (auto [loop, axis] : llvm::enumerate(use->axes)) {
      b.setInsertionPoint(tiled);
      Value size = axes.buildSize(b, axis);
      b.setInsertionPoint(poke);
      Value isInside = buildIsInside(loop, window.offsets[loop], size);
      index.set(IndexBuilder(b).select(isInside, index.get(), -1));
    }
  }
}

/// Makes the part of a reduction's tile that lies past its axis harmless.
void Tiler::maskPadding(linalg::LinalgOp op, linalg::LinalgOp tiled,
                        const Window &window) {
  SmallVector<unsigned> padded;
  op.getReductionDims(padded);
  llvm::erase_if(padded, [&](unsigned loop) {
    int64_t size = axes.sizes[axes.getReducedAxis(op, loop)];
    return window.sizes[loop] == 1 ||
           (ShapedType::isStatic(size) && size % window.sizes[loop] == 0);
  });
  if (padded.empty())
    return;

  OpBuilder::InsertionGuard guard(b);
  IndexBuilder ib(b);
  b.setInsertionPoint(tiled);
  SmallVector<Value> ranges(op.getNumLoops());
  for (unsigned loop : padded)
    ranges[loop] = axes.buildSize(b, axes.getReducedAxis(op, loop));
  // Builds `value` or `identity`, in a body whose loops are `map` of the op's.
  auto buildMasked = [&](Value value, Value identity, AffineMap map) {
    for (unsigned i : llvm::seq(map.getNumResults())) {
      unsigned loop = map.getDimPosition(i);
      if (!llvm::is_contained(padded, loop))
        continue;
      value = ib.select(buildIsInside(i, window.offsets[loop], ranges[loop]),
                        value, identity);
    }
    return value;
  };

  // Zeros in both operands keep a contraction a contraction, and what comes
  // from memory has them already.
  if ((isSumOfProducts(op) || isSumOfIntegerProducts(op)) &&
      ContractionLoops::get(op.getIndexingMapsArray())) {
    for (OpOperand *input : tiled.getDpsInputOperands()) {
      Value source = input->get();
      if (isa<GatherOp, LoadOp>(source.getDefiningOp()))
        continue;
      b.setInsertionPoint(tiled);
      auto type = cast<RankedTensorType>(source.getType());
      Value zero = arith::ConstantOp::create(
          b, cast<TypedAttr>(b.getZeroAttr(type.getElementType())));
      auto mask = linalg::GenericOp::create(
          b, type, ValueRange(), source,
          b.getMultiDimIdentityMap(type.getRank()),
          SmallVector<utils::IteratorType>(type.getRank(),
                                           utils::IteratorType::parallel));
      Block *body = b.createBlock(&mask.getRegion(), {}, type.getElementType(),
                                  b.getLoc());
      linalg::YieldOp::create(b,
                              buildMasked(body->getArgument(0), zero,
                                          tiled.getMatchingIndexingMap(input)));
      input->set(mask.getResult(0));
    }
    return;
  }

  for (auto [i, sum] : llvm::enumerate(tiled.getRegionOutputArgs())) {
    SmallVector<Operation *> combiners;
    std::optional<TypedAttr> identity;
    if (matchReduction(tiled.getRegionOutputArgs(), i, combiners) &&
        combiners.size() == 1)
      identity = getIdentity(combiners.front());
    if (!identity) {
      op.emitOpError() << "expected a reduction by one arith op that has an "
                          "identity";
      hasFailed = true;
      return;
    }
    Operation *combiner = combiners.front();
    b.setInsertionPoint(combiner);
    OpOperand &term = combiner->getOpOperand(combiner->getOperand(0) == sum);
    term.set(buildMasked(term.get(), arith::ConstantOp::create(b, *identity),
                         b.getMultiDimIdentityMap(op.getNumLoops())));
  }
}

void Tiler::tileSave() {
  KernelAxes::Use<SaveOp> use = axes.saves.front();
  // The host needs the bounds too, to size the launch.
  SmallVector<OpFoldResult> bounds;
  for (unsigned axis : use.axes)
    bounds.push_back(getAsOpFoldResult(axes.buildSize(b, axis)));
  SmallVector<int64_t> sizes = use.select(tile);
  SmallVector<OpFoldResult> zeros(sizes.size(), b.getIndexAttr(0));

  b.setInsertionPoint(use.op);
  auto forall = scf::ForallOp::create(
      b, zeros, bounds, getAsIndexOpFoldResult(b.getContext(), sizes),
      ValueRange(), /*mapping=*/std::nullopt);
  outerLoop = forall;
  b.setInsertionPointToStart(forall.getBody());
  Window window{getAsOpFoldResult(forall.getInductionVars()), sizes};
  Value value = fuse(use.op.getValue(), window);
  // Planning gives no memory to a buffer that is never read.
  if (!use.op.getBuffer().getDefiningOp<memref::AllocOp>())
    cast<SaveOp>(buildTiledOp(use.op, window)).getValueMutable().assign(value);
  use.op.erase();
  // Only their pokes keep the untiled ops alive.
  for (auto untiled : kernel.getOps<linalg::GenericOp>())
    untiled.walk([](PokeOp poke) { poke.erase(); });
}

scf::ForOp Tiler::enterPageLoop(Value from, Value to, ValueRange carried) {
  IndexBuilder ib(b);
  Value zero = ib.get(0), pages = ib.sub(to, from);
  auto loop = scf::ForOp::create(
      b, zero, pages, ib.get(tile[KernelAxes::kPages]), carried,
      [](OpBuilder &body, Location loc, Value, ValueRange state) {
        scf::YieldOp::create(body, loc, state);
      });
  outerLoop = loop;
  b.setInsertionPointToStart(loop.getBody());
  return loop;
}

/// Loops over the tiles of the state that fall to this member of its team.
Window Tiler::enterStateTiles(int64_t team) {
  IndexBuilder ib(b);
  Value number = ib.get(0);
  if (int64_t count = countStateTiles(axes, tile); count > 1) {
    Value first = ib.rem(kernel.getWorker(), team), end = ib.get(count);
    auto loop = scf::ForOp::create(b, first, end, ib.get(team));
    b.setInsertionPointToStart(loop.getBody());
    number = loop.getInductionVar();
  }
  Window window{{}, axes.fold.select(tile)};
  for (unsigned axis : axes.fold.axes) {
    int64_t steps = llvm::divideCeilSigned(axes.sizes[axis], tile[axis]);
    window.offsets.push_back(
        getAsOpFoldResult(ib.mul(ib.rem(number, steps), tile[axis])));
    number = ib.div(number, steps);
  }
  return window;
}

void Tiler::tileFold(int64_t team) {
  FoldOp fold = axes.fold.op;

  b.setInsertionPoint(fold->getBlock()->getTerminator());
  Window whole = enterStateTiles(team);
  SmallVector<Window> windows;
  SmallVector<Value> identities;
  for (auto [state, identity] :
       llvm::zip_equal(fold.getState(), fold.getIdentity())) {
    int64_t rank = cast<ShapedType>(state.getType()).getRank();
    windows.push_back(whole.select(
        b.getMultiDimIdentityMap(whole.sizes.size()).getSliceMap(0, rank)));
    auto type = VectorType::get(windows.back().sizes, b.getF32Type());
    identities.push_back(
        arith::ConstantOp::create(b, SplatElementsAttr::get(type, identity)));
  }

  scf::ForOp loop = enterPageLoop(fold.getFrom(), fold.getTo(), identities);
  if (RunningOp running = fold.getRunning())
    for (auto [state, window, carried] :
         llvm::zip_equal(running.getState(), windows, loop.getRegionIterArgs()))
      fused[state].emplace_back(
          window, writeTensor(b, carried,
                              tensor::EmptyOp::create(b, window.sizes,
                                                      b.getF32Type())));
  for (auto [state, window, next] : llvm::zip_equal(
           fold.getState(), windows, *loop.getYieldedValuesMutable()))
    next.set(readTensor(b, fuse(state, window)));
  tileStores(loop);

  b.setInsertionPointAfter(loop);
  for (auto [state, window, partials] :
       llvm::zip(loop.getResults(), windows, fold.getPartials()))
    WriteOp::create(
        b, Format::Batched, state, partials, fold.getSlot(), /*live=*/Value(),
        getValueOrCreateConstantIndexOp(b, b.getLoc(), window.offsets),
        /*first_line=*/Value());
  fold.erase();
}

void Tiler::tileStores(scf::ForOp pageLoop) {

  SmallVector<Operation *> unnested;
  for (auto use : axes.stores) {
    Window window{{use.axes.size(), pageLoop.getInductionVar()},
                  use.select(tile)};
    SmallVector<LoopAxis> loops;
    for (auto [loop, axis] : llvm::drop_begin(llvm::enumerate(use.axes)))
      loops.emplace_back(loop, axis);
    buildLoops(window, loops, {}, [&](const Window &step, ValueRange) {
      Value value = fuse(use.op.getValue(), step);
      auto tiled = cast<StoreOp>(buildTiledOp(use.op, step));
      tiled.getValueMutable().assign(value);
      if (axes.writesLast(use, tile))
        unnested.push_back(tiled);
      return SmallVector<Value>();
    });
  }
  // A step reads its pages before it writes any that it covers whole.
  for (Operation *store : unnested)
    store->moveBefore(pageLoop.getBody()->getTerminator());
  for (auto use : axes.stores)
    use.op.erase();
}

LogicalResult Tiler::run(int64_t warps) {
  if (FoldOp fold = axes.fold.op) {
    if (!fold.getSlot())
      return fold.emitOpError() << "expected a slot; run --tile-split-work";
    tileFold(getTeamSize(axes, tile, warps));
  } else if (axes.isDense()) {
    tileSave();
  } else if (!axes.stores.empty()) {
    StoreOp last = axes.stores.back().op;
    b.setInsertionPoint(last);
    tileStores(enterPageLoop(last.getFrom(), last.getTo(), {}));
  }
  return failure(hasFailed);
}

static LogicalResult tileAndFuse(KernelOp kernel, const Schedule &schedule) {
  IRRewriter rewriter(kernel);
  WalkResult walk = kernel.walk([&](linalg::LinalgOp op) -> WalkResult {
    rewriter.setInsertionPoint(op);
    if (isa<linalg::GenericOp, linalg::FillOp>(op) ||
        succeeded(linalg::generalizeNamedOp(rewriter, op)))
      return success();
    return op.emitOpError() << "cannot be written as a 'linalg.generic'";
  });
  if (walk.wasInterrupted())
    return failure();

  FailureOr<KernelAxes> axes = KernelAxes::get(kernel);
  if (failed(axes))
    return failure();
  FailureOr<SmallVector<int64_t>> tile =
      axes->expandTile(schedule.tile, kernel.getLoc());
  if (failed(tile) || failed(verifyGroups(*axes, *tile)) ||
      failed(Tiler(kernel, *axes, *tile).run(schedule.warps)))
    return failure();
  (void)runRegionDCE(rewriter, kernel.getBodyRegion());
  return success();
}

namespace {
struct TileAndFusePass : tile::impl::TileAndFusePassBase<TileAndFusePass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), tileAndFuse)))
      signalPassFailure();
  }
};
} // namespace
