//===- DenseNormalForm.cpp - One form for all linalg ops ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseFunction.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "vortex/Dialect/Tile/Utils/Identity.h"
#include "vortex/Dialect/Tile/Utils/TF32.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;
using linalg::GenericOp;

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

TypedAttr tile::getUniformConstant(Value tensor) {
  while (auto cast = tensor.getDefiningOp<tensor::CastOp>())
    tensor = cast.getSource();
  SplatElementsAttr splat;
  if (matchPattern(tensor, m_Constant(&splat)))
    return dyn_cast<TypedAttr>(splat.getSplatValue<Attribute>());

  auto producer = tensor.getDefiningOp<linalg::LinalgOp>();
  if (!producer || producer->getNumResults() != 1 ||
      producer.getNumReductionLoops() != 0)
    return {};
  Value element = producer.getBlock()->getTerminator()->getOperand(0);
  if (auto argument = dyn_cast<BlockArgument>(element);
      argument && argument.getOwner() == producer.getBlock())
    element = producer.getMatchingOpOperand(argument)->get();
  TypedAttr constant;
  if (!isa<ShapedType>(element.getType()))
    matchPattern(element, m_Constant(&constant));
  return constant;
}

/// The op that folds each new element into a reduction's accumulator, or null.
static Operation *getCombiner(GenericOp op) {
  Value accumulator = op.getRegionOutputArgs().front();
  if (!accumulator.hasOneUse())
    return nullptr;
  Operation *combiner = *accumulator.user_begin();
  if (combiner->getNumOperands() != 2 || !combiner->hasOneUse() ||
      *combiner->user_begin() != op.getBody()->getTerminator() ||
      !isa<arith::AddFOp, arith::AddIOp, arith::AndIOp, arith::MaximumFOp,
           arith::MaxNumFOp, arith::MaxSIOp, arith::MaxUIOp, arith::MinimumFOp,
           arith::MinNumFOp, arith::MinSIOp, arith::MinUIOp, arith::MulFOp,
           arith::MulIOp, arith::OrIOp, arith::XOrIOp>(combiner))
    return nullptr;
  return combiner;
}

/// The operand of `combiner` that is not the accumulator.
static Value getTerm(GenericOp op, Operation *combiner) {
  return combiner->getOperand(
      combiner->getOperand(0) == op.getRegionOutputArgs().front() ? 1 : 0);
}

bool tile::isContraction(GenericOp op) {
  if (op.getNumReductionLoops() == 0 || op.getNumDpsInputs() != 2 ||
      op.getNumResults() != 1)
    return false;
  Operation *sum = getCombiner(op);
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(sum))
    return false;
  Operation *product = getTerm(op, sum).getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::MulIOp>(product))
    return false;
  auto factors = llvm::map_to_vector(product->getOperands(), [](Value factor) {
    if (Value exact = matchTF32Rounding(factor))
      factor = exact;
    while (auto cast = factor.getDefiningOp<CastOpInterface>())
      factor = cast->getOperand(0);
    return factor;
  });
  // A dot product of rows shares nothing between its results.
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return llvm::all_of(
             op.getRegionInputArgs(),
             [&](Value x) { return llvm::is_contained(factors, x); }) &&
         maps[0] != maps[1] && maps[0].isProjectedPermutation() &&
         maps[1].isProjectedPermutation() && maps[0].getNumResults() != 0 &&
         maps[1].getNumResults() != 0;
}

//===----------------------------------------------------------------------===//
// Building blocks
//===----------------------------------------------------------------------===//

static bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
}

static Value convertFloat(OpBuilder &b, Location loc, Value x, Type type) {
  if (x.getType() == type)
    return x;
  if (type.isF32())
    return b.createOrFold<arith::ExtFOp>(loc, type, x);
  return arith::TruncFOp::create(b, loc, type, x);
}

static Value buildEmptyLike(OpBuilder &b, Location loc, Value tensor,
                            Type element) {
  return tensor::EmptyOp::create(b, loc, tensor::getMixedSizes(b, loc, tensor),
                                 element);
}

/// Builds an elementwise op on `inputs` of one shape. The result has the type
/// of `init`.
static Value buildMap(OpBuilder &b, Location loc, ValueRange inputs, Value init,
                      function_ref<Value(OpBuilder &, ValueRange)> body) {
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  auto generic = GenericOp::create(
      b, loc, init.getType(), inputs, init,
      SmallVector<AffineMap>(inputs.size() + 1, b.getMultiDimIdentityMap(rank)),
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [&](OpBuilder &nested, Location, ValueRange elements) {
        linalg::YieldOp::create(nested, loc, body(nested, elements));
      });
  return generic.getResult(0);
}

static Value convertFloats(OpBuilder &b, Location loc, Value tensor,
                           Value init) {
  return buildMap(b, loc, tensor, init, [&](OpBuilder &nested, ValueRange x) {
    return convertFloat(nested, loc, x[0], getElementTypeOrSelf(init));
  });
}

static void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

//===----------------------------------------------------------------------===//
// Rewrites
//===----------------------------------------------------------------------===//

/// Decomposes a softmax, which computes in `f32` and rounds once.
static LogicalResult decompose(RewriterBase &b, linalg::SoftmaxOp op) {
  Location loc = op.getLoc();
  b.setInsertionPoint(op);
  if (!isa<FloatType>(getElementTypeOrSelf(op.getInput())) ||
      getElementTypeOrSelf(op.getInput()) !=
          getElementTypeOrSelf(op.getOutput()))
    return op.emitOpError()
           << "expected one floating-point type, but got "
           << op.getInput().getType() << " and " << op.getOutput().getType();
  Value output = op.getOutput();
  bool isNarrow = isNarrowFloat(getElementTypeOrSelf(output));
  if (isNarrow) {
    Value wide = buildEmptyLike(b, loc, output, b.getF32Type());
    op.getInputMutable().assign(convertFloats(b, loc, op.getInput(), wide));
    op.getOutputMutable().assign(wide);
  }
  std::optional<SmallVector<Value>> results = op.decomposeOperation(b);
  if (!results)
    return op.emitOpError("cannot be decomposed");
  b.setInsertionPoint(op);
  b.replaceOp(op, isNarrow ? convertFloats(b, loc, results->front(), output)
                           : results->front());
  return success();
}

/// Replaces `op` by one generic for each result, which reads the other results'
/// start values as inputs.
static LogicalResult splitResults(RewriterBase &b, GenericOp op) {
  if (op.getNumResults() == 0 || !isMemoryEffectFree(op))
    return op.emitOpError()
           << "expected one result, as its body uses memrefs, but got "
           << op.getNumResults();
  b.setInsertionPoint(op);
  SmallVector<Value> results;
  for (OpResult result : op.getResults()) {
    OpOperand *init = op.getDpsInitOperand(result.getResultNumber());
    SmallVector<OpOperand *> operands;
    for (OpOperand &operand : op->getOpOperands())
      if (&operand != init)
        operands.push_back(&operand);
    SmallVector<Value> inputs =
        llvm::map_to_vector(operands, [](OpOperand *x) { return x->get(); });
    operands.push_back(init);
    SmallVector<AffineMap> maps = llvm::map_to_vector(
        operands, [&](OpOperand *x) { return op.getMatchingIndexingMap(x); });

    auto part = GenericOp::create(
        b, op.getLoc(), result.getType(), inputs, init->get(), maps,
        op.getIteratorTypesArray(),
        [&](OpBuilder &nested, Location loc, ValueRange elements) {
          IRMapping mapping;
          for (auto [operand, element] : llvm::zip(operands, elements))
            mapping.map(op.getMatchingBlockArgument(operand), element);
          for (Operation &inner : op.getBody()->without_terminator())
            nested.clone(inner, mapping);
          Value yielded = op.getMatchingYieldValue(init)->get();
          linalg::YieldOp::create(nested, loc,
                                  mapping.lookupOrDefault(yielded));
        });
    eraseDeadOps(*part.getBody());
    if (op.getNumReductionLoops() != 0 &&
        !llvm::all_of(
            part.getRegionInputArgs().drop_front(op.getNumDpsInputs()),
            [](Value other) { return other.use_empty(); }))
      return op.emitOpError("cannot be compiled: expected results that are "
                            "reduced independently of each other");
    results.push_back(part.getResult(0));
  }
  b.replaceOp(op, results);
  return success();
}

/// Makes a sum of narrow floats accumulate in `f32`, and a contraction also
/// multiply in it.
static void widenSum(RewriterBase &b, GenericOp op, Operation *sum) {
  Location loc = op.getLoc();
  Type f32 = b.getF32Type();
  b.setInsertionPoint(sum);
  auto widen = [&](Value x) {
    if (auto extension = x.getDefiningOp<arith::ExtFOp>())
      x = extension.getIn();
    return convertFloat(b, loc, x, f32);
  };
  Value term = getTerm(op, sum);
  if (auto product = term.getDefiningOp<arith::MulFOp>()) {
    Value lhs = widen(product.getLhs()), rhs = widen(product.getRhs());
    term = arith::MulFOp::create(b, loc, lhs, rhs);
  } else {
    term = widen(term);
  }
  BlockArgument accumulator = op.getRegionOutputArgs().front();
  accumulator.setType(f32);
  b.replaceOpWithNewOp<arith::AddFOp>(sum, accumulator, term);
  eraseDeadOps(*op.getBody());
}

static bool isZero(TypedAttr constant) {
  return constant && (matchPattern(constant, m_AnyZeroFloat()) ||
                      matchPattern(constant, m_Zero()));
}

/// Moves a reduction's start value and rounding into an elementwise consumer.
static LogicalResult normalizeReduction(RewriterBase &b, GenericOp op) {
  Operation *combiner = getCombiner(op);
  if (!combiner || !isMemoryEffectFree(op))
    return op.emitOpError(
        "cannot be compiled: expected a reduction that uses no memref, and "
        "whose accumulator is used once, by a sum, product, maximum, minimum "
        "or bitwise op that is yielded");

  Location loc = op.getLoc();
  Value init = op.getDpsInits().front();
  Type declared = getElementTypeOrSelf(init);
  TypedAttr start = getUniformConstant(init);
  bool isSum = isa<arith::AddFOp, arith::AddIOp>(combiner);
  bool keepsStart = isSum ? isZero(start) : start != nullptr;
  bool widens = isSum && isNarrowFloat(declared);
  if (keepsStart && !widens)
    return success();

  if (widens) {
    widenSum(b, op, combiner);
    combiner = getCombiner(op);
  }
  Type type = combiner->getResult(0).getType();
  std::optional<TypedAttr> neutral = isSum || isa<arith::XOrIOp>(combiner)
                                         ? b.getZeroAttr(type)
                                         : getIdentity(combiner);
  if (!neutral)
    return op.emitOpError(
        "cannot be compiled: expected a constant start value");

  b.setInsertionPoint(op);
  Value constant = arith::ConstantOp::create(b, loc, *neutral);
  Value fresh = buildMap(b, loc, {}, buildEmptyLike(b, loc, init, type),
                         [&](OpBuilder &, ValueRange) { return constant; });
  op.getDpsInitOperand(0)->set(fresh);
  Value reduced = op.getResult(0);
  reduced.setType(fresh.getType());

  b.setInsertionPointAfter(op);
  Value finished =
      buildMap(b, loc, reduced, init, [&](OpBuilder &nested, ValueRange x) {
        Value total = x[0];
        if (!keepsStart) {
          Value first = convertFloat(nested, loc, x[1], type);
          Operation *last = nested.clone(*combiner);
          last->setOperands({total, first});
          total = last->getResult(0);
        }
        return convertFloat(nested, loc, total, declared);
      });
  reduced.replaceAllUsesExcept(finished, finished.getDefiningOp());
  return success();
}

/// Gives a loop to each axis of size 1 that the results index by zero, as they
/// do where a reduction keeps its axis.
static void addUnitLoops(GenericOp op) {
  Builder b(op.getContext());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  auto resultMaps = MutableArrayRef(maps).take_back(op.getNumDpsInits());
  if (resultMaps.empty() || !llvm::all_equal(resultMaps))
    return;
  SmallVector<AffineExpr> axes(resultMaps.front().getResults());
  SmallVector<Attribute> iterators(op.getIteratorTypes().getValue());
  for (auto [axis, index] : llvm::enumerate(axes)) {
    if (index != 0 ||
        llvm::any_of(op.getResultTypes(), [&, axis = axis](Type type) {
          return cast<ShapedType>(type).getDimSize(axis) != 1;
        }))
      continue;
    index = b.getAffineDimExpr(iterators.size());
    iterators.push_back(
        b.getAttr<linalg::IteratorTypeAttr>(utils::IteratorType::parallel));
  }
  for (AffineMap &map : maps)
    map = AffineMap::get(iterators.size(), 0, map.getResults(), b.getContext());
  llvm::fill(resultMaps,
             AffineMap::get(iterators.size(), 0, axes, b.getContext()));
  op.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  op.setIteratorTypesAttr(b.getArrayAttr(iterators));
}

/// A frontend guards its lookups and divisions so. Neither can fault here.
static void dropInnerAssertions(func::FuncOp function) {
  function.walk([](cf::AssertOp op) {
    if (!op->getParentOfType<linalg::LinalgOp>())
      return;
    emitWarning(op.getLoc(),
                "assertion is not checked, since a kernel cannot stop");
    op.erase();
  });
}

static LogicalResult checkGeneric(GenericOp op) {
  AffineMap map = op.getIndexingMapsArray().back();
  SmallVector<unsigned> parallel;
  op.getParallelDims(parallel);
  if (!map.isProjectedPermutation() || map.getNumResults() != parallel.size() ||
      !llvm::all_of(parallel,
                    [&](unsigned loop) { return map.isFunctionOfDim(loop); }))
    return op.emitOpError() << "cannot be compiled: expected a result that is "
                               "indexed by each parallel loop once, but got "
                            << AffineMapAttr::get(map);
  return success();
}

LogicalResult tile::normalizeDenseOps(func::FuncOp function) {
  Block &body = function.front();
  rewriteAsGenerics(function);
  dropInnerAssertions(function);
  eraseDeadOps(body);
  if (failed(separateDenseOps(function)))
    return failure();

  llvm::for_each(body.getOps<GenericOp>(), addUnitLoops);
  splitArgReductions(function);
  IRRewriter b(function.getContext());
  for (auto op : llvm::to_vector(body.getOps<linalg::SoftmaxOp>()))
    if (failed(decompose(b, op)))
      return failure();

  for (auto op : llvm::to_vector(body.getOps<linalg::LinalgOp>())) {
    Attribute config = op->getDiscardableAttr(MatmulConfigAttr::kAttrName);
    auto generic = dyn_cast<GenericOp>(*op);
    if (!generic) {
      b.setInsertionPoint(op);
      std::optional<GenericOp> general = linalg::generalizeNamedOp(b, op);
      if (!general)
        return op.emitOpError("cannot be written as a 'linalg.generic'");
      generic = *general;
    }
    eraseDeadOps(*generic.getBody());
    if (config && !isContraction(generic))
      return generic.emitError()
             << "expected '" << MatmulConfigAttr::kAttrName
             << "' on a contraction, but this op does not sum products";
    if (config)
      generic->setDiscardableAttr(MatmulConfigAttr::kAttrName, config);
    if (generic.getNumResults() != 1 && failed(splitResults(b, generic)))
      return failure();
  }

  for (auto op : llvm::to_vector(body.getOps<GenericOp>()))
    if (failed(checkGeneric(op)) ||
        (op.getNumReductionLoops() != 0 && failed(normalizeReduction(b, op))))
      return failure();
  eraseDeadOps(body);
  return success();
}
