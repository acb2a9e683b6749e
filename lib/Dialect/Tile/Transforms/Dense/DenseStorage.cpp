//===- DenseStorage.cpp - Elements in the types that buffers hold ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseStorage.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::vortex;

bool tile::isStorable(Type type) {
  return isa<BFloat16Type, Float16Type, Float32Type, Float8E4M3FNType,
             Float8E5M2Type>(type) ||
         type.isSignlessInteger(8) || type.isSignlessInteger(32) ||
         type.isSignlessInteger(64);
}

Type tile::getStorageType(Type type) {
  if (type.isIndex() || type.isF64())
    return IntegerType::get(type.getContext(), 64);
  for (unsigned width : {8, 32, 64})
    if (type.isSignlessInteger() && type.getIntOrFloatBitWidth() <= width)
      return IntegerType::get(type.getContext(), width);
  return type;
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
