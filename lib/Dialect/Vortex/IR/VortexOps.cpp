//===- VortexOps.cpp - Ops of the vortex dialect --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Vortex/IR/VortexOps.h"

#include "OpChecks.h"
#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::vortex;

//===----------------------------------------------------------------------===//
// Tables of ops and values
//===----------------------------------------------------------------------===//

Value mlir::vortex::getTableOf(Operation *op) {
  // The verifier asks this of ops that it has not reached yet, so nothing is
  // assumed of their operands.
  if (!op->hasTrait<OverTable>())
    return {};
  for (Value operand : llvm::reverse(op->getOperands()))
    if (operand && isa<PageTableType>(operand.getType()))
      return operand;
  return {};
}

/// Whether `a` is written above `b`. Ops in unrelated blocks have no order.
static bool isAbove(Operation *a, Operation *b) {
  for (; a && a->getBlock(); a = a->getParentOp())
    if (Operation *sibling = a->getBlock()->findAncestorOpInBlock(*b))
      return a->isBeforeInBlock(sibling);
  return false;
}

Operation *mlir::vortex::getTableBinder(Value value) {
  Operation *definition = value.getDefiningOp();
  if (definition && getTableOf(definition))
    return definition;
  Operation *first = nullptr;
  for (Operation *user : value.getUsers())
    if (getTableOf(user) && (!first || isAbove(user, first)))
      first = user;
  return first;
}

LogicalResult mlir::vortex::detail::verifyOverTable(Operation *op) {
  // R7.
  Value table = getTableOf(op);
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    auto type = dyn_cast<VTensorType>(operand.getType());
    if (!type || !type.isRagged())
      continue;
    Operation *binder = getTableBinder(operand);
    if (!binder || getTableOf(binder) == table)
      continue;
    InFlightDiagnostic error =
        op->emitOpError() << "expected ragged operand #" << index
                          << " to be laid out by the table that the op works "
                             "over, but it belongs to another";
    error.attachNote(binder->getLoc())
        << "it is "
        << (binder == operand.getDefiningOp() ? "made" : "first used")
        << " over the other table here";
    return error;
  }
  return success();
}

//===----------------------------------------------------------------------===//
// Effects
//===----------------------------------------------------------------------===//

/// Adds a read of each operand that is a pool. The other operands are values.
static void
addPoolReads(Operation *op,
             SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  for (OpOperand &operand : op->getOpOperands())
    if (hasFormat(operand.get(), Format::Paged))
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
}

static Speculation::Speculatability speculatableWithoutPools(Operation *op) {
  bool readsPool = llvm::any_of(op->getOperands(), [](Value value) {
    return hasFormat(value, Format::Paged);
  });
  return readsPool ? Speculation::NotSpeculatable : Speculation::Speculatable;
}

//===----------------------------------------------------------------------===//
// GemvOp
//===----------------------------------------------------------------------===//

LogicalResult GemvOp::verify() {
  VTensorType x = getX().getType(), y = getY().getType();
  // C1.
  if (x.getLines() != 1 || y.getLines() != 1)
    return emitOpError() << "expected operands with one line, but got "
                         << x.getLines() << "x" << x.getColumns() << " and "
                         << y.getLines() << "x" << y.getColumns()
                         << " tiles; 'vortex.gemm' takes more lines";
  // C2.
  if (failed(verifySameColumns(*this, x, y)))
    return failure();
  // C3.
  return verifyResult(*this, {getX(), getY()}, 1, 1);
}

//===----------------------------------------------------------------------===//
// GemmOp
//===----------------------------------------------------------------------===//

LogicalResult GemmOp::verify() {
  VTensorType x = getX().getType(), y = getY().getType();
  // C1.
  if (failed(verifySameColumns(*this, x, y)))
    return failure();
  // C2.
  return verifyResult(*this, {getX(), getY()}, y.getLines(), x.getLines());
}

//===----------------------------------------------------------------------===//
// FillOp and FillTailOp
//===----------------------------------------------------------------------===//

/// Parses an `f32` without a type: a decimal integer or float, or its bits in
/// hexadecimal.
static ParseResult parseF32Literal(OpAsmParser &parser, FloatAttr &attr) {
  bool negative = succeeded(parser.parseOptionalMinus());
  SMLoc loc = parser.getCurrentLocation();
  // Both kinds of integer are one token, and only the spelling tells them
  // apart. The source ends in a null character.
  const char *text = loc.getPointer();
  if (!llvm::isDigit(text[0]))
    return parser.emitError(loc, "expected a number; write an infinity or a "
                                 "NaN as its bits, such as 0xFF800000");
  bool isBits = text[0] == '0' && text[1] == 'x';

  const llvm::fltSemantics &f32 = APFloat::IEEEsingle();
  APFloat value(f32);
  APInt integer;
  OptionalParseResult asInteger =
      isBits ? OptionalParseResult() : parser.parseOptionalInteger(integer);
  if (asInteger.has_value()) {
    if (failed(*asInteger))
      return failure();
    value.convertFromAPInt(integer, /*IsSigned=*/false,
                           APFloat::rmNearestTiesToEven);
  } else {
    if (parser.parseFloat(f32, value))
      return failure();
    bool losesInfo = false;
    if (!isBits)
      value.convert(f32, APFloat::rmNearestTiesToEven, &losesInfo);
  }
  if (!isBits && !value.isFinite())
    return parser.emitError(loc, "expected a number in the range of f32; write "
                                 "an infinity as its bits, such as 0xFF800000");
  attr = FloatAttr::get(parser.getBuilder().getF32Type(),
                        negative ? -value : value);
  return success();
}

static void printF32Literal(OpAsmPrinter &printer, Operation *,
                            FloatAttr attr) {
  printer.printFloat(attr.getValue());
}

LogicalResult FillOp::verify() {
  // C1.
  return verifyPool(*this, getPool().getType());
}

LogicalResult FillTailOp::verify() {
  // C1.
  VTensorType pool = getPool().getType();
  if (failed(verifyPool(*this, pool)))
    return failure();
  // C2.
  return verifyTokenLines(*this, pool, getTable().getType());
}

//===----------------------------------------------------------------------===//
// CompletedPagesOp
//===----------------------------------------------------------------------===//

LogicalResult CompletedPagesOp::verify() {
  // C1.
  if (failed(verifySlots(*this, getSlots().getType())))
    return failure();
  // C2.
  return verifyBetween(*this, "kv_heads", getKvHeadsAttr().getInt(), 1,
                       VTensorType::kMaxHeads);
}

#include "vortex/Dialect/Vortex/IR/VortexOpEnums.cpp.inc"

#define GET_OP_CLASSES
#include "vortex/Dialect/Vortex/IR/VortexOps.cpp.inc"
