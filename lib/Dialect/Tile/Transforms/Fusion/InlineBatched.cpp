//===- InlineBatched.cpp - Work on rows, inside loops over pages ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A loop over a `tile.row_table` has rows in the place of pages. Without that
// axis its ops compute the tile of a single row, which is the same for all of
// the row's pages, and which later passes move out of the loop over them.

#include "Fusion.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

// Each worker that has pages of a row repeats the row's work. Beyond these
// bounds that takes longer than a launch.
static constexpr double kMaxPoints = 32768;
static constexpr int64_t kMaxBytes = 16384;
static constexpr size_t kMaxLoops = 24;

static RankedTensorType dropRows(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  SmallVector<int64_t> shape(type.getShape());
  llvm::erase(shape, ShapedType::kDynamic);
  return type.clone(shape);
}

static bool canDropRows(Operation &op) {
  auto isLocal = [&](Value value) {
    return !isa<ShapedType>(value.getType()) ||
           (isa<RankedTensorType>(value.getType()) &&
            value.getParentBlock() == op.getBlock());
  };
  if (auto gather = dyn_cast<GatherOp>(op))
    return gather.getFormat() != Format::Paged && gather.getShift() == 0;
  if (auto store = dyn_cast<StoreOp>(op))
    return store.getFormat() == Format::Ragged && !store.getFirstLine() &&
           isLocal(store.getValue());
  if (!isMemoryEffectFree(&op) || !llvm::all_of(op.getOperands(), isLocal))
    return false;
  if (auto generic = dyn_cast<linalg::GenericOp>(op)) {
    SmallVector<int64_t> ranges = generic.getStaticLoopRanges();
    const int64_t *rows = llvm::find(ranges, ShapedType::kDynamic);
    return cast<linalg::LinalgOp>(op).hasOnlyProjectedPermutations() &&
           llvm::count(ranges, ShapedType::kDynamic) <= 1 &&
           (rows == ranges.end() ||
            linalg::isParallelIterator(
                generic.getIteratorTypesArray()[rows - ranges.begin()]));
  }
  return isa<tensor::EmptyOp, linalg::FillOp>(op) ||
         (op.getNumRegions() == 0 &&
          llvm::none_of(op.getOperandTypes(), llvm::IsaPred<ShapedType>) &&
          llvm::none_of(op.getResultTypes(), llvm::IsaPred<ShapedType>));
}

static void dropLoop(linalg::GenericOp op, unsigned loop) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  llvm::SmallBitVector dropped(op.getNumLoops());
  dropped.set(loop);
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(
      llvm::map_to_vector(op.getIndexingMapsArray(), [&](AffineMap map) {
        if (auto position = map.getResultPosition(b.getAffineDimExpr(loop)))
          map = map.dropResult(*position);
        return compressDims(map, dropped);
      })));
  SmallVector<Attribute> iterators(op.getIteratorTypes().getValue());
  iterators.erase(iterators.begin() + loop);
  op.setIteratorTypesAttr(b.getArrayAttr(iterators));
  for (auto index : llvm::to_vector(op.getBlock()->getOps<linalg::IndexOp>())) {
    if (index.getDim() > loop) {
      index.setDim(index.getDim() - 1);
    } else if (index.getDim() == loop) {
      index.replaceAllUsesWith(IndexBuilder(b).get(0));
      index.erase();
    }
  }
}

namespace {
/// Inlines into one loop over pages.
class Inliner {
public:
  explicit Inliner(RowsOp consumer)
      : consumer(consumer), b(consumer.getLoc(), consumer) {}

  void run();

private:
  StoreOp findSource(GatherOp gather) const;
  bool isCheap(StoreOp source) const;
  Value inlineValue(StoreOp source);
  void inlineOp(Operation &op);

  RowsOp consumer;
  ImplicitLocOpBuilder b;
  IRMapping mapping;
};
} // namespace

/// The only op that may write `buffer`, or null.
static Operation *getOnlyWriter(Value buffer) {
  Operation *writer = nullptr;
  for (Operation *user : buffer.getUsers())
    if (!isa<GatherOp>(user) && !isMemoryEffectFree(user) &&
        std::exchange(writer, user))
      return nullptr;
  return writer;
}

/// Whether a gather gives the same tiles wherever it stands later on.
static bool readsFinalValue(GatherOp gather) {
  Operation *loop = gather->getParentOp();
  return llvm::all_of(gather.getBuffer().getUsers(), [&](Operation *user) {
    if (isa<GatherOp>(user) || isMemoryEffectFree(user))
      return true;
    Operation *writer = loop->getBlock()->findAncestorOpInBlock(*user);
    return writer && writer->isBeforeInBlock(loop);
  });
}

/// Finds the store that made the tiles of `gather`, if its loop can be inlined.
StoreOp Inliner::findSource(GatherOp gather) const {
  auto store = dyn_cast_if_present<StoreOp>(getOnlyWriter(gather.getBuffer()));
  auto rows = store ? dyn_cast<RowsOp>(store->getParentOp()) : RowsOp();
  if (!rows || rows.getSchedule() || !readsFinalValue(gather))
    return {};
  auto table = rows.getTable().getDefiningOp<RowTableOp>();
  if (!table || table.getSource() != RowsOp(consumer).getTable() ||
      dropRows(store.getValue().getType()) != dropRows(gather.getType()) ||
      !llvm::all_of(*rows.getBody(), canDropRows) ||
      !llvm::all_of(rows.getOps<GatherOp>(), readsFinalValue))
    return {};
  return store;
}

bool Inliner::isCheap(StoreOp source) const {
  SetVector<Operation *> loops;
  loops.insert(source->getParentOp());
  double points = 0;
  DenseSet<Value> buffers;
  int64_t bytes = 0;
  for (size_t i = 0; i < loops.size() && i < kMaxLoops; ++i) {
    for (Operation &op : *cast<RowsOp>(loops[i]).getBody()) {
      if (isa<linalg::GenericOp>(op))
        points += countPoints(&op);
      auto gather = dyn_cast<GatherOp>(op);
      if (!gather || !buffers.insert(gather.getBuffer()).second)
        continue;
      if (StoreOp store = findSource(gather))
        loops.insert(store->getParentOp());
      else
        bytes += TileBuffer(gather.getBuffer().getType()).getTileBytes();
    }
  }
  return loops.size() <= kMaxLoops && points <= kMaxPoints &&
         bytes <= kMaxBytes;
}

void Inliner::inlineOp(Operation &op) {
  if (auto gather = dyn_cast<GatherOp>(op)) {
    StoreOp source = findSource(gather);
    mapping.map(
        gather.getResult(),
        source ? inlineValue(source)
               : GatherOp::create(b, op.getLoc(), dropRows(gather.getType()),
                                  Format::Batched, gather.getBuffer(), consumer)
                     .getResult());
    return;
  }

  Operation *copy = b.clone(op, mapping);
  for (Value result : copy->getResults())
    if (isa<TensorType>(result.getType()))
      result.setType(dropRows(result.getType()));
  if (isa<tensor::EmptyOp>(copy))
    copy->setOperands({});
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    for (auto [loop, range] : llvm::enumerate(generic.getStaticLoopRanges()))
      if (ShapedType::isDynamic(range))
        dropLoop(cast<linalg::GenericOp>(copy), loop);
}

Value Inliner::inlineValue(StoreOp source) {
  auto rows = cast<RowsOp>(source->getParentOp());
  if (!mapping.contains(rows.getRow())) {
    Value row = consumer.getRow();
    mapping.map(rows.getBody()->getArguments(),
                ValueRange{row, row, IndexBuilder(b).add(row, 1)});
    for (Operation &op : *rows.getBody())
      if (!isa<StoreOp>(op))
        inlineOp(op);
  }
  return mapping.lookup(source.getValue());
}

void Inliner::run() {
  for (GatherOp gather : llvm::to_vector(consumer.getOps<GatherOp>())) {
    StoreOp source =
        gather.getFormat() == Format::Batched ? findSource(gather) : StoreOp();
    if (!source)
      continue;
    if (!isCheap(source)) {
      emitRemark(source.getLoc())
          << "this op keeps a launch of its own: it is too much work for "
             "every worker on a row to repeat";
      continue;
    }
    b.setInsertionPoint(gather);
    gather.replaceAllUsesWith(inlineValue(source));
    gather.erase();
  }
}

void tile::inlineBatchedWork(func::FuncOp function) {
  SmallVector<RowsOp> loops(function.getOps<RowsOp>());
  for (RowsOp rows : loops)
    if (!hasFixedTile(rows))
      Inliner(rows).run();
  for (RowsOp rows : llvm::reverse(loops)) {
    if (!rows.getTable().getDefiningOp<RowTableOp>())
      continue;
    simplifyRows(rows);
    if (rows.getBody()->empty())
      rows.erase();
  }
}
