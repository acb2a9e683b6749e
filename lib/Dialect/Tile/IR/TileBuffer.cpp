//===- TileBuffer.cpp - Memrefs seen as runs of tiles ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/IR/TileBuffer.h"

#include <numeric>

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

static bool isTileElement(Type type) {
  return isa<BFloat16Type, Float16Type, Float32Type, Float8E4M3FNType,
             Float8E5M2Type>(type);
}

bool tile::isTileBuffer(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  if (!buffer || (buffer.getRank() != 3 && buffer.getRank() != 4) ||
      !buffer.isDynamicDim(0) || buffer.getMemorySpace() ||
      !(isTileElement(buffer.getElementType()) ||
        buffer.getElementType().isSignlessInteger(32)))
    return false;
  // A dynamic size is negative.
  auto isPositive = [](int64_t value) { return value > 0; };
  auto isStride = [](int64_t value) {
    return value > 0 || ShapedType::isDynamic(value);
  };
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  return llvm::all_of(buffer.getShape().drop_front(), isPositive) &&
         succeeded(buffer.getStridesAndOffset(strides, offset)) &&
         llvm::all_of(strides, isStride) && strides.back() == 1 && offset == 0;
}

bool tile::isDenseBuffer(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer && buffer.getLayout().isIdentity() &&
         !buffer.getMemorySpace() && buffer.getElementType().isIntOrFloat() &&
         llvm::is_contained({8U, 16U, 32U, 64U},
                            buffer.getElementTypeBitWidth());
}

bool tile::isRing(Type type) {
  auto ring = dyn_cast<MemRefType>(type);
  return ring && ring.getRank() >= 2 && ring.hasStaticShape() &&
         ring.getNumElements() > 0 && ring.getLayout().isIdentity() &&
         isTileElement(ring.getElementType());
}

VectorType tile::getSlotType(MemRefType ring) {
  return VectorType::get(ring.getShape().drop_front(), ring.getElementType());
}

int64_t tile::getElementBytes(ShapedType type) {
  return type.getElementTypeBitWidth() / 8;
}

int64_t TileBuffer::getAlignment() const {
  int64_t elementBytes = getElementBytes(type);
  int64_t elements = std::gcd(16 / elementBytes, getColumns());
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  for (int64_t stride : llvm::drop_end(strides))
    if (ShapedType::isStatic(stride))
      elements = std::gcd(elements, stride);
  return elements * elementBytes;
}

bool TileBuffer::isRegrouping(ArrayRef<int64_t> shape) const {
  uint64_t elements = 1;
  for (int64_t size : shape)
    elements = llvm::SaturatingMultiply<uint64_t>(elements,
                                                  std::max<int64_t>(size, 0));
  if (elements != llvm::SaturatingMultiply<uint64_t>(getLines(), getColumns()))
    return false;
  auto axes = getAxes(static_cast<int64_t>(shape.size()));
  return !axes || !llvm::equal(*axes, shape, [&](Axis axis, int64_t size) {
    return getSize(axis) == size;
  });
}

std::optional<SmallVector<TileBuffer::Axis, 2>>
TileBuffer::getAxes(int64_t rank) const {
  SmallVector<Axis, 2> axes;
  int64_t toDrop = 2 - rank;
  for (Axis axis : {Axis::Lines, Axis::Columns}) {
    if (toDrop > 0 && getSize(axis) == 1)
      --toDrop;
    else
      axes.push_back(axis);
  }
  if (toDrop != 0)
    return std::nullopt;
  return axes;
}
