//===- TileDialect.cpp - The tile dialect and its attributes --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/IR/TileDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;
namespace rt = ::vortex::abi;

#include "vortex/Dialect/Tile/IR/TileDialect.cpp.inc"
#include "vortex/Dialect/Tile/IR/TileEnums.cpp.inc"
#include "vortex/Dialect/Tile/IR/TileInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "vortex/Dialect/Tile/IR/TileAttrs.cpp.inc"

void TileDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "vortex/Dialect/Tile/IR/TileAttrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "vortex/Dialect/Tile/IR/TileOps.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// ParameterAttr
//===----------------------------------------------------------------------===//

static bool isSlots(Type type) {
  auto slots = dyn_cast<RankedTensorType>(type);
  return slots && slots.getRank() == 1 &&
         (slots.getElementType().isSignlessInteger(32) ||
          slots.getElementType().isSignlessInteger(64));
}

LogicalResult
ParameterAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      StringAttr name, Access access, Type declared) {
  if (isa<PageTableType, VTensorType>(declared) || isSlots(declared))
    return success();
  return emitError() << "expected " << name
                     << " to be a page table, a vtensor or a 1-D tensor of i32 "
                        "or i64 slots, but got "
                     << declared;
}

static rt::ElementType getABIElementType(Type type) {
  return TypeSwitch<Type, rt::ElementType>(type)
      .Case([](BFloat16Type) { return rt::ElementType::BF16; })
      .Case([](Float16Type) { return rt::ElementType::F16; })
      .Case([](Float32Type) { return rt::ElementType::F32; })
      .Case([](Float8E4M3FNType) { return rt::ElementType::F8E4M3FN; })
      .Case([](Float8E5M2Type) { return rt::ElementType::F8E5M2; })
      .Default(type.isInteger(32) ? rt::ElementType::I32
                                  : rt::ElementType::I64);
}

rt::Parameter ParameterAttr::toABI() const {
  rt::Parameter result{};
  result.name = getName().data();
  result.access = static_cast<rt::Access>(getAccess());
  result.lines = result.columns = 1;

  if (auto table = dyn_cast<PageTableType>(getDeclared())) {
    result.kind = rt::Kind::Table;
    result.elementType = rt::ElementType::I32;
    result.alignment = sizeof(int32_t);
    result.pageSize = table.getPageSize();
  } else if (auto slots = dyn_cast<RankedTensorType>(getDeclared())) {
    result.kind = rt::Kind::Slots;
    result.elementType = getABIElementType(slots.getElementType());
    result.alignment = getElementBytes(slots);
  } else {
    auto tensor = cast<VTensorType>(getDeclared());
    result.kind = tensor.isPaged()    ? rt::Kind::Paged
                  : tensor.isRagged() ? rt::Kind::Ragged
                                      : rt::Kind::Batched;
    result.elementType = getABIElementType(tensor.getElementType());
    result.lines = tensor.getLines();
    result.columns = tensor.getColumns();
    result.heads = tensor.getHeads();
    llvm::copy(tensor.getStrides(), result.strides);
    result.alignment = TileBuffer(tensor.getMemRefType()).getAlignment();
  }
  return result;
}
