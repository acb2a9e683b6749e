//===- DenseSizes.cpp - Which axes of a function have one size ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseSizes.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vortex::tile;

static bool isDense(Value value) {
  return isa<RankedTensorType, MemRefType>(value.getType());
}

static ArrayRef<int64_t> getStaticShape(Value value) {
  return cast<ShapedType>(value.getType()).getShape();
}

static int64_t getRank(Value value) {
  return cast<ShapedType>(value.getType()).getRank();
}

/// Matches a division by a positive constant that rounds up.
static std::optional<std::pair<Value, int64_t>> matchCeilDiv(Operation *op) {
  std::optional<int64_t> divisor;
  if (isa<arith::CeilDivSIOp, arith::CeilDivUIOp>(op)) {
    divisor = getConstantIntValue(op->getOperand(1));
  } else if (auto apply = dyn_cast<affine::AffineApplyOp>(op);
             apply && op->getNumOperands() == 1) {
    auto expr = dyn_cast<AffineBinaryOpExpr>(apply.getMap().getResult(0));
    if (expr && expr.getKind() == AffineExprKind::CeilDiv &&
        isa<AffineDimExpr, AffineSymbolExpr>(expr.getLHS()))
      if (auto constant = dyn_cast<AffineConstantExpr>(expr.getRHS()))
        divisor = constant.getValue();
  }
  if (!divisor || *divisor < 1)
    return std::nullopt;
  return std::pair(op->getOperand(0), *divisor);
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
    } else if (llvm::any_of(spread, [&](int64_t inner) {
                 return ShapedType::isDynamic(sizes[inner]);
               })) {
      return op->emitOpError()
             << "cannot be compiled: expected a dynamic axis to be grouped "
                "only with axes of size 1, but got "
             << expanded.getType() << " and " << collapsed.getType();
    }
  }
  return success();
}

LogicalResult DenseSizes::visit(Operation *op) {
  if (std::optional<std::pair<Value, int64_t>> division = matchCeilDiv(op);
      division && isa<func::FuncOp>(op->getParentOp()))
    quotients.push_back({getIndexNode(op->getResult(0)),
                         getIndexNode(division->first), division->second, op});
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
        return unifyReshape(op, reshape.getSrc(), reshape,
                            reshape.getReassociationIndices());
      })
      .Default(success());
}

std::optional<DenseSizes::Size> DenseSizes::resolveDirectly(unsigned node) {
  Facts known = getFacts(node);
  if (ShapedType::isStatic(known.constant))
    return Size{known.constant};
  if (!known.argumentNode)
    return std::nullopt;
  auto [argument, axis] = keys[*known.argumentNode];
  return Size{ShapedType::kDynamic, cast<BlockArgument>(argument), axis};
}

LogicalResult DenseSizes::resolveQuotients() {
  for (const Quotient &quotient : quotients) {
    std::optional<Size> size = resolveDirectly(quotient.dividend);
    if (!size)
      continue;
    if (size->isStatic())
      size->constant = llvm::divideCeilSigned(size->constant, quotient.divisor);
    else
      size->divisor = quotient.divisor;

    unsigned leader = classes.findLeader(quotient.node);
    int64_t constant = facts[leader].constant;
    bool isDividend = llvm::any_of(quotients, [&](const Quotient &other) {
      return classes.findLeader(other.dividend) == leader;
    });
    if (isDividend ||
        (ShapedType::isStatic(constant) && constant != size->constant) ||
        !(quotientOfClass.try_emplace(leader, *size).first->second == *size))
      return quotient.op->emitError(
          "cannot be compiled: a size that is a quotient must not be divided "
          "again, or be tied to a static size or to another quotient");
  }
  return success();
}

LogicalResult DenseSizes::resolveShape(Value value) {
  if (!isDense(value))
    return success();
  Shape &shape = shapes[value];
  for (int64_t axis : llvm::seq<int64_t>(getRank(value))) {
    unsigned node = getNode(value, axis);
    auto quotient = quotientOfClass.find(classes.findLeader(node));
    std::optional<Size> size = quotient != quotientOfClass.end()
                                   ? quotient->second
                                   : resolveDirectly(node);
    if (!size || (size->isStatic() && size->constant < 0))
      return emitError(value.getLoc())
             << "expected the size of axis " << axis << " of "
             << value.getType()
             << " to be a constant that is not negative, the size of an "
                "argument's axis, or such a size over a constant, rounded up";
    shape.push_back(*size);
  }
  return success();
}

LogicalResult DenseSizes::analyze(func::FuncOp function) {
  SmallVector<Value> values(function.getArguments());
  for (Value argument : llvm::make_filter_range(values, isDense)) {
    for (int64_t axis : llvm::seq<int64_t>(getRank(argument))) {
      unsigned node = getNode(argument, axis);
      facts[node].argumentNode = node;
    }
  }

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
  if (walk.wasInterrupted() || failed(resolveQuotients()))
    return failure();
  return success(llvm::all_of(
      values, [&](Value value) { return succeeded(resolveShape(value)); }));
}
