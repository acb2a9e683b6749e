//===- BlockForCache.cpp - Cache blocks for CPU matmuls -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The loops that this pass builds in place of a register tile's sum:
//
//   forall blocks of the result
//     for each tile of the block: save its start value in `sums`
//     for each stretch of K
//       for each panel of columns: pack it into `right`
//       for each panel of rows
//         pack it into `left`
//         for each panel of columns: add outer products to its tile of `sums`
//     for each tile of the block: run the epilogue on its part of `sums`
//
// Whatever computes an operand or a start value is cloned where it is needed.

#include "Lanes/LayoutAnalysis.h"
#include "Lanes/Simd.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEBLOCKFORCACHEPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// A block's sums and its packed columns take 64 KB each, which any L2 cache
/// holds and any thread's stack has room for.
static constexpr int64_t kBlockRows = 128, kBlockColumns = 128,
                         kBlockDepth = 128;
static constexpr int64_t kCacheLineBytes = 64;
/// The products of a wider tile are taken in strips of this many columns.
static constexpr int64_t kStripColumns = 16;

/// Collects all that `value` is computed from inside `scope`.
static void collectSources(Value value, Operation *scope,
                           DenseSet<Value> &sources) {
  SmallVector<Value> worklist{value};
  while (!worklist.empty()) {
    Value next = worklist.pop_back_val();
    Operation *op = next.getDefiningOp();
    if (!sources.insert(next).second || !op || !scope->isAncestor(op))
      continue;
    op->walk([&](Operation *inner) {
      llvm::append_range(worklist, inner->getOperands());
    });
  }
}

namespace {
/// A sum along K of products of register tiles, inside a loop over those tiles.
struct TiledProduct {
  static std::optional<TiledProduct> match(scf::ForallOp forall,
                                           vector::ContractionOp contraction);

  scf::ForallOp forall;
  vector::ContractionOp contraction;
  /// Null if K takes a single step.
  scf::ForOp sum;
  MatrixLoops loops;
  /// The sizes of a register tile.
  int64_t rows, columns, depth;
};

class Blocker : TiledProduct {
public:
  explicit Blocker(const TiledProduct &product)
      : TiledProduct(product), b(forall.getLoc(), forall), ib(b) {}

  void run();

private:
  using Operand = IndexBuilder::Operand;

  void forEach(Operand end, int64_t step, function_ref<void(Value)> build);
  Value allocate(ArrayRef<int64_t> shape);
  IRMapping mapTile(Value row, Value column);
  Value recompute(Value value, IRMapping &mapping);
  void store(Value vector, Value buffer, ArrayRef<Value> origin);
  SmallVector<Value> loadSums(Value row, Value column, int64_t count);
  Value buildOperand(unsigned input, ArrayRef<unsigned> order, Value row,
                     Value column, Value k);
  void buildProducts(Value row, Value column, Value length);
  void buildStretch(Value start, Value length);
  void buildEpilogue(Value row, Value column);

  ImplicitLocOpBuilder b;
  IndexBuilder ib;
  /// Where the block starts on each axis, and how much of it lies inside.
  SmallVector<Value> origin;
  Value height, width;
  /// [panel of columns][row][column], [row][k] and [panel][k][column].
  Value sums, left, right;
};
} // namespace

std::optional<TiledProduct>
TiledProduct::match(scf::ForallOp forall, vector::ContractionOp contraction) {
  SmallVector<int64_t> sizes;
  contraction.getIterationBounds(sizes);
  SmallVector<AffineMap> maps = contraction.getIndexingMapsArray();
  std::optional<MatrixLoops> loops = MatrixLoops::get(maps, sizes);
  int64_t rank = forall.getRank();
  if (!loops || !isOuterProduct(contraction) || rank < 2 ||
      forall.getNumResults() != 0 ||
      !llvm::all_of(forall.getMixedLowerBound(), isZeroInteger))
    return std::nullopt;
  auto sum = dyn_cast<scf::ForOp>(contraction->getParentOp());
  TiledProduct product{forall,         contraction,     sum,
                       *loops,         sizes[loops->m], sizes[loops->n],
                       sizes[loops->k]};
  if (llvm::product_of(sizes) !=
          product.rows * product.columns * product.depth ||
      kBlockRows % product.rows != 0 || kBlockColumns % product.columns != 0 ||
      kBlockDepth % product.depth != 0 ||
      forall.getStaticStep()[rank - 2] != product.rows ||
      forall.getStaticStep()[rank - 1] != product.columns)
    return std::nullopt;

  if (sum && (sum.getNumResults() != 1 ||
              sum.getRegionIterArg(0) != contraction.getAcc() ||
              !contraction.getAcc().hasOneUse() ||
              sum.getYieldedValues()[0] != contraction.getResult() ||
              !isZeroInteger(sum.getLowerBound()) ||
              !isConstantIntValue(sum.getStep(), product.depth)))
    return std::nullopt;
  if (sum && !wouldOpBeTriviallyDead(sum))
    return std::nullopt;
  Operation *outermost = sum ? sum : contraction.getOperation();
  if (outermost->getParentOp() != forall)
    return std::nullopt;

  // Each operand must be the same for all tiles along the other's axis.
  for (auto [input, axis] : {std::pair(loops->inputN, rank - 2),
                             std::pair(1 - loops->inputN, rank - 1)}) {
    DenseSet<Value> sources;
    collectSources(contraction->getOperand(input), forall, sources);
    if (sum)
      collectSources(sum.getUpperBound(), forall, sources);
    if (sources.contains(forall.getInductionVar(axis)))
      return std::nullopt;
  }
  return product;
}

void Blocker::forEach(Operand end, int64_t step,
                      function_ref<void(Value)> build) {
  Value zero = ib.get(0), upper = ib.get(end);
  auto loop = scf::ForOp::create(b, zero, upper, ib.get(step));
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  build(loop.getInductionVar());
}

Value Blocker::allocate(ArrayRef<int64_t> shape) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(forall->getBlock());
  return memref::AllocaOp::create(
      b, MemRefType::get(shape, getElementTypeOrSelf(contraction.getAcc())),
      b.getI64IntegerAttr(kCacheLineBytes));
}

/// Maps the old loop's variables to a tile of the block.
IRMapping Blocker::mapTile(Value row, Value column) {
  SmallVector<Value> offsets = origin;
  offsets.end()[-2] = ib.add(offsets.end()[-2], row);
  offsets.back() = ib.add(offsets.back(), column);
  IRMapping mapping;
  mapping.map(forall.getInductionVars(), offsets);
  return mapping;
}

Value Blocker::recompute(Value value, IRMapping &mapping) {
  DenseSet<Value> sources;
  collectSources(value, forall, sources);
  auto cloneSources = [&](Block *block) {
    for (Operation &op : *block)
      if (llvm::any_of(op.getResults(),
                       [&](Value result) { return sources.contains(result); }))
        b.clone(op, mapping);
  };
  cloneSources(forall.getBody());
  if (sum)
    cloneSources(sum.getBody());
  return mapping.lookupOrDefault(value);
}

/// Stores the lines of a matrix, which may have leading axes of size 1.
void Blocker::store(Value vector, Value buffer, ArrayRef<Value> origin) {
  auto type = cast<VectorType>(vector.getType());
  SmallVector<int64_t> position(type.getRank() - 1, 0);
  SmallVector<Value> indices(origin);
  for (int64_t line : llvm::seq(type.getShape().end()[-2])) {
    position.back() = line;
    indices.end()[-2] = ib.add(origin.end()[-2], line);
    vector::StoreOp::create(b,
                            b.createOrFold<vector::ExtractOp>(vector, position),
                            buffer, indices);
  }
}

SmallVector<Value> Blocker::loadSums(Value row, Value column, int64_t count) {
  auto type = VectorType::get(count, getElementTypeOrSelf(sums));
  Value panel = ib.div(column, columns), first = ib.rem(column, columns);
  return llvm::map_to_vector(llvm::seq(rows), [&](int64_t i) -> Value {
    return vector::LoadOp::create(b, type, sums,
                                  ValueRange{panel, ib.add(row, i), first});
  });
}

Value Blocker::buildOperand(unsigned input, ArrayRef<unsigned> order, Value row,
                            Value column, Value k) {
  IRMapping mapping = mapTile(row, column);
  if (sum)
    mapping.map(sum.getInductionVar(), k);
  return buildInLoopOrder(b, recompute(contraction->getOperand(input), mapping),
                          contraction.getIndexingMapsArray()[input], order);
}

void Blocker::buildProducts(Value row, Value column, Value length) {
  Value panel = ib.div(column, columns), zero = ib.get(0);
  Value first = ib.rem(column, columns);
  SmallVector<Value> lines =
      loadSums(row, column, std::min(columns, kStripColumns));
  Type lineType = lines.front().getType();
  auto loop = scf::ForOp::create(b, zero, length, ib.get(depth), lines);
  for (auto [i, line] : llvm::enumerate(loop.getResults()))
    vector::StoreOp::create(
        b, line, sums,
        ValueRange{panel, ib.add(row, static_cast<int64_t>(i)), first});

  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(loop.getBody());
  lines.assign(loop.getRegionIterArgs().begin(),
               loop.getRegionIterArgs().end());
  for (int64_t step : llvm::seq(depth)) {
    Value k = ib.add(loop.getInductionVar(), step);
    Value rhs =
        vector::LoadOp::create(b, lineType, right, ValueRange{panel, k, first});
    for (int64_t i : llvm::seq(rows)) {
      Value lhs = memref::LoadOp::create(b, left, ValueRange{ib.get(i), k});
      lines[i] = buildMultiplyAdd(
          b, vector::BroadcastOp::create(b, lineType, lhs), rhs, lines[i]);
    }
  }
  scf::YieldOp::create(b, lines);
}

void Blocker::buildStretch(Value start, Value length) {
  Value zero = ib.get(0);
  auto packRight = [&](Value column, Value k) {
    Value step = buildOperand(loops.inputN, {loops.k, loops.n}, zero, column,
                              ib.add(start, k));
    store(step, right, {ib.div(column, columns), k, zero});
  };
  // The inner loop runs along the operand's lines.
  AffineMap map = contraction.getIndexingMapsArray()[loops.inputN];
  if (map.getDimPosition(map.getNumResults() - 1) == loops.k)
    forEach(width, columns, [&](Value column) {
      forEach(length, depth, [&](Value k) { packRight(column, k); });
    });
  else
    forEach(length, depth, [&](Value k) {
      forEach(width, columns, [&](Value column) { packRight(column, k); });
    });

  forEach(height, rows, [&](Value row) {
    forEach(length, depth, [&](Value k) {
      Value step = buildOperand(1 - loops.inputN, {loops.m, loops.k}, row, zero,
                                ib.add(start, k));
      store(step, left, {zero, k});
    });
    forEach(width, std::min(columns, kStripColumns),
            [&](Value column) { buildProducts(row, column, length); });
  });
}

void Blocker::buildEpilogue(Value row, Value column) {
  Operation *replaced = sum ? sum : contraction.getOperation();
  auto type = VectorType::get({rows, columns}, getElementTypeOrSelf(sums));
  Value tile = buildZeros(b, type);
  for (auto [i, line] : llvm::enumerate(loadSums(row, column, columns)))
    tile = vector::InsertOp::create(b, line, tile, static_cast<int64_t>(i));

  IRMapping mapping = mapTile(row, column);
  mapping.map(replaced->getResult(0),
              b.createOrFold<vector::ShapeCastOp>(contraction.getType(), tile));
  for (Operation &op : forall.getBody()->without_terminator())
    if (&op != replaced)
      b.clone(op, mapping);
}

void Blocker::run() {
  SmallVector<OpFoldResult> steps = forall.getMixedStep();
  steps.end()[-2] = b.getIndexAttr(kBlockRows);
  steps.back() = b.getIndexAttr(kBlockColumns);
  sums = allocate({kBlockColumns / columns, kBlockRows, columns});
  left = allocate({rows, kBlockDepth});
  right = allocate({kBlockColumns / columns, kBlockDepth, columns});
  auto blocks = scf::ForallOp::create(b, forall.getMixedLowerBound(),
                                      forall.getMixedUpperBound(), steps,
                                      ValueRange(), /*mapping=*/std::nullopt);

  b.setInsertionPointToStart(blocks.getBody());
  origin = blocks.getInductionVars();
  SmallVector<Value> ends = forall.getUpperBound(b);
  height = ib.min(ib.sub(ends.end()[-2], origin.end()[-2]), kBlockRows);
  width = ib.min(ib.sub(ends.back(), origin.back()), kBlockColumns);
  auto forEachTile = [&](function_ref<void(Value, Value)> build) {
    forEach(height, rows, [&](Value row) {
      forEach(width, columns, [&](Value column) { build(row, column); });
    });
  };

  Value zero = ib.get(0);
  forEachTile([&](Value row, Value column) {
    IRMapping mapping = mapTile(row, column);
    Value start =
        recompute(sum ? sum.getInitArgs()[0] : contraction.getAcc(), mapping);
    store(buildInLoopOrder(b, start, contraction.getIndexingMapsArray()[2],
                           {loops.m, loops.n}),
          sums, {ib.div(column, columns), row, zero});
  });
  IRMapping mapping = mapTile(zero, zero);
  Value end = sum ? recompute(sum.getUpperBound(), mapping) : ib.get(depth);
  forEach(end, kBlockDepth, [&](Value start) {
    buildStretch(start, ib.min(ib.sub(end, start), kBlockDepth));
  });
  forEachTile([&](Value row, Value column) { buildEpilogue(row, column); });
  forall.erase();
}

static LogicalResult blockForCache(KernelOp kernel, const Schedule &schedule) {
  if (schedule.target->isGpu())
    return success();
  for (auto forall : llvm::to_vector(kernel.getOps<scf::ForallOp>())) {
    std::optional<TiledProduct> product;
    forall.walk([&](vector::ContractionOp contraction) {
      if (!product)
        product = TiledProduct::match(forall, contraction);
    });
    if (!product)
      continue;
    Blocker(*product).run();
    IRRewriter rewriter(kernel);
    (void)runRegionDCE(rewriter, kernel.getBodyRegion());
  }
  return success();
}

namespace {
struct TileBlockForCachePass
    : tile::impl::TileBlockForCachePassBase<TileBlockForCachePass> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), blockForCache)))
      signalPassFailure();
  }
};
} // namespace
