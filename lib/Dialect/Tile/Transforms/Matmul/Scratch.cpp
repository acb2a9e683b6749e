//===- Scratch.cpp - Workspace for a matmul's own temporaries -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scratch.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// The workspace, the status and the processors follow the scratch buffers.
static constexpr unsigned kNumTrailingArguments = 3;

/// Marks a scratch buffer that holds nothing between one matmul and the next.
static constexpr StringLiteral kLocalAttrName = "tile.local";

static SignatureAttr getSignature(KernelOp kernel) {
  return kernel->getParentOfType<func::FuncOp>()->getAttrOfType<SignatureAttr>(
      SignatureAttr::kAttrName);
}

/// The shape in the signature for each argument, up to the last scratch.
static SmallVector<AffineMapAttr> getShapes(SignatureAttr signature) {
  SmallVector<AffineMapAttr> shapes;
  for (ParameterAttr parameter : signature.getParameters())
    shapes.append(parameter.getNumArguments(), parameter.getShape());
  for (ScratchAttr scratch : signature.getScratch())
    shapes.push_back(scratch.getShape());
  return shapes;
}

static AffineExpr traceAxis(ArrayRef<AffineMapAttr> shapes, Value buffer,
                            int64_t axis);

/// Follows a size back to the signature's symbols, or gives null.
static AffineExpr traceSize(ArrayRef<AffineMapAttr> shapes, OpFoldResult size) {
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return getAffineConstantExpr(*constant, size.getContext());
  Operation *op = cast<Value>(size).getDefiningOp();
  if (auto dim = dyn_cast_if_present<memref::DimOp>(op)) {
    std::optional<int64_t> axis = dim.getConstantIndex();
    return axis ? traceAxis(shapes, dim.getSource(), *axis) : AffineExpr();
  }
  if (!op || op->getNumOperands() != 2)
    return {};
  AffineExpr x = traceSize(shapes, op->getOperand(0));
  AffineExpr y = traceSize(shapes, op->getOperand(1));
  if (!x || !y)
    return {};
  return TypeSwitch<Operation *, AffineExpr>(op)
      .Case([&](arith::AddIOp) { return x + y; })
      .Case([&](arith::MulIOp) { return x * y; })
      .Case([&](arith::FloorDivSIOp) { return x.floorDiv(y); })
      .Case([&](arith::CeilDivSIOp) { return x.ceilDiv(y); })
      .Default(AffineExpr());
}

static AffineExpr traceAxis(ArrayRef<AffineMapAttr> shapes, Value buffer,
                            int64_t axis) {
  int64_t size = cast<MemRefType>(buffer.getType()).getDimSize(axis);
  if (ShapedType::isStatic(size))
    return getAffineConstantExpr(size, buffer.getContext());
  if (auto argument = dyn_cast<BlockArgument>(buffer)) {
    unsigned number = argument.getArgNumber();
    return number < shapes.size() && shapes[number]
               ? shapes[number].getValue().getResult(axis)
               : AffineExpr();
  }
  return TypeSwitch<Operation *, AffineExpr>(buffer.getDefiningOp())
      .Case([&](memref::CastOp cast) {
        return traceAxis(shapes, cast.getSource(), axis);
      })
      .Case<memref::AllocOp, memref::ReinterpretCastOp>(
          [&](auto op) { return traceSize(shapes, op.getMixedSizes()[axis]); })
      .Default(AffineExpr());
}

AffineMap tile::getSymbolicShape(KernelOp kernel,
                                 TypedValue<MemRefType> buffer) {
  SignatureAttr signature = getSignature(kernel);
  if (!signature)
    return {};
  SmallVector<AffineMapAttr> shapes = getShapes(signature);
  SmallVector<AffineExpr> axes;
  for (int64_t axis : llvm::seq(buffer.getType().getRank()))
    if (!axes.emplace_back(traceAxis(shapes, buffer, axis)))
      return {};
  return AffineMap::get(0, signature.getNumSymbols(), axes,
                        kernel.getContext());
}

std::pair<Value, AffineExpr> tile::getRunTimePartitions(KernelOp kernel) {
  SignatureAttr signature = getSignature(kernel);
  std::optional<uint64_t> number = kernel.getPartitionsParameter();
  if (!signature || !number || *number >= signature.getParameters().size())
    return {};
  ParameterAttr parameter = signature.getParameters()[*number];
  if (!parameter.isScalar() || !parameter.getShape())
    return {};
  unsigned argument = 0;
  for (ParameterAttr earlier : signature.getParameters().take_front(*number))
    argument += earlier.getNumArguments();
  return {kernel->getParentOfType<func::FuncOp>().getArgument(argument),
          parameter.getShape().getValue().getResult(0)};
}

Value tile::buildPackedView(ImplicitLocOpBuilder &b, Value buffer,
                            ArrayRef<OpFoldResult> sizes) {
  SmallVector<OpFoldResult> strides(sizes.size(), b.getIndexAttr(1));
  for (size_t axis = sizes.size(); axis > 1; --axis) {
    Value stride =
        getValueOrCreateConstantIndexOp(b, b.getLoc(), strides[axis - 1]);
    Value size =
        getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[axis - 1]);
    strides[axis - 2] = getAsOpFoldResult(IndexBuilder(b).mul(stride, size));
  }

  auto type = MemRefType::get(decomposeMixedValues(sizes).first,
                              getElementTypeOrSelf(buffer));
  return memref::ReinterpretCastOp::create(b, type, buffer, b.getIndexAttr(0),
                                           sizes, strides);
}

Value tile::addScratch(KernelOp kernel, MemRefType type, AffineMap shape) {
  auto function = kernel->getParentOfType<func::FuncOp>();
  Builder b(kernel.getContext());
  SignatureAttr old = getSignature(kernel);
  SmallVector<ScratchAttr> scratch(old.getScratch());
  auto wanted = ScratchAttr::get(b.getContext(), type,
                                 AffineMapAttr::get(shape), /*contents=*/{});
  unsigned end = function.getNumArguments() - kNumTrailingArguments;

  auto isInOtherVariant = [&](Operation *user) {
    auto variant = user->getParentOfType<scf::IfOp>();
    return variant && variant != kernel->getParentOp();
  };
  for (auto [part, argument] : llvm::zip(
           scratch, function.getArguments().drop_front(end - scratch.size())))
    if (part == wanted &&
        function.getArgAttr(argument.getArgNumber(), kLocalAttrName) &&
        llvm::all_of(argument.getUsers(), isInOtherVariant))
      return argument;

  scratch.push_back(wanted);
  function->setAttr(SignatureAttr::kAttrName,
                    SignatureAttr::get(b.getContext(), old.getParameters(),
                                       old.getTables(), old.getUses(),
                                       old.getTemporaries(), scratch,
                                       old.getConditions()));
  (void)function.insertArgument(
      end, type,
      b.getDictionaryAttr(b.getNamedAttr(kLocalAttrName, b.getUnitAttr())),
      kernel.getLoc());
  return function.getArgument(end);
}
