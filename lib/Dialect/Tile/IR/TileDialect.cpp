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
#include "vortex/Dialect/Tile/IR/SelectionOps.h"
#include "vortex/Dialect/Tile/IR/StageOps.h"
#include "vortex/Support/Foreign.h"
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
#include "vortex/Dialect/Tile/IR/SelectionOps.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "vortex/Dialect/Tile/IR/StageOps.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// Dense shapes
//===----------------------------------------------------------------------===//

bool tile::isFormula(AffineExpr size) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(size);
  if (!binary)
    return !isa<AffineDimExpr>(size);
  if (size.getKind() == AffineExprKind::Add ||
      size.getKind() == AffineExprKind::Mul)
    return isFormula(binary.getLHS()) && isFormula(binary.getRHS());
  auto divisor = dyn_cast<AffineConstantExpr>(binary.getRHS());
  return size.getKind() != AffineExprKind::Mod && divisor &&
         divisor.getValue() > 0 && isFormula(binary.getLHS());
}

static std::optional<rt::Dimension> matchDimension(int64_t size,
                                                   AffineExpr expr) {
  bool isStatic = ShapedType::isStatic(size);
  rt::Dimension result{isStatic ? size : rt::kNone, rt::kNone, 1};
  if (auto constant = dyn_cast<AffineConstantExpr>(expr)) {
    if (constant.getValue() < 0 || (isStatic && size != constant.getValue()))
      return std::nullopt;
    result.size = constant.getValue();
    return result;
  }
  if (!isFormula(expr))
    return std::nullopt;
  int64_t divisor = 1;
  if (expr.getKind() == AffineExprKind::CeilDiv) {
    auto quotient = cast<AffineBinaryOpExpr>(expr);
    divisor = cast<AffineConstantExpr>(quotient.getRHS()).getValue();
    expr = quotient.getLHS();
  }
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return rt::Dimension{result.size, symbol.getPosition(), divisor};
  return isStatic ? std::nullopt : std::optional(result);
}

SmallVector<rt::Dimension> tile::getDimensions(Type type, AffineMapAttr shape) {
  SmallVector<int64_t> sizes{ShapedType::kDynamic};
  if (auto shaped = dyn_cast<ShapedType>(type))
    sizes.assign(shaped.getShape());
  SmallVector<rt::Dimension> dimensions;
  for (auto [size, expr] : llvm::zip(sizes, shape.getValue().getResults()))
    if (std::optional<rt::Dimension> dimension = matchDimension(size, expr))
      dimensions.push_back(*dimension);
  return dimensions;
}

bool tile::isStorable(Type element) {
  return isa<BFloat16Type, Float16Type, Float32Type, Float8E4M3FNType,
             Float8E5M2Type>(element) ||
         element.isSignlessInteger(8) || element.isSignlessInteger(32) ||
         element.isSignlessInteger(64);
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
  if (!isStorable(element))
    return emitError() << "expected " << name
                       << " to hold bf16, f16, f32, f8E4M3FN, f8E5M2, i8, i32 "
                          "or i64, but got "
                       << element;
  size_t rank = shaped.getRank();
  if (shape.getValue().getNumResults() != rank ||
      getDimensions(shaped, shape).size() != rank)
    return emitError()
           << "expected the shape of " << name << " to give each axis of "
           << type
           << " in symbols, constants, sums, products and divisions "
              "by positive constants, but got "
           << shape;
  return success();
}

LogicalResult ScratchAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  MemRefType buffer, AffineMapAttr shape,
                                  DenseElementsAttr contents) {
  if (contents && (contents.getType().getShape() != buffer.getShape() ||
                   contents.getElementType() != buffer.getElementType() ||
                   (contents.isSplat() && contents.size() > 1)))
    return emitError() << "expected contents that list each element of "
                       << buffer << ", but got a " << contents.getType();
  return verifyDense(emitError, StringAttr::get(shape.getContext(), "scratch"),
                     buffer, shape);
}

LogicalResult
ConditionAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      AffineMapAttr sizes, unsigned) {
  ArrayRef<AffineExpr> sides = sizes.getValue().getResults();
  if (sides.size() == 2 && llvm::all_of(sides, isFormula))
    return success();
  return emitError() << "expected two sizes in symbols, constants, sums, "
                        "products and divisions by positive constants, but got "
                     << sizes;
}

LogicalResult ExtentAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 int64_t fixed, int64_t perRow,
                                 int64_t perPosition, int64_t perProcessor) {
  for (int64_t tiles : {fixed, perRow, perPosition, perProcessor})
    if (tiles < 0 || tiles > INT32_MAX)
      return emitError()
             << "expected each term of an extent to be between 0 and "
             << INT32_MAX << ", but got " << tiles;
  return success();
}

static int64_t countSymbols(ArrayRef<ParameterAttr> parameters,
                            ArrayRef<ScratchAttr> scratch,
                            ArrayRef<ConditionAttr> conditions) {
  int64_t count = 0;
  auto visit = [&](AffineMapAttr shape) {
    for (AffineExpr axis : shape.getValue().getResults())
      axis.walk([&](AffineExpr part) {
        if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
          count = std::max<int64_t>(count, symbol.getPosition() + 1);
      });
  };
  for (ParameterAttr parameter : parameters)
    if (parameter.getShape())
      visit(parameter.getShape());
  for (ScratchAttr part : scratch)
    visit(part.getShape());
  for (ConditionAttr condition : conditions)
    visit(condition.getSizes());
  return count;
}

int64_t SignatureAttr::getNumSymbols() const {
  return countSymbols(getParameters(), getScratch(), getConditions());
}

LogicalResult
SignatureAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      ArrayRef<ParameterAttr> parameters, ArrayRef<TableAttr>,
                      ArrayRef<UseAttr>, ArrayRef<TemporaryAttr>,
                      ArrayRef<ScratchAttr> scratch,
                      ArrayRef<ConditionAttr> conditions) {
  llvm::BitVector bound(countSymbols(parameters, scratch, conditions));
  for (ParameterAttr parameter : parameters) {
    if (!parameter.getShape() || parameter.getAccess() == Access::Result)
      continue;
    for (rt::Dimension axis :
         getDimensions(parameter.getDeclared(), parameter.getShape()))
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

static LogicalResult verifyScalar(function_ref<InFlightDiagnostic()> emitError,
                                  StringAttr name, Access access, Type type,
                                  AffineMapAttr shape) {
  if (access != Access::Read)
    return emitError() << "expected " << name << " to be a tensor, but got "
                       << type << "; only an argument can be a scalar";
  if (!type.isIndex() && (!isStorable(type) || type.isFloat(8)))
    return emitError()
           << "expected the scalar " << name
           << " to be index, i8, i32, i64, bf16, f16 or f32, but got " << type;
  if (shape && (!type.isIntOrIndex() || shape.getValue().getNumResults() != 1 ||
                !isa<AffineSymbolExpr>(shape.getValue().getResult(0))))
    return emitError() << "expected the scalar " << name
                       << " to have no shape, or to be an integer with one "
                          "symbol, but got "
                       << shape;
  return success();
}

LogicalResult
ParameterAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                      StringAttr name, Access access, Type declared,
                      AffineMapAttr shape) {
  if (declared.isIntOrIndexOrFloat())
    return verifyScalar(emitError, name, access, declared, shape);
  if (shape)
    return verifyDense(emitError, name, declared, shape);
  if (isa<PageTableType, VTensorType>(declared) || isSlots(declared) ||
      isForeign(declared))
    return success();
  return emitError()
         << "expected " << name
         << " to be a page table, a vtensor, a scalar, a 1-D tensor of i32 "
            "or i64 slots, or dense with a shape, but got "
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

  if (isScalar()) {
    result.kind = rt::Kind::Scalar;
    result.elementType = getABIElementType(getDeclared());
    if (getShape())
      result.symbol = getDimensions(getDeclared(), getShape()).front().symbol;
  } else if (getShape()) {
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
    if (tensor.isPaged())
      llvm::copy(tensor.getStrides(), result.strides);
    result.alignment = TileBuffer(tensor.getMemRefType()).getAlignment();
  }
  return result;
}
