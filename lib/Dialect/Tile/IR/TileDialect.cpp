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
#include "vortex/Dialect/Tile/IR/FoldOps.h"
#include "vortex/Dialect/Tile/IR/StageOps.h"
#include "llvm/ADT/BitVector.h"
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
  addOperations<
#define GET_OP_LIST
#include "vortex/Dialect/Tile/IR/FoldOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "vortex/Dialect/Tile/IR/StageOps.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Dense shapes
//===----------------------------------------------------------------------===//

static std::optional<rt::Dimension> matchDimension(int64_t size,
                                                   AffineExpr expr) {
  rt::Dimension result{ShapedType::isStatic(size) ? size : rt::kNone, rt::kNone,
                       1};
  if (auto constant = dyn_cast<AffineConstantExpr>(expr)) {
    if (constant.getValue() < 0 ||
        (ShapedType::isStatic(size) && size != constant.getValue()))
      return std::nullopt;
    result.size = constant.getValue();
    return result;
  }
  if (expr.getKind() == AffineExprKind::CeilDiv) {
    auto quotient = cast<AffineBinaryOpExpr>(expr);
    auto divisor = dyn_cast<AffineConstantExpr>(quotient.getRHS());
    if (!divisor || divisor.getValue() < 1)
      return std::nullopt;
    result.divisor = divisor.getValue();
    expr = quotient.getLHS();
  }
  auto symbol = dyn_cast<AffineSymbolExpr>(expr);
  if (!symbol)
    return std::nullopt;
  result.symbol = symbol.getPosition();
  return result;
}

SmallVector<rt::Dimension> tile::getDimensions(ShapedType type,
                                               AffineMapAttr shape) {
  SmallVector<rt::Dimension> dimensions;
  for (auto [size, expr] :
       llvm::zip(type.getShape(), shape.getValue().getResults()))
    if (std::optional<rt::Dimension> dimension = matchDimension(size, expr))
      dimensions.push_back(*dimension);
  return dimensions;
}

static LogicalResult verifyDense(function_ref<InFlightDiagnostic()> emitError,
                                 Attribute name, Type type,
                                 AffineMapAttr shape) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  auto memref = dyn_cast<MemRefType>(type);
  bool isPacked = tensor ? !tensor.getEncoding()
                         : memref && memref.getLayout().isIdentity() &&
                               !memref.getMemorySpace();
  if (!isPacked || cast<ShapedType>(type).getRank() > rt::kMaxRank)
    return emitError() << "expected " << name
                       << " to be a packed tensor or memref of rank 0 to "
                       << rt::kMaxRank << ", but got " << type;
  auto shaped = cast<ShapedType>(type);
  Type element = shaped.getElementType();
  if (!isa<BFloat16Type, Float16Type, Float32Type, Float8E4M3FNType,
           Float8E5M2Type>(element) &&
      !element.isSignlessInteger(8) && !element.isSignlessInteger(32) &&
      !element.isSignlessInteger(64))
    return emitError() << "expected " << name
                       << " to hold bf16, f16, f32, f8E4M3FN, f8E5M2, i8, i32 "
                          "or i64, but got "
                       << element;
  size_t rank = shaped.getRank();
  if (shape.getValue().getNumResults() != rank ||
      getDimensions(shaped, shape).size() != rank)
    return emitError() << "expected the shape of " << name
                       << " to give each axis of " << type
                       << " as a constant, a symbol or a symbol ceildiv a "
                          "constant, but got "
                       << shape;
  return success();
}

LogicalResult ScratchAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  MemRefType buffer, AffineMapAttr shape) {
  return verifyDense(emitError, StringAttr::get(shape.getContext(), "scratch"),
                     buffer, shape);
}

static int64_t countSymbols(ArrayRef<ParameterAttr> parameters,
                            ArrayRef<ScratchAttr> scratch) {
  int64_t count = 0;
  auto visit = [&](Type type, AffineMapAttr shape) {
    for (rt::Dimension axis : getDimensions(cast<ShapedType>(type), shape))
      count = std::max(count, axis.symbol + 1);
  };
  for (ParameterAttr parameter : parameters)
    if (parameter.getShape())
      visit(parameter.getDeclared(), parameter.getShape());
  for (ScratchAttr part : scratch)
    visit(part.getBuffer(), part.getShape());
  return count;
}

int64_t SignatureAttr::getNumSymbols() const {
  return countSymbols(getParameters(), getScratch());
}

LogicalResult
SignatureAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      ArrayRef<ParameterAttr> parameters, ArrayRef<TableAttr>,
                      ArrayRef<UseAttr>, ArrayRef<TemporaryAttr>,
                      ArrayRef<ScratchAttr> scratch) {
  llvm::BitVector bound(countSymbols(parameters, scratch));
  for (ParameterAttr parameter : parameters) {
    if (!parameter.getShape() || parameter.getAccess() == Access::Result)
      continue;
    for (rt::Dimension axis : getDimensions(
             cast<ShapedType>(parameter.getDeclared()), parameter.getShape()))
      if (axis.symbol != rt::kNone && axis.divisor == 1)
        bound.set(axis.symbol);
  }
  if (bound.all())
    return success();
  return emitError() << "expected symbol s" << bound.find_first_unset()
                     << " to be the size of an axis of some argument";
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
                      StringAttr name, Access access, Type declared,
                      AffineMapAttr shape) {
  if (shape)
    return verifyDense(emitError, name, declared, shape);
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
      .Default(type.isInteger(8)    ? rt::ElementType::I8
               : type.isInteger(32) ? rt::ElementType::I32
                                    : rt::ElementType::I64);
}

rt::Parameter ParameterAttr::toABI() const {
  rt::Parameter result{};
  result.name = getName().data();
  result.access = static_cast<rt::Access>(getAccess());
  result.lines = result.columns = 1;

  if (getShape()) {
    result.kind = rt::Kind::Dense;
    result.elementType =
        getABIElementType(cast<ShapedType>(getDeclared()).getElementType());
    result.alignment = rt::kDenseAlignment;
  } else if (auto table = dyn_cast<PageTableType>(getDeclared())) {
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
