//===- StageRing.cpp - Matrix tiles in shared memory ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/IR/StageRing.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

bool tile::isStageRing(Type type) {
  auto memory = dyn_cast<MemRefType>(type);
  if (!memory || memory.getRank() != 4 || !memory.hasStaticShape() ||
      memory.getNumElements() == 0 || !memory.getLayout().isIdentity() ||
      !memory.getElementType().isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U}, memory.getElementTypeBitWidth()) ||
      !gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(memory))
    return false;
  StageRing ring(memory);
  return llvm::is_contained({32, 64, 128}, ring.getPanelBytes()) &&
         ring.getLines() % 16 == 0 && llvm::isPowerOf2_64(ring.getPanels());
}

bool tile::isStageable(MemRefType buffer) {
  int64_t columns = buffer.getShape().back();
  return buffer.getLayout().isIdentity() && columns > 0 &&
         columns * getElementBytes(buffer) % StageRing::kPieceBytes == 0;
}

MemRefType StageRing::getType(int64_t slots, int64_t lines, int64_t columns,
                              Type element) {
  int64_t width =
      std::min(columns, kMaxPanelBytes * 8 / element.getIntOrFloatBitWidth());
  return MemRefType::get(
      {slots, columns / width, lines, width}, element,
      MemRefLayoutAttrInterface(),
      gpu::AddressSpaceAttr::get(element.getContext(),
                                 gpu::AddressSpace::Workgroup));
}

SmallVector<Value> StageRing::buildIndices(ImplicitLocOpBuilder &b, Value slot,
                                           Value line, int64_t lineStep,
                                           Value column,
                                           int64_t columnStep) const {
  IndexBuilder ib(b);
  int64_t width = getPanelColumns();
  int64_t piece = kPieceBytes / getElementBytes(type);
  Value near = ib.add(column, columnStep % width);
  Value panel = ib.add(ib.div(near, width), columnStep / width);
  // Each 128 bytes of a panel have the next phase.
  Value phase =
      ib.rem(ib.div(line, kMaxPanelBytes / getPanelBytes()), width / piece);
  Value unswizzled = ib.rem(near, width);
  Value swizzled = ib.bitXor(unswizzled, ib.mul(phase, piece));
  return {slot, panel, ib.add(line, lineStep), swizzled};
}

Value StageRing::buildPanel(ImplicitLocOpBuilder &b, Value ring, Value slot,
                            int64_t panel, int64_t lines, int64_t rank,
                            Value firstLine) {
  auto type = cast<MemRefType>(ring.getType());
  SmallVector<int64_t> shape{1, 1, lines, StageRing(type).getPanelColumns()};
  SmallVector<OpFoldResult> offsets =
      getAsIndexOpFoldResult(b.getContext(), {0, panel, 0, 0});
  offsets.front() = slot;
  if (firstLine)
    offsets[2] = getAsOpFoldResult(firstLine);
  SmallVector<OpFoldResult> sizes =
      getAsIndexOpFoldResult(b.getContext(), shape);
  SmallVector<OpFoldResult> strides(4, b.getIndexAttr(1));
  MemRefType result = memref::SubViewOp::inferRankReducedResultType(
      ArrayRef(shape).take_back(rank), type, offsets, sizes, strides);
  return memref::SubViewOp::create(b, result, ring, offsets, sizes, strides);
}
