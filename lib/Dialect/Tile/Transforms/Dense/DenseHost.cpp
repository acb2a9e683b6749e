//===- DenseHost.cpp - The host's side of a dense function ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseHost.h"

#include "DenseFunction.h"
#include "DenseStorage.h"
#include "Matmul/Scratch.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Runtime/ABI.h"
#include "vortex/Support/Foreign.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;
using Size = DenseSizes::Size;

Value HostBuilder::getArgumentBuffer(BlockArgument argument) {
  auto tensor = dyn_cast<RankedTensorType>(argument.getType());
  if (!tensor)
    return argument;
  Value &buffer = argumentBuffers[argument];
  if (!buffer)
    buffer = bufferization::ToBufferOp::create(
        b, MemRefType::get(tensor.getShape(), tensor.getElementType()),
        argument, /*read_only=*/true);
  return buffer;
}

Value HostBuilder::buildSize(AffineExpr size) {
  IndexBuilder ib(b);
  if (auto constant = dyn_cast<AffineConstantExpr>(size))
    return ib.get(constant.getValue());
  if (auto symbol = dyn_cast<AffineSymbolExpr>(size)) {
    auto [argument, axis] = sizes.getSource(symbol);
    return memref::DimOp::create(b, getArgumentBuffer(argument), axis);
  }
  auto binary = cast<AffineBinaryOpExpr>(size);
  Value lhs = buildSize(binary.getLHS()), rhs = buildSize(binary.getRHS());
  switch (size.getKind()) {
  case AffineExprKind::Add:
    return ib.add(lhs, rhs);
  case AffineExprKind::Mul:
    return ib.mul(lhs, rhs);
  case AffineExprKind::FloorDiv:
    return arith::FloorDivSIOp::create(b, lhs, rhs);
  default:
    return arith::CeilDivSIOp::create(b, lhs, rhs);
  }
}

SmallVector<Value> HostBuilder::buildDynamicSizes(ArrayRef<Size> shape) {
  SmallVector<Value> values;
  for (Size size : shape)
    if (!size.isStatic())
      values.push_back(buildSize(size.expr));
  return values;
}

Value HostBuilder::buildView(Value buffer, ArrayRef<Size> sizeOfAxis) {
  auto type = cast<MemRefType>(buffer.getType());
  SmallVector<int64_t> shape = getStaticShape(sizeOfAxis);
  // With the same type, only several dynamic axes leave room for another shape.
  if (type.getShape().equals(shape) && type.getNumDynamicDims() <= 1)
    return buffer;
  return buildPackedView(
      b, buffer, getMixedValues(shape, buildDynamicSizes(sizeOfAxis), b));
}

Value HostBuilder::getBuffer(Value value) {
  if (Value known = buffers.lookup(value))
    return known;
  SmallVector<int64_t> shape = getStaticShape(sizes.getShape(value));
  Value buffer;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    buffer = getArgumentBuffer(argument);
    auto type = MemRefType::get(shape, getElementTypeOrSelf(value));
    if (buffer.getType() != type)
      buffer = memref::CastOp::create(b, type, buffer);
  } else if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
                 value.getDefiningOp())) {
    if (Value source = getBuffer(value.getDefiningOp()->getOperand(0)))
      buffer = buildView(source, sizes.getShape(value));
  } else if (auto wrapper = value.getDefiningOp<bufferization::ToTensorOp>()) {
    buffer = getBuffer(wrapper.getBuffer());
  } else if (value.getDefiningOp<memref::AllocOp>()) {
    buffer = allocate(value);
  } else if (value.getDefiningOp<arith::ConstantOp>() &&
             !getUniformConstant(value)) {
    if (failed(checkStorable(value)))
      return {};
    DenseElementsAttr elements = getStoredElements(cast<DenseElementsAttr>(
        value.getDefiningOp<arith::ConstantOp>().getValue()));
    buffer = bufferization::ToBufferOp::create(
        b, value.getLoc(), MemRefType::get(shape, elements.getElementType()),
        arith::ConstantOp::create(b, value.getLoc(), elements),
        /*read_only=*/true);
  } else {
    buffer = buildKernel(value);
  }
  return buffers[value] = buffer;
}

Value HostBuilder::allocate(Value tensor) {
  if (auto destination = destinations.find(tensor);
      destination != destinations.end() && !buffers.contains(tensor))
    return destination->second;
  if (failed(checkStorable(tensor)))
    return {};
  const DenseSizes::Shape &shape = sizes.getShape(tensor);
  Type element = getStorageType(getElementTypeOrSelf(tensor));
  return memref::AllocOp::create(
      b, tensor.getLoc(), MemRefType::get(getStaticShape(shape), element),
      buildDynamicSizes(shape));
}

Value HostBuilder::buildKernel(Value tensor) {
  Location loc = tensor.getLoc();
  const DenseSizes::Shape &shape = sizes.getShape(tensor);
  Value buffer = allocate(tensor);
  if (!buffer || llvm::any_of(shape, isZero))
    return buffer;

  // What the kernel needs from the host goes before it.
  auto kernel = KernelOp::create(b, loc);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(kernel);
  Value result =
      buildKernelBody(*this, kernel, tensor, buffers.contains(tensor));
  if (!result)
    return {};
  b.setInsertionPointToEnd(kernel.getBody());
  SaveOp::create(b, loc, result, buffer);
  return buffer;
}

LogicalResult HostBuilder::replaceByBuffer(OpOperand &use, Type type,
                                           Value buffer) {
  if (!buffer)
    return failure();
  auto declared = MemRefType::get(cast<ShapedType>(type).getShape(),
                                  getElementTypeOrSelf(type));
  if (buffer.getType() != declared)
    buffer = memref::CastOp::create(b, declared, buffer);
  use.set(
      bufferization::ToTensorOp::create(b, type, buffer, /*restrict=*/true));
  return success();
}

/// Has the op that computes `result`, or what it is a reshape of, write
/// straight to a new buffer, and returns that. Gives null if a copy is needed.
Value HostBuilder::findOwnBuffer(Value result) {
  Value source = result;
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                         bufferization::ToTensorOp>(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  if ((!roots.contains(source.getDefiningOp()) &&
       !source.getDefiningOp<memref::AllocOp>()) ||
      destinations.contains(source) ||
      !isStorable(getElementTypeOrSelf(source)) ||
      sizes.getShape(source).size() > ::vortex::abi::kMaxRank)
    return {};
  Value buffer = allocate(result);
  const DenseSizes::Shape &shape = sizes.getShape(source);
  destinations[source] =
      shape == sizes.getShape(result) ? buffer : buildView(buffer, shape);
  return buffer;
}

LogicalResult HostBuilder::run() {
  auto function = cast<func::FuncOp>(body.getParentOp());
  SetVector<Operation *> paged = findPagedOps(function);
  if (!paged.empty())
    b.setInsertionPoint(paged.front());
  SmallVector<Operation *> original = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(body.begin(), b.getInsertionPoint())));
  // Each result needs memory of its own.
  Operation *terminator = body.getTerminator();
  auto places =
      llvm::map_to_vector(terminator->getOperands(), [&](Value result) {
        return isa<TensorType>(result.getType()) ? findOwnBuffer(result)
                                                 : Value();
      });
  for (Operation *root : roots)
    if (!getBuffer(root->getResult(0)))
      return failure();
  destinations.clear();
  for (auto [use, type, place] : llvm::zip(terminator->getOpOperands(),
                                           function.getResultTypes(), places))
    if (isa<TensorType>(type) &&
        failed(
            replaceByBuffer(use, type, place ? place : buildKernel(use.get()))))
      return failure();

  for (Operation *op : paged) {
    if (!isa<PerRowOp, bufferization::ToBufferOp>(op) ||
        (isa<BlockArgument>(op->getOperand(0)) && isa<PerRowOp>(op)))
      continue;
    Value buffer = getBuffer(op->getOperand(0)), old = op->getResult(0);
    if (!buffer)
      return failure();
    if (buffer.getType() != old.getType())
      buffer = memref::CastOp::create(b, old.getType(), buffer);
    old.replaceAllUsesWith(buffer);
    op->erase();
  }

  // What remains are scalars that paged ops use.
  for (Operation *op : llvm::reverse(original)) {
    if (isForeign(op))
      continue;
    if (op->use_empty())
      op->erase();
    else if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>))
      return op->user_begin()->emitOpError()
             << "cannot use a tensor that the function computes";
  }
  return success();
}

LogicalResult tile::buildDenseKernels(func::FuncOp function,
                                      const DenseSizes &sizes,
                                      const SetVector<Operation *> &roots) {
  return HostBuilder(function, sizes, roots).run();
}
