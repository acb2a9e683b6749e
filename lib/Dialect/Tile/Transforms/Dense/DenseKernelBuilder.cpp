//===- DenseKernelBuilder.cpp - Build a kernel for each root --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A kernel has at most two generics: a reduction, and an elementwise op after
// it. Each is built by asking for one element of its result, which copies in
// the bodies of producers until it reaches values that are in memory. Loops are
// the result's axes in order, and then the reduced ones.

#include "DenseFunction.h"

#include "DenseHost.h"

#include "DenseStorage.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "vortex/Dialect/Tile/Utils/MatmulTypes.h"
#include "vortex/Runtime/ABI.h"
#include "vortex/Support/Foreign.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;
using linalg::GenericOp;
using Size = DenseSizes::Size;

namespace {
/// Builds one generic at the end of a kernel. Methods that fail report why, and
/// return a null value.
class GenericBuilder {
public:
  GenericBuilder(HostBuilder &host, KernelOp kernel, Location loc,
                 ArrayRef<Size> loops)
      : host(host), kernel(kernel), loops(loops),
        outer(ImplicitLocOpBuilder::atBlockEnd(loc, kernel.getBody())),
        b(loc, loc.getContext()) {
    b.setInsertionPointToEnd(&block);
  }

  /// Builds `tensor`, whose axes are the loops.
  Value buildElementwise(Value tensor, bool fromMemory);

private:
  /// The state of one copy of a generic's body.
  struct Frame {
    /// That generic's loops, in terms of ours.
    ArrayRef<AffineExpr> loops;
    IRMapping values;
    /// Whether the enclosing branches are taken, or null outside any.
    Value condition;
  };

  AffineMap getMap(ArrayRef<AffineExpr> indices) {
    return AffineMap::get(loops.size(), 0, indices, b.getContext());
  }
  Value addInput(Value tensor, AffineMap map);
  Value buildEmpty(ArrayRef<Size> shape, Type element);
  Value buildIndex(AffineExpr expr);
  Value finish(Value element, Value init);

  /// These give the element of a tensor at `map`.
  Value getElement(Value tensor, AffineMap map);
  Value computeElement(GenericOp op, AffineMap map);
  Value readElement(Value tensor, AffineMap map);
  Value reduceElement(GenericOp op, AffineMap map);

  Value copyBody(GenericOp op, ArrayRef<AffineExpr> opLoops,
                 Value accumulator = {});
  LogicalResult copyOp(Operation *op, Frame &frame);
  LogicalResult copyAccess(Operation *op, Frame &frame);
  LogicalResult copyBranches(scf::IfOp op, Frame &frame);
  Value getScalar(Value value, Frame &frame);
  FailureOr<SmallVector<Value>> getScalars(ValueRange values, Frame &frame);

  HostBuilder &host;
  KernelOp kernel;
  SmallVector<Size> loops;
  /// A contraction is staged from memory, even where a factor is uniform.
  bool isContracting = false;
  Block block;
  ImplicitLocOpBuilder outer;
  ImplicitLocOpBuilder b;
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  DenseMap<std::pair<Value, AffineMap>, Value> elements;
};
} // namespace

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

/// The loops of `op`, given the element of its result that is wanted. Reduced
/// loops are left null.
static SmallVector<AffineExpr> getLoopsAt(GenericOp op, AffineMap element) {
  SmallVector<AffineExpr> loops(op.getNumLoops());
  AffineMap resultMap = op.getIndexingMapsArray().back();
  for (auto [axis, index] : llvm::enumerate(element.getResults()))
    loops[resultMap.getDimPosition(axis)] = index;
  return loops;
}

Value GenericBuilder::addInput(Value tensor, AffineMap map) {
  // Inputs come before the result's argument, which a reduction adds first.
  BlockArgument element = block.insertArgument(
      inputs.size(), getElementTypeOrSelf(tensor), tensor.getLoc());
  inputs.push_back(tensor);
  maps.push_back(map);
  return element;
}

Value GenericBuilder::buildEmpty(ArrayRef<Size> shape, Type element) {
  return tensor::EmptyOp::create(outer, getStaticShape(shape), element,
                                 host.buildDynamicSizes(shape));
}

Value GenericBuilder::buildIndex(AffineExpr expr) {
  SmallVector<Value> indices(loops.size());
  for (auto [loop, index] : llvm::enumerate(indices))
    if (expr.isFunctionOfDim(loop))
      index = linalg::IndexOp::create(b, loop);
  return affine::expandAffineExpr(b, b.getLoc(), expr, indices, {});
}

Value GenericBuilder::getElement(Value tensor, AffineMap map) {
  if (Value known = elements.lookup({tensor, map}))
    return known;
  Value element;
  auto producer = tensor.getDefiningOp<GenericOp>();
  if (producer && !host.roots.contains(producer))
    element = computeElement(producer, map);
  else if (!isContracting && tensor.getDefiningOp<arith::ConstantOp>() &&
           getUniformConstant(tensor))
    element = arith::ConstantOp::create(b, getUniformConstant(tensor));
  else if (!isContracting && tensor.getDefiningOp<tensor::EmptyOp>())
    element = arith::ConstantOp::create(
        b, b.getZeroAttr(getElementTypeOrSelf(tensor)));
  else
    element = readElement(tensor, map);
  return elements[{tensor, map}] = element;
}

Value GenericBuilder::computeElement(GenericOp op, AffineMap map) {
  if (op.getNumReductionLoops() != 0)
    return reduceElement(op, map);
  return copyBody(op, getLoopsAt(op, map));
}

Value GenericBuilder::readElement(Value tensor, AffineMap map) {
  Value buffer = host.getBuffer(tensor);
  if (!buffer)
    return {};

  // A load needs each axis to be one of the loops. Axes of size 1 can go.
  SmallVector<AffineExpr> indices;
  SmallVector<Size> shape;
  bool isLoad = true;
  for (auto [index, size] :
       llvm::zip(map.getResults(), host.sizes.getShape(tensor))) {
    if (index == 0 && size.constant == 1)
      continue;
    auto loop = dyn_cast<AffineDimExpr>(index);
    isLoad &= loop && loops[loop.getPosition()] == size &&
              !llvm::is_contained(indices, index);
    indices.push_back(index);
    shape.push_back(size);
  }
  if (isLoad && shape.size() != map.getNumResults())
    buffer = host.buildView(buffer, shape);
  Type type = getElementTypeOrSelf(tensor);
  if (isLoad)
    return convertStored(
        b, addInput(LoadOp::create(outer, buffer), getMap(indices)), type);

  SmallVector<Value> offsets;
  for (AffineExpr index : map.getResults())
    if (!offsets.emplace_back(buildIndex(index)))
      return {};
  return convertStored(
      b, PeekOp::create(b, getElementTypeOrSelf(buffer), buffer, offsets),
      type);
}

Value GenericBuilder::reduceElement(GenericOp op, AffineMap map) {
  assert(map.isIdentity() && "an epilogue keeps each element in its place");
  SmallVector<AffineExpr> opLoops = getLoopsAt(op, map);
  SmallVector<Size> allLoops = loops;
  for (auto [loop, expr] : llvm::enumerate(opLoops)) {
    if (expr)
      continue;
    Value operand;
    unsigned axis = 0;
    if (failed(op.mapIterationSpaceDimToOperandDim(loop, operand, axis))) {
      op.emitError() << "cannot be compiled: expected reduced loop " << loop
                     << " to be an axis of an operand whose indices are all "
                        "plain loops";
      return {};
    }
    expr = b.getAffineDimExpr(allLoops.size());
    allLoops.push_back(host.sizes.getShape(operand)[axis]);
  }
  TypedAttr start = getUniformConstant(op.getDpsInits().front());
  if (llvm::any_of(allLoops, isZero))
    return arith::ConstantOp::create(b, start);

  if (Attribute config = op->getDiscardableAttr(MatmulConfigAttr::kAttrName))
    kernel.setConfigAttr(cast<MatmulConfigAttr>(config));
  kernel.setPartitionsParameterAttr(
      op->getAttrOfType<IntegerAttr>(KernelOp::kPartitionsAttrName));
  kernel->setLoc(op.getLoc());
  GenericBuilder reduction(host, kernel, op.getLoc(), allLoops);
  reduction.isContracting = isContraction(op);
  Value accumulator = reduction.block.addArgument(start.getType(), op.getLoc());
  Value element = reduction.copyBody(op, opLoops, accumulator);
  if (!element)
    return {};
  Value constant = arith::ConstantOp::create(outer, start);
  Value empty = buildEmpty(loops, start.getType());
  Value init = linalg::FillOp::create(outer, constant, empty).getResult(0);
  Value result = reduction.finish(element, init);
  if (Attribute type = op->getDiscardableAttr(kStageTypeAttrName))
    result.getDefiningOp()->setDiscardableAttr(kStageTypeAttrName, type);
  return addInput(result, map);
}

Value GenericBuilder::finish(Value element, Value init) {
  linalg::YieldOp::create(b, element);
  int64_t rank = cast<ShapedType>(init.getType()).getRank();
  // An input that is never read gives a reduced loop its size, if no other
  // does.
  for (unsigned loop : llvm::seq<unsigned>(rank, loops.size()))
    if (llvm::none_of(maps,
                      [&](AffineMap map) { return map.isFunctionOfDim(loop); }))
      addInput(buildEmpty(loops[loop], element.getType()),
               getMap(b.getAffineDimExpr(loop)));

  maps.push_back(getMap(
      b.getMultiDimIdentityMap(loops.size()).getResults().take_front(rank)));
  SmallVector<utils::IteratorType> types(rank, utils::IteratorType::parallel);
  types.resize(loops.size(), utils::IteratorType::reduction);
  auto generic =
      GenericOp::create(outer, init.getType(), inputs, init, maps, types);
  Block &body = generic.getRegion().emplaceBlock();
  for (BlockArgument argument : block.getArguments())
    argument.replaceAllUsesWith(
        body.addArgument(argument.getType(), argument.getLoc()));
  body.getOperations().splice(body.end(), block.getOperations());
  return generic.getResult(0);
}

Value GenericBuilder::buildElementwise(Value tensor, bool fromMemory) {
  AffineMap identity = b.getMultiDimIdentityMap(loops.size());
  auto producer = tensor.getDefiningOp<GenericOp>();
  Value element = producer && !fromMemory ? computeElement(producer, identity)
                                          : getElement(tensor, identity);
  if (!element)
    return {};
  element = convertStored(b, element, getStorageType(element.getType()));
  if (block.empty() && inputs.size() == 1 && maps.front() == identity &&
      element == block.getArgument(0))
    return inputs.front();
  block.addArgument(element.getType(), b.getLoc());
  return finish(element, buildEmpty(loops, element.getType()));
}

//===----------------------------------------------------------------------===//
// Bodies
//===----------------------------------------------------------------------===//

Value GenericBuilder::copyBody(GenericOp op, ArrayRef<AffineExpr> opLoops,
                               Value accumulator) {
  Frame frame{opLoops, {}, {}};
  for (OpOperand &operand : op->getOpOperands()) {
    if (!op.payloadUsesValueFromOperand(&operand))
      continue;
    Value element;
    if (accumulator && op.isDpsInit(&operand))
      element = accumulator;
    else if (op.isScalar(&operand))
      element = getScalar(operand.get(), frame);
    else
      element = getElement(
          operand.get(),
          op.getMatchingIndexingMap(&operand).compose(getMap(opLoops)));
    if (!element)
      return {};
    frame.values.map(op.getMatchingBlockArgument(&operand), element);
  }
  for (Operation &nested : op.getBody()->without_terminator())
    if (failed(copyOp(&nested, frame)))
      return {};
  return getScalar(op.getBody()->getTerminator()->getOperand(0), frame);
}

Value GenericBuilder::getScalar(Value value, Frame &frame) {
  // What the body has not defined is an argument, or computed by the function.
  Operation *source = value.getDefiningOp();
  if (!frame.values.contains(value) && (!source || isForeign(source)))
    frame.values.map(value, value);
  if (!frame.values.contains(value) && failed(copyOp(source, frame)))
    return {};
  return frame.values.lookup(value);
}

FailureOr<SmallVector<Value>> GenericBuilder::getScalars(ValueRange values,
                                                         Frame &frame) {
  SmallVector<Value> scalars;
  for (Value value : values)
    if (!scalars.emplace_back(getScalar(value, frame)))
      return failure();
  return scalars;
}

/// Copies a read or write of one element.
LogicalResult GenericBuilder::copyAccess(Operation *op, Frame &frame) {
  auto store = dyn_cast<memref::StoreOp>(op);
  ValueRange operands = op->getOperands().drop_front(store ? 1 : 0);
  Value source = operands.front();

  if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    SmallVector<AffineExpr> plain;
    for (Value index : extract.getIndices())
      if (auto loop = index.getDefiningOp<linalg::IndexOp>())
        plain.push_back(frame.loops[loop.getDim()]);
    if (plain.size() == extract.getIndices().size()) {
      Value element = getElement(source, getMap(plain));
      frame.values.map(extract.getResult(), element);
      return success(element != nullptr);
    }
  }

  Value buffer = host.getBuffer(source);
  if (!buffer)
    return failure();
  std::optional<SmallVector<Value>> indices =
      getScalars(operands.drop_front(), frame);
  if (!indices)
    return failure();
  if (!store) {
    Value stored = PeekOp::create(b, op->getLoc(), getElementTypeOrSelf(buffer),
                                  buffer, *indices);
    frame.values.map(op->getResult(0),
                     convertStored(b, stored, op->getResult(0).getType()));
    return success();
  }

  Value element = getScalar(store.getValueToStore(), frame);
  if (!element)
    return failure();
  if (indices->empty()) {
    buffer = host.buildView(buffer, Size{1, b.getAffineConstantExpr(1)});
    indices->push_back(IndexBuilder(b).get(0));
  }
  // A write outside the buffer is dropped.
  if (frame.condition)
    indices->front() =
        IndexBuilder(b).select(frame.condition, indices->front(), -1);
  PokeOp::create(b, op->getLoc(), element, buffer, *indices)
      ->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return success();
}

/// Copies both branches, and selects between their results.
LogicalResult GenericBuilder::copyBranches(scf::IfOp op, Frame &frame) {
  Value condition = getScalar(op.getCondition(), frame);
  if (!condition)
    return failure();
  Value enclosing = frame.condition;
  SmallVector<Value> results;
  for (Region &branch : op->getRegions()) {
    if (branch.empty())
      continue;
    frame.condition = condition;
    if (&branch == &op.getElseRegion())
      frame.condition = arith::XOrIOp::create(
          b, condition, arith::ConstantOp::create(b, b.getBoolAttr(true)));
    if (enclosing)
      frame.condition = arith::AndIOp::create(b, enclosing, frame.condition);
    for (Operation &nested : branch.front().without_terminator())
      if (failed(copyOp(&nested, frame)))
        return failure();
    std::optional<SmallVector<Value>> yielded =
        getScalars(branch.front().getTerminator()->getOperands(), frame);
    if (!yielded)
      return failure();
    llvm::append_range(results, *yielded);
  }
  frame.condition = enclosing;
  for (auto [index, result] : llvm::enumerate(op.getResults()))
    frame.values.map(result, b.createOrFold<arith::SelectOp>(
                                 condition, results[index],
                                 results[index + op.getNumResults()]));
  return success();
}

LogicalResult GenericBuilder::copyOp(Operation *op, Frame &frame) {
  auto define = [&](Value value) {
    frame.values.map(op->getResult(0), value);
    return success(value != nullptr);
  };
  auto isFromFunction = [](Value value) {
    return isa<RankedTensorType, MemRefType>(value.getType()) &&
           isa<func::FuncOp>(value.getParentRegion()->getParentOp());
  };
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return define(buildIndex(frame.loops[index.getDim()]));
  if (auto dim = dyn_cast<ShapedDimOpInterface>(op);
      dim && isFromFunction(dim.getShapedValue())) {
    const DenseSizes::Shape &shape = host.sizes.getShape(dim.getShapedValue());
    std::optional<int64_t> axis = getConstantIntValue(dim.getDimension());
    if (!axis || static_cast<uint64_t>(*axis) >= shape.size())
      return op->emitOpError("cannot be compiled: expected a constant axis "
                             "that is less than the rank");
    return define(host.buildSize(shape[*axis].expr));
  }
  if (isa<tensor::ExtractOp, memref::LoadOp, memref::StoreOp>(op) &&
      llvm::any_of(op->getOperands(), isFromFunction))
    return copyAccess(op, frame);

  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  if (!llvm::all_of(op->getOperandTypes(), isScalar) ||
      !llvm::all_of(op->getResultTypes(), isScalar) ||
      !(isa<affine::AffineApplyOp, scf::IfOp, GroupMaxOp>(op) ||
        isa_and_present<arith::ArithDialect, math::MathDialect>(
            op->getDialect())))
    return op->emitOpError(
        "cannot be compiled: expected an element to be computed by arith and "
        "math ops on numbers, affine.apply, scf.if, and reads or writes of "
        "single elements");
  if (auto branches = dyn_cast<scf::IfOp>(op))
    return copyBranches(branches, frame);
  if (frame.condition && !isSpeculatable(op))
    return op->emitOpError("cannot be compiled inside an 'scf.if', since both "
                           "branches run and it may be undefined in one");

  std::optional<SmallVector<Value>> operands =
      getScalars(op->getOperands(), frame);
  if (!operands)
    return failure();
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op)) {
    ArrayRef<Value> values = *operands;
    unsigned numDims = apply.getMap().getNumDims();
    return define(affine::expandAffineExpr(
        b, op->getLoc(), apply.getMap().getResult(0),
        values.take_front(numDims), values.drop_front(numDims)));
  }
  b.clone(*op, frame.values);
  return success();
}

Value tile::buildKernelBody(HostBuilder &host, KernelOp kernel, Value tensor,
                            bool fromMemory) {
  return GenericBuilder(host, kernel, tensor.getLoc(),
                        host.sizes.getShape(tensor))
      .buildElementwise(tensor, fromMemory);
}
