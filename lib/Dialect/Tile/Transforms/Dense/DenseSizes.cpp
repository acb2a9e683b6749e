//===- DenseSizes.cpp - Which axes of a function have one size ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseSizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vortex::tile;

/// An argument's shape, in which symbol N is the Nth axis of all arguments.
static constexpr StringLiteral kShapeAttrName = "tile.shape";

static ArrayRef<int64_t> getStaticShape(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}

static int64_t getRank(Value value) {
  return cast<ShapedType>(value.getType()).getRank();
}

unsigned DenseSizes::getNode(Value value, int64_t axis) {
  auto [entry, isNew] = nodes.try_emplace({value, axis}, keys.size());
  if (!isNew)
    return entry->second;
  keys.emplace_back(value, axis);
  classes.grow(keys.size());
  facts.emplace_back().constant =
      axis < 0 ? getConstantIntValue(value).value_or(ShapedType::kDynamic)
               : getStaticShape(value)[axis];
  return entry->second;
}

unsigned DenseSizes::getIndexNode(Value index) {
  while (auto cast = index.getDefiningOp<arith::IndexCastOp>()) {
    if (!canHoldSize(cast.getIn().getType()) || !canHoldSize(cast.getType()))
      break;
    index = cast.getIn();
  }
  if (auto dim = index.getDefiningOp<ShapedDimOpInterface>()) {
    Value source = dim.getShapedValue();
    std::optional<int64_t> axis = getConstantIntValue(dim.getDimension());
    if (axis && isDense(source) && *axis >= 0 && *axis < getRank(source))
      return getNode(source, *axis);
  }
  return getNode(index, -1);
}

LogicalResult DenseSizes::unify(Operation *op, unsigned first,
                                unsigned second) {
  Facts merged = getFacts(first), other = getFacts(second);
  if (ShapedType::isDynamic(merged.constant))
    merged.constant = other.constant;
  else if (ShapedType::isStatic(other.constant) &&
           other.constant != merged.constant)
    return op->emitError()
           << "expected the sizes of one axis to agree, but got "
           << merged.constant << " and " << other.constant;
  if (!merged.argumentNode ||
      (other.argumentNode && other.argumentNode < merged.argumentNode))
    merged.argumentNode = other.argumentNode;
  merged.isShared = true;
  facts[classes.join(first, second)] = merged;
  return success();
}

LogicalResult DenseSizes::unifyShapes(Operation *op, Value first,
                                      Value second) {
  for (int64_t axis : llvm::seq<int64_t>(getRank(first)))
    if (failed(unify(op, getNode(first, axis), getNode(second, axis))))
      return failure();
  return success();
}

LogicalResult DenseSizes::unifyDynamicSizes(Operation *op, ValueRange sizes) {
  Value result = op->getResult(0);
  auto next = sizes.begin();
  for (auto [axis, size] : llvm::enumerate(getStaticShape(result)))
    if (ShapedType::isDynamic(size) &&
        failed(unify(op, getNode(result, static_cast<int64_t>(axis)),
                     getIndexNode(*next++))))
      return failure();
  return success();
}

LogicalResult DenseSizes::unifyLoops(linalg::LinalgOp op) {
  DenseMap<AffineExpr, unsigned> nodeOfLoop;
  for (OpOperand &operand : op->getOpOperands()) {
    int64_t axis = 0;
    for (AffineExpr expr : op.getMatchingIndexingMap(&operand).getResults()) {
      unsigned node = getNode(operand.get(), axis++);
      if (isa<AffineDimExpr>(expr) &&
          failed(unify(op, nodeOfLoop.try_emplace(expr, node).first->second,
                       node)))
        return failure();
    }
  }
  for (auto [init, result] : llvm::zip(op.getDpsInits(), op->getResults()))
    if (failed(unifyShapes(op, init, result)))
      return failure();
  return success();
}

LogicalResult DenseSizes::unifyReshape(Operation *op, Value collapsed,
                                       Value expanded,
                                       ArrayRef<ReassociationIndices> groups) {
  ArrayRef<int64_t> sizes = getStaticShape(expanded);
  int64_t axis = 0;
  for (const ReassociationIndices &group : groups) {
    unsigned node = getNode(collapsed, axis++);
    auto spread = llvm::filter_to_vector(
        group, [&](int64_t inner) { return sizes[inner] != 1; });
    if (spread.size() == 1) {
      if (failed(unify(op, node, getNode(expanded, spread.front()))))
        return failure();
    } else {
      AffineExpr product = getAffineConstantExpr(1, context);
      for (int64_t inner : spread)
        product = product * getSymbol(getNode(expanded, inner));
      formulas.push_back({node, product, op});
    }
  }
  return success();
}

LogicalResult DenseSizes::unifyRecorded(func::FuncOp function,
                                        BlockArgument argument) {
  Attribute attr = function.getArgAttr(argument.getArgNumber(), kShapeAttrName);
  if (!attr)
    return success();
  auto shape = dyn_cast<AffineMapAttr>(attr);
  if (!shape || shape.getValue().getNumDims() != 0 ||
      shape.getValue().getNumSymbols() != numArgumentAxes ||
      shape.getValue().getNumResults() != getRank(argument))
    return function.emitOpError()
           << "expected '" << kShapeAttrName << "' to map " << numArgumentAxes
           << " symbols to " << getRank(argument) << " sizes, but got " << attr;
  for (auto [axis, size] : llvm::enumerate(shape.getValue().getResults())) {
    unsigned node = getNode(argument, static_cast<int64_t>(axis));
    auto symbol = dyn_cast<AffineSymbolExpr>(size);
    if (!symbol)
      formulas.push_back({node, size, function});
    else if (failed(unify(function, node, symbol.getPosition())))
      return failure();
  }
  return success();
}

void DenseSizes::record(func::FuncOp function) const {
  if (!conditions.empty())
    function->setAttr(kConditionsAttrName,
                      ArrayAttr::get(context, llvm::to_vector_of<Attribute>(
                                                  getConditions())));
  for (BlockArgument argument :
       llvm::make_filter_range(function.getArguments(), isDense)) {
    SmallVector<AffineExpr> axes;
    bool isTied = false;
    for (auto [axis, size] : llvm::enumerate(getShape(argument))) {
      unsigned node = nodes.at({argument, static_cast<int64_t>(axis)});
      isTied |= ShapedType::isDynamic(getStaticShape(argument)[axis]) &&
                size.expr != getAffineSymbolExpr(node, context);
      axes.push_back(size.expr);
    }
    if (isTied)
      function.setArgAttr(argument.getArgNumber(), kShapeAttrName,
                          AffineMapAttr::get(AffineMap::get(0, numArgumentAxes,
                                                            axes, context)));
  }
}

/// The axis or constant that `value` is, perhaps as an integer, or null.
Value DenseSizes::matchSize(Value value) {
  if (auto cast = value.getDefiningOp<arith::IndexCastOp>())
    value = cast.getIn();
  auto dim = value.getDefiningOp<ShapedDimOpInterface>();
  std::optional<int64_t> number =
      getConstantIntValue(dim ? dim.getDimension() : OpFoldResult(value));
  if (!number || *number < 0 ||
      (dim && (!isDense(dim.getShapedValue()) ||
               *number >= getRank(dim.getShapedValue()))))
    return {};
  return value;
}

std::optional<std::pair<Value, Value>>
DenseSizes::matchAssertion(Operation *op) {
  if (!isa<cf::AssertOp>(op))
    return std::nullopt;
  auto compare = op->getOperand(0).getDefiningOp<arith::CmpIOp>();
  if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq)
    return std::nullopt;
  return std::pair(compare.getLhs(), compare.getRhs());
}

LogicalResult DenseSizes::visit(Operation *op) {
  // Axes that are asserted to be equal share a symbol.
  if (std::optional<std::pair<Value, Value>> equal = matchAssertion(op))
    if (Value lhs = matchSize(equal->first), rhs = matchSize(equal->second);
        lhs && rhs)
      return unify(op, getIndexNode(lhs), getIndexNode(rhs));

  if (isa<func::FuncOp>(op->getParentOp()))
    if (AffineExpr expr = matchArithmetic(op))
      formulas.push_back({getIndexNode(op->getResult(0)), expr, op});
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case([&](linalg::LinalgOp linalgOp) { return unifyLoops(linalgOp); })
      .Case<tensor::EmptyOp, memref::AllocOp>([&](auto fresh) {
        return unifyDynamicSizes(op, fresh.getDynamicSizes());
      })
      .Case([&](memref::ReinterpretCastOp view) {
        return unifyDynamicSizes(op, view.getSizes());
      })
      .Case<tensor::CastOp, memref::CastOp, bufferization::ToBufferOp,
            bufferization::ToTensorOp, LoadOp>([&](Operation *) {
        if (isa<LoadOp>(op) && op->getNumOperands() > 1)
          return success();
        return unifyShapes(op, op->getOperand(0), op->getResult(0));
      })
      .Case([&](SaveOp save) {
        if (!save.getOffsets().empty())
          return success();
        return unifyShapes(op, save.getValue(), save.getBuffer());
      })
      .Case([&](tensor::CollapseShapeOp reshape) {
        return unifyReshape(op, reshape, reshape.getSrc(),
                            reshape.getReassociationIndices());
      })
      .Case([&](tensor::ExpandShapeOp reshape) {
        for (auto [axis, size] : llvm::enumerate(reshape.getMixedOutputShape()))
          if (auto index = dyn_cast<Value>(size);
              index &&
              failed(unify(op, getNode(reshape, static_cast<int64_t>(axis)),
                           getIndexNode(index))))
            return failure();
        return unifyReshape(op, reshape.getSrc(), reshape,
                            reshape.getReassociationIndices());
      })
      .Default(success());
}

LogicalResult DenseSizes::resolveShape(Value value) {
  if (!isDense(value))
    return success();
  Shape &shape = shapes[value];
  for (int64_t axis : llvm::seq<int64_t>(getRank(value))) {
    AffineExpr size = resolve(getNode(value, axis));
    auto constant = dyn_cast_if_present<AffineConstantExpr>(size);
    if (!size || (constant && constant.getValue() < 0))
      return emitError(value.getLoc())
             << "expected the size of axis " << axis << " of "
             << value.getType() << " " << kRule;
    shape.push_back(
        {constant ? constant.getValue() : ShapedType::kDynamic, size});
  }
  return success();
}

LogicalResult DenseSizes::analyze(func::FuncOp function) {
  context = function.getContext();
  SmallVector<Value> values(function.getArguments());
  for (Value argument : llvm::make_filter_range(values, isDense)) {
    for (int64_t axis : llvm::seq<int64_t>(getRank(argument))) {
      unsigned node = getNode(argument, axis);
      facts[node].argumentNode = node;
    }
  }

  numArgumentAxes = keys.size();
  for (Value argument : llvm::make_filter_range(values, isDense))
    if (failed(unifyRecorded(function, cast<BlockArgument>(argument))))
      return failure();

  WalkResult walk = function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    // Views of a paged op's memory need not have sizes that can be traced.
    if (isa<memref::AllocOp>(op) ||
        llvm::all_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
      llvm::append_range(values, op->getResults());
    if (failed(visit(op)))
      return WalkResult::interrupt();
    auto kernel = dyn_cast<KernelOp>(op);
    bool isDenseKernel = kernel && !kernel.getOps<SaveOp>().empty();
    return op == function || isDenseKernel ? WalkResult::advance()
                                           : WalkResult::skip();
  });
  if (walk.wasInterrupted())
    return failure();
  // The arguments go first, so that they break any cycle of formulas.
  for (Value value : values)
    if (failed(resolveShape(value)))
      return failure();
  return findConditions(function);
}
