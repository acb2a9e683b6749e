//===- Vectorize.cpp - Turn tiles into vectors ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Matmul/MatmulConfig.h"
#include "WholeTensors.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Transforms/Passes.h"
#include "vortex/Dialect/Tile/Utils/Contraction.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"
#include "vortex/Dialect/Tile/Utils/TF32.h"

namespace mlir::vortex::tile {
#define GEN_PASS_DEF_TILEVECTORIZEPASS
#include "vortex/Dialect/Tile/Transforms/Passes.h.inc"
} // namespace mlir::vortex::tile

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

//===----------------------------------------------------------------------===//
// One op at a time, between whole-tensor transfers that later cancel out
//===----------------------------------------------------------------------===//

/// Builds the tile numbers that a gather or store reaches, and how many count.
template <typename OpTy>
static FailureOr<std::pair<Value, Value>>
buildTileNumbers(ImplicitLocOpBuilder &b, OpTy op, VectorType type) {
  if (op.getFormat() == Format::Batched)
    return std::pair<Value, Value>(op.getRow(), Value());
  Value live = IndexBuilder(b).sub(op.getTo(), op.getFrom());
  int64_t pages = type.getDimSize(0);
  if (op.getFormat() == Format::Ragged) {
    auto positions = VectorType::get(pages, b.getIndexType());
    Value first = vector::BroadcastOp::create(b, positions, op.getFrom());
    Value steps = vector::StepOp::create(b, positions);
    return std::pair<Value, Value>(arith::AddIOp::create(b, first, steps),
                                   live);
  }
  FailureOr<TableOpInterface> table = getTableOp(op.getTable(), op);
  if (failed(table))
    return failure();
  Value ids =
      PageIdsOp::create(b, VectorType::get(pages, table->getPageIdType()),
                        op.getTable(), op.getRow(), op.getFrom(), op.getTo());
  return std::pair(ids, live);
}

/// The same for a gather of tokens on a GPU, with one number for each page that
/// it reaches, if those are few. Otherwise gives null.
static std::pair<Value, Value> buildRunNumbers(ImplicitLocOpBuilder &b,
                                               GatherOp op, VectorType type) {
  constexpr int64_t kMostRuns = 4;
  auto table = op.getTable().getDefiningOp<TableOpInterface>();
  if (!table || op.getFormat() != Format::Paged || !op.getView().empty() ||
      !TileBuffer(op.getBuffer().getType()).isSeenByLine(type.getRank() - 1))
    return {};
  auto [pages, pageSize] = getPageTable(table);
  int64_t lines = type.getDimSize(0), run = std::min(lines, pageSize);
  if (run == 1 || std::max(lines, pageSize) % run != 0 ||
      lines / run > kMostRuns || !pages ||
      pageSize != TileBuffer(op.getBuffer().getType()).getLines() ||
      !pages.getPageIdType().isInteger(32))
    return {};

  IndexBuilder ib(b);
  auto numbers = VectorType::get(lines / run, b.getI64Type());
  auto spread = [&](IndexBuilder::Operand scalar) -> Value {
    return vector::BroadcastOp::create(b, numbers,
                                       ib.cast(scalar, b.getI64Type()));
  };
  Value ids = PageIdsOp::create(
      b, numbers.clone(b.getI32Type()), pages->getResult(0), op.getRow(),
      ib.div(op.getFrom(), pageSize), ib.ceilDiv(op.getTo(), pageSize));
  Value first = ib.mul(arith::ExtSIOp::create(b, numbers, ids).getResult(),
                       spread(pageSize));
  if (run < pageSize)
    first = ib.add(first, spread(ib.rem(op.getFrom(), pageSize)));
  return {first, ib.sub(op.getTo(), op.getFrom())};
}

/// The same for a gather with a shift, which stays inside its row.
static FailureOr<std::pair<Value, Value>>
buildShiftedTileNumbers(ImplicitLocOpBuilder &b, GatherOp op, VectorType type) {
  FailureOr<TableOpInterface> table = getTableOp(op.getTable(), op);
  if (failed(table))
    return failure();
  IndexBuilder ib(b);
  Value live = ib.sub(op.getTo(), op.getFrom());
  Value from = ib.sub(op.getFrom(), op.getShift());
  Value begin, end;
  {
    // A row's bounds are loaded once, ahead of the loops over its pages.
    OpBuilder::InsertionGuard guard(b);
    for (auto loop = dyn_cast<scf::ForOp>(op->getParentOp());
         loop && loop.isDefinedOutsideOfLoop(op.getRow());
         loop = dyn_cast<scf::ForOp>(loop->getParentOp()))
      b.setInsertionPoint(loop);
    begin = table->buildRowBegin(b, op.getRow());
    end = table->buildRowEnd(b, op.getRow());
  }
  int64_t pages = type.getDimSize(0);
  if (op.getFormat() == Format::Paged) {
    Value ids =
        PageIdsOp::create(b, VectorType::get(pages, table->getPageIdType()),
                          op.getTable(), op.getRow(), from, end, begin);
    return std::pair(ids, live);
  }
  auto numbers = VectorType::get(pages, b.getIndexType());
  auto spread = [&](Value scalar) -> Value {
    return vector::BroadcastOp::create(b, numbers, scalar);
  };
  Value steps = vector::StepOp::create(b, numbers);
  Value positions = ib.add(spread(from), steps);
  positions = ib.min(positions, spread(ib.sub(end, 1)));
  return std::pair(ib.max(positions, spread(begin)), live);
}

static LogicalResult vectorize(ImplicitLocOpBuilder &b, GatherOp gather) {
  VectorType type = getVectorType(gather);
  FailureOr<Schedule> schedule =
      Schedule::get(gather->getParentOfType<KernelOp>());
  FailureOr<std::pair<Value, Value>> tiles = std::pair<Value, Value>();
  if (gather.getShift())
    tiles = buildShiftedTileNumbers(b, gather, type);
  else if (succeeded(schedule) && schedule->target->isGpu())
    tiles = buildRunNumbers(b, gather, type);
  if (succeeded(tiles) && !tiles->first)
    tiles = buildTileNumbers(b, gather, type);
  if (failed(tiles))
    return failure();
  Value read = ReadOp::create(b, type, gather.getFormat(), gather.getBuffer(),
                              tiles->first, tiles->second, gather.getOffsets(),
                              gather.getView());
  Value empty = tensor::EmptyOp::create(b, gather.getType(), ValueRange());
  gather.replaceAllUsesWith(writeTensor(b, read, empty));
  gather.erase();
  return success();
}

static LogicalResult vectorize(ImplicitLocOpBuilder &b, StoreOp store) {
  FailureOr<std::pair<Value, Value>> tiles =
      buildTileNumbers(b, store, getVectorType(store.getValue()));
  if (failed(tiles))
    return failure();
  WriteOp::create(b, store.getFormat(), readTensor(b, store.getValue()),
                  store.getBuffer(), tiles->first, tiles->second,
                  store.getOffsets(), store.getFirstLine(), store.getView());
  store.erase();
  return success();
}

static LogicalResult vectorize(ImplicitLocOpBuilder &b, LoadOp load) {
  auto type = dyn_cast<RankedTensorType>(load.getType());
  if (!type)
    return success();
  Value read = LoadOp::create(b, getVectorType(load), load.getBuffer(),
                              load.getOffsets());
  Value empty = tensor::EmptyOp::create(b, type, ValueRange());
  load.replaceAllUsesWith(writeTensor(b, read, empty));
  load.erase();
  return success();
}

static LogicalResult vectorize(ImplicitLocOpBuilder &b, SaveOp save) {
  if (isa<RankedTensorType>(save.getValue().getType()))
    save.getValueMutable().assign(readTensor(b, save.getValue()));
  return success();
}

/// The type of the operands if `op` is to be a `vector.contract`: 16 bits for
/// an MMA, or the sum's own for the outer products of a dense kernel.
static Type getContractionOperandType(linalg::LinalgOp op,
                                      const Schedule &schedule) {
  bool isFloat = isSumOfProducts(op);
  if (!isFloat && !isSumOfIntegerProducts(op))
    return {};
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  // A `vector.contract` cannot repeat its result along a loop.
  if (getUnusedDimsBitVector({maps[0], maps[1]}).any())
    return {};
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  if (schedule.mma && isFloat && MmaPlan::get(maps, sizes))
    if (Type type = getMmaOperandType(op))
      return type;
  if (op->getParentOfType<scf::ForallOp>() && MatrixLoops::get(maps, sizes))
    return getElementTypeOrSelf(op->getResult(0));
  return {};
}

static Value buildContraction(ImplicitLocOpBuilder &b, linalg::LinalgOp op,
                              Type operandType, const Schedule &schedule) {
  // On the way to wgmma, TMA does the rounding.
  std::optional<MatmulConfig> config =
      MatmulConfig::get(op->getParentOfType<KernelOp>().getConfigAttr());
  bool rounds = roundsToTF32(op) &&
                !(schedule.target->isGpu() && config && config->usesWgmma());
  SmallVector<Value, 2> inputs;
  for (Value input : op.getDpsInputs()) {
    Value vector = readTensor(b, input);
    VectorType wide = getVectorType(input).clone(operandType);
    if (vector.getType() == wide)
      inputs.push_back(rounds ? buildTF32Rounding(b, vector) : vector);
    else if (operandType.isInteger())
      inputs.push_back(arith::ExtSIOp::create(b, wide, vector));
    else if (getElementTypeOrSelf(input).isInteger())
      inputs.push_back(arith::SIToFPOp::create(b, wide, vector));
    else
      inputs.push_back(arith::ExtFOp::create(b, wide, vector));
  }
  auto iterators = llvm::map_to_vector(
      op.getIteratorTypesArray(), [&](utils::IteratorType type) -> Attribute {
        return vector::IteratorTypeAttr::get(
            b.getContext(), type == utils::IteratorType::parallel
                                ? vector::IteratorType::parallel
                                : vector::IteratorType::reduction);
      });
  Value init = op.getDpsInits().front();
  Value sum = vector::ContractionOp::create(
      b, inputs[0], inputs[1], readTensor(b, init), op.getIndexingMaps(),
      b.getArrayAttr(iterators));
  return writeTensor(b, sum, init);
}

/// Padding holds zeros, by which an integer division would trap.
static void guardDivisors(linalg::LinalgOp op) {
  for (Operation &inner : *op.getBlock()) {
    if (!isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
             arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(
            inner))
      continue;
    ImplicitLocOpBuilder b(inner.getLoc(), &inner);
    IndexBuilder ib(b);
    Value divisor = inner.getOperand(1);
    Value isZero = ib.eq(divisor, ib.cast(0, divisor.getType()));
    inner.setOperand(1,
                     ib.select(isZero, ib.cast(1, divisor.getType()), divisor));
  }
}

/// Upstream reduces a term only along the axes that its vector happens to have,
/// so it would count a constant once. A choice between two copies of the term,
/// which later folds away, gives it every axis.
static void spreadTerms(linalg::LinalgOp op) {
  for (BlockArgument sum : op.getRegionOutputArgs()) {
    for (OpOperand &use : sum.getUses()) {
      Operation *combiner = use.getOwner();
      if (combiner->getNumOperands() != 2)
        continue;
      OpOperand &term = combiner->getOpOperand(1 - use.getOperandNumber());
      if (term.get() == sum)
        continue;
      ImplicitLocOpBuilder b(combiner->getLoc(), combiner);
      Value index = linalg::IndexOp::create(b, 0);
      Value either =
          arith::CmpIOp::create(b, arith::CmpIPredicate::eq, index, index);
      term.set(arith::SelectOp::create(b, either, term.get(), term.get()));
    }
  }
}

/// A product in a reduction's own body is no value of a declared type, so it
/// need not be rounded before it is added.
static void allowFmas(linalg::LinalgOp op) {
  for (auto product : op.getBlock()->getOps<arith::MulFOp>())
    product.setFastmath(product.getFastmath() | arith::FastMathFlags::contract);
}

/// Whether each running value is used once, by the op that gives the next.
static bool hasPlainCombiners(linalg::LinalgOp op) {
  return llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
    BlockArgument sum = op.getMatchingBlockArgument(&init);
    Value next = op.getMatchingYieldValue(&init)->get();
    return sum.hasOneUse() && next.hasOneUse() &&
           *sum.user_begin() == next.getDefiningOp();
  });
}

static LogicalResult vectorize(ImplicitLocOpBuilder &b, linalg::LinalgOp op,
                               const Schedule &schedule) {
  IRRewriter rewriter(b);
  if (Type operandType = getContractionOperandType(op, schedule)) {
    rewriter.replaceOp(op, buildContraction(b, op, operandType, schedule));
    return success();
  }
  bool reduces = op.getNumReductionLoops() > 0;
  if (isa<linalg::GenericOp>(op)) {
    guardDivisors(op);
    if (reduces)
      allowFmas(op);
    if (reduces && !isSumOfProducts(op))
      spreadTerms(op);
  }
  FailureOr<linalg::VectorizationResult> result = failure();
  if (!reduces || hasPlainCombiners(op))
    result = linalg::vectorize(rewriter, op);
  if (failed(result))
    return op.emitOpError()
           << "cannot be vectorized: expected a body of elementwise ops, and "
              "reductions by a single arith op";
  rewriter.replaceOp(op, result->replacements);
  return success();
}

//===----------------------------------------------------------------------===//
// Peeks and pokes, which leave their bodies as gathers and scatters
//===----------------------------------------------------------------------===//

/// Builds a vector for each of some values of `op`'s body, with an element for
/// each point of its loops. Without loops, the vectors have one element.
static FailureOr<SmallVector<Value>> evaluate(ImplicitLocOpBuilder &b,
                                              linalg::GenericOp op,
                                              ArrayRef<Value> values,
                                              const Schedule &schedule) {
  SetVector<Operation *> slice;
  BackwardSliceOptions options(
      [&](Operation *inner) { return inner->getBlock() == op.getBlock(); });
  options.inclusive = options.omitBlockArguments = true;
  for (Value value : values)
    if (value.getDefiningOp())
      (void)getBackwardSlice(value, &slice, options);

  SmallVector<int64_t> shape = op.getStaticLoopRanges();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.append(values.size(), b.getMultiDimIdentityMap(shape.size()));
  auto inits = llvm::map_to_vector(values, [&](Value value) -> Value {
    return tensor::EmptyOp::create(b, shape, value.getType());
  });
  auto part = linalg::GenericOp::create(
      b, ValueRange(inits).getTypes(), op.getOperands(), inits, maps,
      SmallVector<utils::IteratorType>(shape.size(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange arguments) {
        IRMapping mapping;
        mapping.map(op.getBlock()->getArguments(), arguments);
        for (Operation *source : slice)
          inner.clone(*source, mapping);
        linalg::YieldOp::create(inner, loc,
                                llvm::map_to_vector(values, [&](Value value) {
                                  return mapping.lookupOrDefault(value);
                                }));
      });
  auto vectors = llvm::map_to_vector(part.getResults(), [&](Value tensor) {
    VectorType type = getVectorType(tensor);
    return b.createOrFold<vector::ShapeCastOp>(
        shape.empty() ? VectorType::get(1, type.getElementType()) : type,
        readTensor(b, tensor));
  });
  ImplicitLocOpBuilder atPart(b.getLoc(), part);
  if (failed(vectorize(atPart, part, schedule)))
    return failure();
  return vectors;
}

/// Replaces a peek by a new input of `op`, which has all of its loops.
static void replaceByInput(PeekOp peek, linalg::GenericOp op, Value tensor) {
  Builder b(op);
  auto position = static_cast<unsigned>(op.getNumDpsInputs());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.insert(maps.begin() + position,
              b.getMultiDimIdentityMap(op.getNumLoops()));
  op.getInputsMutable().append(tensor);
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  peek.replaceAllUsesWith(
      op.getBlock()->insertArgument(position, peek.getType(), peek.getLoc()));
}

template <typename OpTy>
static LogicalResult extractAccess(linalg::GenericOp op, OpTy access,
                                   const Schedule &schedule) {
  ImplicitLocOpBuilder b(access.getLoc(), op), body(access.getLoc(), access);
  IndexBuilder ib(b), inBody(body);
  Value buffer = access.getBuffer();
  Value zero = ib.get(0), size = ib.get(1), position = zero;
  Value isInside = arith::ConstantIntOp::create(b, 1, 1);
  for (auto [axis, index] : llvm::enumerate(access.getIndices())) {
    Value extent = b.createOrFold<memref::DimOp>(buffer, axis);
    size = ib.mul(size, extent);
    position = inBody.add(inBody.mul(position, extent), index);
    isInside = inBody.bitAnd(inBody.isInside(index, extent), isInside);
  }
  Type element = getElementTypeOrSelf(buffer);
  OpFoldResult length = getAsOpFoldResult(size), one = b.getIndexAttr(1);
  Value flat = memref::ReinterpretCastOp::create(
      b, MemRefType::get(decomposeMixedValues(length).first, element), buffer,
      b.getIndexAttr(0), length, one);

  constexpr bool kIsPoke = std::is_same_v<OpTy, PokeOp>;
  SmallVector<Value> scalars{position, isInside};
  if (kIsPoke)
    scalars.push_back(access.getValue());
  FailureOr<SmallVector<Value>> vectors = evaluate(b, op, scalars, schedule);
  if (failed(vectors))
    return failure();
  Value positions = (*vectors)[0], mask = (*vectors)[1];
  if constexpr (kIsPoke) {
    // Another lane may read the same element, before or after.
    bool mustMeet = schedule.target->isGpu();
    if (mustMeet)
      SyncOp::create(b);
    vector::ScatterOp::create(b, Type(), flat, zero, positions, mask,
                              vectors->back());
    if (mustMeet)
      SyncOp::create(b);
  } else {
    VectorType type = cast<VectorType>(mask.getType()).clone(element);
    Value zeros =
        arith::ConstantOp::create(b, cast<TypedAttr>(b.getZeroAttr(type)));
    Value read = vector::GatherOp::create(b, type, flat, ValueRange(zero),
                                          positions, mask, zeros);
    Value empty = tensor::EmptyOp::create(b, op.getStaticLoopRanges(), element);
    read = b.createOrFold<vector::ShapeCastOp>(getVectorType(empty), read);
    replaceByInput(access, op, writeTensor(b, read, empty));
  }
  access.erase();
  return success();
}

static LogicalResult extractAccesses(linalg::GenericOp op,
                                     const Schedule &schedule) {
  for (Operation &inner : llvm::make_early_inc_range(*op.getBlock())) {
    LogicalResult result = TypeSwitch<Operation *, LogicalResult>(&inner)
                               .Case<PeekOp, PokeOp>([&](auto access) {
                                 return extractAccess(op, access, schedule);
                               })
                               .Default(success());
    if (failed(result))
      return failure();
  }
  return success();
}

//===----------------------------------------------------------------------===//
// The whole kernel
//===----------------------------------------------------------------------===//

static bool hasTensor(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TensorType>) ||
         llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>);
}

static WalkResult expand(Operation *op) {
  auto build = isa<RowBeginOp>(op) ? &TableOpInterface::buildRowBegin
               : isa<RowEndOp>(op) ? &TableOpInterface::buildRowEnd
                                   : &TableOpInterface::buildLastPageLen;
  if (!isa<RowBeginOp, RowEndOp, LastPageLenOp>(op))
    return success();
  FailureOr<TableOpInterface> table = getTableOp(op->getOperand(0), op);
  if (failed(table))
    return failure();
  ImplicitLocOpBuilder b(op->getLoc(), op);
  op->getResult(0).replaceAllUsesWith(((*table).*build)(b, op->getOperand(1)));
  op->erase();
  return success();
}

static LogicalResult vectorizeOps(KernelOp kernel, const Schedule &schedule) {
  if (kernel.walk(expand).wasInterrupted())
    return failure();
  kernel.walk([](PeekOp peek) {
    if (!peek.getIndices().empty() ||
        isa<linalg::GenericOp>(peek->getParentOp()))
      return;
    IRRewriter(peek).replaceOpWithNewOp<memref::LoadOp>(peek, peek.getBuffer());
  });
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) {
    if (isa<GatherOp, StoreOp, LoadOp, SaveOp, linalg::LinalgOp>(op))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    for (Type type : llvm::concat<Type>(llvm::to_vector(op->getOperandTypes()),
                                        llvm::to_vector(op->getResultTypes())))
      if (auto tensor = dyn_cast<TensorType>(type);
          tensor && (!tensor.hasStaticShape() || tensor.getNumElements() == 0))
        return op->emitOpError() << "expected static tiles, but got " << type
                                 << "; run --tile-and-fuse";
    if (auto generic = dyn_cast<linalg::GenericOp>(op);
        generic && failed(extractAccesses(generic, schedule)))
      return failure();
    ImplicitLocOpBuilder b(op->getLoc(), op);
    LogicalResult result = TypeSwitch<Operation *, LogicalResult>(op)
                               .Case<GatherOp, StoreOp, LoadOp, SaveOp>(
                                   [&](auto op) { return vectorize(b, op); })
                               .Case([&](linalg::LinalgOp op) {
                                 return vectorize(b, op, schedule);
                               });
    if (failed(result))
      return failure();
  }
  return success();
}

/// Hides the trip counts in kernels with a config, whose loops must not fold.
static void hideTripCounts(func::FuncOp function) {
  function.walk([&](scf::ForOp loop) {
    auto kernel = loop->getParentOfType<KernelOp>();
    if (!kernel || !kernel.getConfig())
      return;
    OpBuilder b(loop);
    Value end = loop.getUpperBound();
    // A cast of one value to its own type would fold too.
    auto hidden = UnrealizedConversionCastOp::create(
        b, loop.getLoc(), end.getType(), ValueRange{end, end});
    loop.setUpperBound(hidden.getResult(0));
  });
}

static void revealTripCounts(func::FuncOp function) {
  function.walk([](UnrealizedConversionCastOp cast) {
    ValueRange inputs = cast.getInputs();
    if (inputs.size() != 2 || inputs[0] != inputs[1] ||
        cast.getResultTypes() != TypeRange(inputs.take_front()))
      return;
    cast.replaceAllUsesWith(inputs.take_front());
    cast.erase();
  });
}

/// Forwards each transfer to the one that reads it, also round loops.
static LogicalResult removeTensors(func::FuncOp function) {
  MLIRContext *context = function.getContext();
  RewritePatternSet set(context);
  vector::populateVectorTransferPermutationMapLoweringPatterns(set);
  scf::ForOp::getCanonicalizationPatterns(set, context);
  FrozenRewritePatternSet patterns(std::move(set));

  IRRewriter rewriter(context);
  hideTripCounts(function);
  (void)applyPatternsGreedily(function, patterns);
  function.walk([&](scf::ForOp loop) {
    if (!hasTensor(loop))
      return;
    moveLoopInvariantCode(loop);
    hoistLoopInvariantSubsets(rewriter, loop);
  });
  (void)applyPatternsGreedily(function, patterns);
  revealTripCounts(function);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);

  WalkResult walk =
      function.walk([](vector::TransferReadOp read) -> WalkResult {
        if (!read->getParentOfType<KernelOp>())
          return success();
        return emitError(read.getLoc())
               << "reads a tensor whose elements were never set";
      });
  return failure(walk.wasInterrupted());
}

/// Moves batched reads, and all that depends on them alone, out of the loops
/// of a row. Lanes meet before a write that could overtake another's access.
static void placeAccesses(KernelOp kernel, const Schedule &schedule) {
  DenseMap<Value, int64_t> numAccesses;
  DenseSet<Value> written;
  kernel.walk([&](TransferOpInterface op) {
    ++numAccesses[op.getBuffer()];
    if (isa<WriteOp>(op))
      written.insert(op.getBuffer());
  });
  kernel.walk([&](WriteOp write) {
    OpBuilder b(write);
    if (schedule.target->isGpu() && numAccesses[write.getBuffer()] > 1)
      SyncOp::create(b, write.getLoc());
  });
  kernel.walk([&](SaveOp save) {
    OpBuilder b(save);
    auto isOwnLoad = [&](Operation *user) {
      return isa<LoadOp>(user) && kernel->isAncestor(user);
    };
    if (schedule.target->isGpu() &&
        llvm::any_of(save.getBuffer().getUsers(), isOwnLoad))
      SyncOp::create(b, save.getLoc());
  });
  kernel.walk([&](scf::ForOp loop) {
    moveLoopInvariantCode(
        &loop.getRegion(),
        [&](Value value, Region *) {
          return loop.isDefinedOutsideOfLoop(value);
        },
        [&](Operation *op, Region *) {
          // The loops over a row's pages and tiles all run at least once.
          if (isa<PageIdsOp>(op))
            return isa<scf::IfOp, scf::ForOp>(loop->getParentOp());
          auto read = dyn_cast<ReadOp>(op);
          return read ? !written.contains(read.getBuffer()) : isPure(op);
        },
        [&](Operation *op, Region *) { op->moveBefore(loop); });
  });
}

namespace {
struct TileVectorizePass
    : tile::impl::TileVectorizePassBase<TileVectorizePass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.walk([](KernelOp) { return WalkResult::interrupt(); })
             .wasInterrupted())
      return;
    if (failed(forEachKernel(function, vectorizeOps)) ||
        failed(removeTensors(function)) ||
        failed(forEachKernel(function, [](KernelOp kernel, const Schedule &s) {
          placeAccesses(kernel, s);
          return success();
        })))
      signalPassFailure();
  }
};
} // namespace
