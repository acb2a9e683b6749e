//===- TensorMaps.cpp - Tensor maps, encoded by the runtime ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorMaps.h"

#include "vortex/Dialect/Tile/IR/TileDialect.h"
#include "vortex/Runtime/ABI.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::vortex;
namespace abi = ::vortex::abi;

/// Returns the ranked memref behind the op's unranked one, or null.
static TypedValue<MemRefType> getTensor(nvgpu::TmaCreateDescriptorOp op) {
  auto cast = op.getTensor().getDefiningOp<memref::CastOp>();
  return cast ? dyn_cast<TypedValue<MemRefType>>(cast.getSource()) : nullptr;
}

LogicalResult mlir::vortex::verifyTensorMap(nvgpu::TmaCreateDescriptorOp op) {
  TypedValue<MemRefType> tensor = getTensor(op);
  if (!tensor || !tensor.getType().getLayout().isIdentity())
    return op.emitOpError("expected a memref.cast of a packed, ranked memref");
  MemRefType type = tensor.getType();
  if (type.getRank() < 1 || type.getRank() > abi::kMaxTensorMapRank ||
      !type.getElementType().isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U, 64U}, type.getElementTypeBitWidth()))
    return op.emitOpError()
           << "expected a rank of 1 to " << abi::kMaxTensorMapRank
           << " and elements of 1, 2, 4 or 8 bytes, but got " << type;

  // The runtime checks a size that is not a constant.
  auto isBoxSize = [](Value value) {
    std::optional<int64_t> size = getConstantIntValue(value);
    return !size || (*size >= 1 && *size <= abi::kMaxTensorMapBoxSize);
  };
  if (static_cast<int64_t>(op.getBoxDimensions().size()) != type.getRank() ||
      !llvm::all_of(op.getBoxDimensions(), isBoxSize))
    return op.emitOpError() << "expected a box of " << type.getRank()
                            << " sizes from 1 to " << abi::kMaxTensorMapBoxSize;
  if (op->hasAttr(tile::kRoundsToTF32AttrName) &&
      !type.getElementType().isF32())
    return op.emitOpError()
           << "expected f32 to round to tf32, but got " << type;
  if (op.getType().getOob() != nvgpu::TensorMapOOBKind::OOB_ZERO)
    return op.emitOpError("expected a map that reads zeros past the edges");
  return success();
}

void mlir::vortex::lowerTensorMap(nvgpu::TmaCreateDescriptorOp op,
                                  LLVM::LLVMFuncOp entry,
                                  ArgumentPacking &packing) {
  using Request = abi::TensorMapRequest;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  auto allocate = [&](int64_t bytes, unsigned alignment) -> Value {
    auto atStart =
        ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), &entry.front());
    return LLVM::AllocaOp::create(atStart, pointer, b.getI8Type(),
                                  createI64(atStart, bytes), alignment);
  };
  auto getField = [&](Value base, size_t offset, int64_t index = 0) {
    return getWordAddress(
        b, base, static_cast<int64_t>(offset / sizeof(int64_t)) + index);
  };
  Value request = allocate(sizeof(Request), alignof(Request));
  auto store = [&](Value value, size_t offset, int64_t index = 0) {
    LLVM::StoreOp::create(b, value, getField(request, offset, index));
  };

  TypedValue<MemRefType> tensor = getTensor(op);
  MemRefType type = tensor.getType();
  MemRefDescriptor descriptor(packing.toLLVM(b, tensor));
  store(descriptor.alignedPtr(b, op.getLoc()), offsetof(Request, data));
  store(createI64(b, type.getElementTypeBitWidth() / 8),
        offsetof(Request, elementBytes));
  store(createI64(b, type.getRank()), offsetof(Request, rank));
  for (unsigned axis = 0; axis < type.getRank(); ++axis) {
    store(descriptor.size(b, op.getLoc(), axis), offsetof(Request, shape),
          axis);
    store(packing.toLLVM(b, op.getBoxDimensions()[axis]),
          offsetof(Request, box), axis);
  }
  // Upstream numbers these two as the driver does.
  store(createI64(b, static_cast<int64_t>(op.getType().getSwizzle())),
        offsetof(Request, swizzle));
  store(createI64(b, static_cast<int64_t>(op.getType().getL2promo())),
        offsetof(Request, l2Promotion));
  store(createI64(b, op->hasAttr(tile::kRoundsToTF32AttrName)),
        offsetof(Request, roundsToTF32));

  Value map = allocate(abi::kTensorMapBytes, abi::kTensorMapBytes);
  Value call = entry.getArgument(0);
  Value encode = LLVM::LoadOp::create(
      b, pointer, getField(call, offsetof(abi::Call, encodeTensorMap)));
  LLVM::CallOp::create(
      b,
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()),
                                  {pointer, pointer, pointer}),
      ValueRange{encode, call, request, map});

  Operation *cast = op.getTensor().getDefiningOp();
  op->replaceAllUsesWith(
      UnrealizedConversionCastOp::create(b, op.getType(), map));
  op.erase();
  if (cast->use_empty())
    cast->erase();
}
