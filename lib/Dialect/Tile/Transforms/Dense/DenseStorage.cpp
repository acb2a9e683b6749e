//===- DenseStorage.cpp - Elements in the types that buffers hold ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseStorage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "vortex/Dialect/Tile/IR/TileDialect.h"

using namespace mlir;
using namespace mlir::vortex;

Type tile::getStorageType(Type type) {
  if (type.isIndex() || type.isF64())
    return IntegerType::get(type.getContext(), 64);
  for (unsigned width : {8, 32, 64})
    if (type.isSignlessInteger() && type.getIntOrFloatBitWidth() <= width)
      return IntegerType::get(type.getContext(), width);
  return type;
}

LogicalResult tile::checkStorable(Value tensor) {
  auto type = cast<ShapedType>(tensor.getType());
  if (isStorable(getStorageType(type.getElementType())) &&
      type.getRank() <= ::vortex::abi::kMaxRank)
    return success();
  return emitError(tensor.getLoc())
         << "expected a tensor that passes between kernels to have rank 0 to "
         << ::vortex::abi::kMaxRank
         << " and to hold bf16, f16, f32, f64, f8E4M3FN, f8E5M2 or integers of "
            "up to 64 bits, but got "
         << type;
}

Value tile::convertStored(ImplicitLocOpBuilder &b, Value element, Type type) {
  if (element.getType() == type)
    return element;
  if (type.isF64() || element.getType().isF64())
    return arith::BitcastOp::create(b, type, element);
  return getValueOrCreateCastToIndexLike(b, b.getLoc(), type, element);
}

DenseElementsAttr tile::getStoredElements(DenseElementsAttr elements) {
  Type type = getStorageType(elements.getElementType());
  if (type == elements.getElementType())
    return elements;
  if (elements.getElementType().isF64())
    return elements.bitcast(type);
  return elements.mapValues(type, [&](const APInt &element) {
    return element.sext(type.getIntOrFloatBitWidth());
  });
}
