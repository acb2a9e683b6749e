//===- DenseFusion.cpp - Where a dense function is cut into kernels -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A generic is either a *root*, whose result a kernel saves, or it is computed
// inside each kernel that needs it.

#include "DenseFunction.h"

#include "DenseSizes.h"
#include "Kernels/Declarations.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

using namespace mlir;
using namespace mlir::vortex::tile;
using linalg::GenericOp;

namespace {
/// What it takes to compute an element from values in memory.
struct Cost {
  uint32_t ops = 0;
  uint32_t loads = 0;

  bool exceeds(Cost limit) const {
    return ops > limit.ops || loads > limit.loads;
  }
};

class FusionPlanner {
public:
  explicit FusionPlanner(func::FuncOp function)
      : body(function.front()), paged(findPagedOps(function)) {}

  /// Returns the roots, in program order.
  SetVector<Operation *> run();

private:
  void findUses();
  void requireMemory(Value tensor);
  void requireInputsInMemory(GenericOp contraction);
  const char *findObstacle(GenericOp consumer, ArrayRef<OpOperand *> reads);
  void chooseEpilogue(GenericOp reduction);
  void limitRecomputation();

  Block &body;
  SetVector<Operation *> paged;
  /// The generics whose elements are needed, in program order.
  SmallVector<GenericOp> generics;
  /// The uses of each tensor that need its elements, and not just its shape.
  DenseMap<Value, SmallVector<OpOperand *>> uses;
  DenseSet<Operation *> roots;
  /// The reductions and the ops of their epilogues.
  DenseSet<Operation *> claimed;
};
} // namespace

/// The most that is computed again by each of several consumers.
static constexpr Cost kCheap = {16, 3};
/// The most that one kernel takes on for a single consumer.
static constexpr Cost kAffordable = {256, 8};
static constexpr size_t kMaxEpilogueOps = 64;

static bool isParallel(Operation *op) {
  auto generic = dyn_cast<GenericOp>(op);
  return generic && generic.getNumReductionLoops() == 0;
}

void FusionPlanner::requireMemory(Value tensor) {
  if (auto producer = tensor.getDefiningOp<GenericOp>())
    roots.insert(producer);
}

/// If `tensor` only repeats or rearranges the elements of another, returns that
/// one, and the element of it that is at `map`.
static std::pair<Value, AffineMap> findOriginal(Value tensor, AffineMap map) {
  auto op = tensor.getDefiningOp<GenericOp>();
  if (!op || !isParallel(op) || op.getNumDpsInputs() != 1 ||
      !llvm::hasSingleElement(*op.getBody()) ||
      op.getBody()->front().getOperand(0) != op.getBody()->getArgument(0))
    return {};
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return {op.getInputs().front(),
          maps[0].compose(inversePermutation(maps[1])).compose(map)};
}

void FusionPlanner::requireInputsInMemory(GenericOp contraction) {
  requireMemory(contraction.getInputs()[0]);
  // The right input may have either layout, and be the same for a whole batch.
  Value rhs = contraction.getInputs()[1];
  SmallVector<AffineMap> maps = contraction.getIndexingMapsArray();
  ArrayRef<AffineExpr> axes = maps[1].getResults();
  auto canReadAt = [&](AffineMap map) {
    auto isInMatrix = [&](AffineExpr loop) {
      return llvm::is_contained(map.getResults().take_back(2), loop);
    };
    auto isStillUsed = [&](AffineExpr loop) {
      return llvm::is_contained(map.getResults(), loop) ||
             llvm::is_contained(maps[0].getResults(), loop);
    };
    return map.isProjectedPermutation(/*allowZeroInResults=*/true) &&
           llvm::all_of(axes.take_back(2), isInMatrix) &&
           llvm::all_of(axes, isStillUsed);
  };
  for (auto next = findOriginal(rhs, maps[1]);
       next.first && canReadAt(next.second);
       next = findOriginal(next.first, next.second))
    rhs = next.first;
  requireMemory(rhs);
}

void FusionPlanner::findUses() {
  // Roots keep their order, which matters once a memref is written.
  bool writes =
      body.walk([](memref::StoreOp) { return WalkResult::interrupt(); })
          .wasInterrupted();
  auto useFromMemory = [&](OpOperand &use) {
    uses[use.get()].push_back(&use);
    requireMemory(use.get());
  };

  for (Operation &op : llvm::reverse(body)) {
    if (isa<func::ReturnOp>(op) || paged.contains(&op)) {
      llvm::for_each(op.getOpOperands(), useFromMemory);
      continue;
    }
    if (writes && !isMemoryEffectFree(&op))
      roots.insert(&op);
    else if (isa<GenericOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
                 op) &&
             !uses.contains(op.getResult(0)))
      continue;

    op.walk([&](Operation *nested) {
      if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
              tensor::ExtractOp>(nested))
        useFromMemory(nested->getOpOperand(0));
    });
    auto generic = dyn_cast<GenericOp>(op);
    if (!generic)
      continue;
    generics.push_back(generic);
    if (!generic.getBody()->getOps<GroupMaxOp>().empty())
      roots.insert(generic);
    for (OpOperand &operand : op.getOpOperands())
      if (generic.payloadUsesValueFromOperand(&operand) &&
          (isParallel(generic) || generic.isDpsInput(&operand)))
        uses[operand.get()].push_back(&operand);
    if (isContraction(generic))
      requireInputsInMemory(generic);
  }
  std::reverse(generics.begin(), generics.end());
}

/// Why an elementwise op cannot join the epilogue that it `reads`, or null.
const char *FusionPlanner::findObstacle(GenericOp consumer,
                                        ArrayRef<OpOperand *> reads) {
  if (claimed.contains(consumer))
    return "it is in the epilogue of another contraction";
  AffineMap resultMap = consumer.getIndexingMapsArray().back();
  for (OpOperand *read : reads)
    if (consumer.getMatchingIndexingMap(read) != resultMap)
      return "it moves or repeats the elements";
  return nullptr;
}

/// Follows the consumers of `reduction` in program order. The epilogue ends at
/// the last one whose result is all that the rest of the function needs.
void FusionPlanner::chooseEpilogue(GenericOp reduction) {
  SmallVector<Operation *> members = {reduction};
  size_t numFused = 1;
  SmallVector<OpOperand *> pending = uses.lookup(reduction.getResult(0));
  const char *obstacle = nullptr;
  while (!pending.empty() && !roots.contains(members.back())) {
    Operation *next = pending.front()->getOwner();
    for (OpOperand *use : pending)
      if (use->getOwner()->isBeforeInBlock(next))
        next = use->getOwner();
    if (!isParallel(next))
      break;
    auto isRead = [&](OpOperand *use) { return use->getOwner() == next; };
    obstacle = members.size() > kMaxEpilogueOps
                   ? "the epilogue is too long already"
                   : findObstacle(cast<GenericOp>(next),
                                  llvm::filter_to_vector(pending, isRead));
    if (obstacle)
      break;

    members.push_back(next);
    llvm::erase_if(pending, isRead);
    if (pending.empty() && isStorable(getElementTypeOrSelf(next->getResult(0))))
      numFused = members.size();
    llvm::append_range(pending, uses.lookup(next->getResult(0)));
  }

  if (!obstacle || numFused != members.size())
    obstacle = "other ops need the same value in memory";
  members.truncate(numFused);
  claimed.insert_range(members);
  roots.insert(members.back());
  if (!isContraction(reduction))
    return;
  for (OpOperand *use : llvm::reverse(uses[members.back()->getResult(0)])) {
    Operation *consumer = use->getOwner();
    bool isReshaped =
        isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(consumer);
    if (isReshaped)
      consumer = uses.at(consumer->getResult(0)).back()->getOwner();
    if (!isParallel(consumer))
      continue;
    InFlightDiagnostic remark = emitRemark(reduction.getLoc());
    remark << "an elementwise consumer is not fused into the epilogue: "
           << (isReshaped ? "a reshape comes first" : obstacle);
    remark.attachNote(consumer->getLoc()) << "the consumer is here";

    return;
  }
}

void FusionPlanner::limitRecomputation() {
  DenseMap<Value, Cost> costs;
  for (GenericOp op : generics) {
    if (roots.contains(op) || claimed.contains(op))
      continue;
    Cost cost;
    op.getBody()->walk([&](Operation *) { ++cost.ops; });
    for (OpOperand &operand : op->getOpOperands()) {
      if (!op.payloadUsesValueFromOperand(&operand) || op.isScalar(&operand))
        continue;
      Cost part = costs.lookup_or(operand.get(), Cost{0, 1});
      cost.ops = llvm::SaturatingAdd(cost.ops, part.ops);
      cost.loads = llvm::SaturatingAdd(cost.loads, part.loads);
    }
    Value result = op.getResult(0);
    if (cost.exceeds(uses[result].size() > 1 ? kCheap : kAffordable) &&
        isStorable(getElementTypeOrSelf(result)))
      roots.insert(op);
    else
      costs[result] = cost;
  }
}

SetVector<Operation *> FusionPlanner::run() {
  findUses();
  // Contractions choose first.
  for (bool contractions : {true, false})
    for (GenericOp op : generics)
      if (!isParallel(op) && isContraction(op) == contractions)
        chooseEpilogue(op);
  limitRecomputation();

  SetVector<Operation *> ordered;
  for (GenericOp op : generics)
    if (roots.contains(op))
      ordered.insert(op);
  return ordered;
}

LogicalResult mlir::vortex::tile::formDenseKernels(func::FuncOp function) {
  if (failed(getDeclarations(function)) || failed(normalizeDenseOps(function)))
    return failure();
  sinkExpansions(function);
  DenseSizes sizes;
  if (failed(sizes.analyze(function)))
    return failure();
  sizes.record(function);
  for (Operation &op : llvm::make_early_inc_range(function.front()))
    if (DenseSizes::matchAssertion(&op))
      op.erase();

  // Kernels take their types from `sizes`, which has all that casts can tell.
  for (auto cast : function.getOps<tensor::CastOp>())
    cast.replaceAllUsesWith(cast.getSource());
  return buildDenseKernels(function, sizes, FusionPlanner(function).run());
}
