//===- StageOps.cpp - Verifiers of the ops on a block's stages ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/IR/StageOps.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

#define GET_OP_CLASSES
#include "vortex/Dialect/Tile/IR/StageOps.cpp.inc"

LogicalResult FillStageOp::verify() {
  MemRefType buffer = getBuffer().getType();
  Type element = getRing().getType().getElementType();
  if (buffer.getElementType() != element)
    return emitOpError() << "expected a buffer of " << element << ", but got "
                         << buffer;
  if (!buffer.getLayout().isIdentity() ||
      (ShapedType::isStatic(buffer.getShape().back()) && !isStageable(buffer)))
    return emitOpError() << "expected a packed buffer whose lines are a "
                            "multiple of 16 bytes, but got "
                         << buffer;
  if (getOffsets().size() != buffer.getShape().size())
    return emitOpError() << "expected " << buffer.getRank()
                         << " offsets, but got " << getOffsets().size();
  return success();
}

static LogicalResult verifyAccumulator(Operation *op, VectorType type) {
  ArrayRef<int64_t> shape = type.getShape().take_back(2);
  if (type.getNumElements() == shape[0] * shape[1] && shape[0] % 16 == 0 &&
      shape[1] % 16 == 0)
    return success();
  return op->emitOpError()
         << "expected one matrix whose sides are multiples of 16, but got "
         << type;
}

static LogicalResult verifyElementTypes(StageMatmulOp op) {
  Type lhs = op.getLhs().getType().getElementType();
  Type rhs = op.getRhs().getType().getElementType();
  Type sum = op.getType().getElementType();
  auto isFp8 = llvm::IsaPred<Float8E4M3FNType, Float8E5M2Type>;
  auto isHalf = llvm::IsaPred<BFloat16Type, Float16Type>;
  auto isByte = [&](Type type) {
    return isFp8(type) || type.isSignlessInteger(8);
  };
  bool isNative = sum.isF32() ? (isFp8(lhs) && isFp8(rhs)) ||
                                    (lhs == rhs && (isHalf(lhs) || lhs.isF32()))
                              : lhs == rhs && lhs.isSignlessInteger(8);
  bool isWidened = sum.isF32() && ((isByte(lhs) && isByte(rhs)) ||
                                   (isByte(lhs) && isHalf(rhs)) ||
                                   (isHalf(lhs) && isByte(rhs)));
  if (!isNative && (!isWidened || op.getWarpgroup()))
    return op.emitOpError() << "has no instruction that sums products of "
                            << lhs << " and " << rhs << " in " << sum;
  if (op.getTf32() ? !lhs.isF32() : lhs.isF32() && op.getWarpgroup())
    return op.emitOpError() << "expected 'tf32' only on rings of f32, and "
                               "always on those of a warpgroup";
  if (!op.getTransposeB() && (isByte(rhs) || op.getTf32()))
    return op.emitOpError()
           << "expected 'transpose_b', since the tensor cores read K x N only "
              "in 16-bit types";
  return success();
}

LogicalResult StageMatmulOp::verify() {
  if (failed(verifyAccumulator(*this, getType())) ||
      failed(verifyElementTypes(*this)))
    return failure();
  StageRing lhs(getLhs().getType()), rhs(getRhs().getType());
  int64_t depth = getTransposeB() ? rhs.getColumns() : rhs.getLines();
  if (lhs.getColumns() != depth)
    return emitOpError() << "expected slots that agree on K, but got "
                         << lhs.getColumns() << " and " << depth;

  int64_t rows = getType().getShape().take_back(2).front();
  int64_t columns = getType().getShape().back();
  int64_t width = getTransposeB() ? rhs.getLines() : rhs.getColumns();
  if (rows > lhs.getLines() || columns > width)
    return emitOpError() << "expected an accumulator within " << lhs.getLines()
                         << "x" << width << ", but got " << getType();
  if (getWarpgroup() && (rows != 16 || columns != width || width > 256 ||
                         lhs.getLines() % 64 != 0 ||
                         lhs.getPanelBytes() != StageRing::kMaxPanelBytes ||
                         rhs.getPanelBytes() != StageRing::kMaxPanelBytes))
    return emitOpError()
           << "expected a warpgroup to take panels of 128 bytes and 64 rows at "
              "a time, and each warp 16 rows of all columns, at most 256";
  return success();
}

LogicalResult AwaitMatmulOp::verify() {
  return verifyAccumulator(*this, getType());
}

LogicalResult SaveAsyncOp::verify() {
  VectorType type = getValue().getType();
  if (failed(verifyAccumulator(*this, type)))
    return failure();
  StageRing ring(getRing().getType());
  if (!isa<nvgpu::TensorMapDescriptorType>(getMap().getType()))
    return emitOpError() << "expected a tensor map, but got "
                         << getMap().getType();
  if (getOffsets().size() != type.getShape().size())
    return emitOpError() << "expected " << type.getRank()
                         << " offsets, but got " << getOffsets().size();
  if (getRing().getType().getElementType() != type.getElementType() ||
      ring.getLines() != 16 || type.getShape().take_back(2).front() != 16 ||
      ring.getPanelBytes() != StageRing::kMaxPanelBytes ||
      ring.getPanels() != 1 || type.getShape().back() % ring.getColumns() != 0)
    return emitOpError() << "expected slots of 16 lines of 128 bytes that tile "
                         << type << ", but got " << getRing().getType();
  return success();
}
