//===- PagedOps.cpp - Ops that formulas are made of -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "OpChecks.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::vortex;

//===----------------------------------------------------------------------===//
// MapOp and IndexOp
//===----------------------------------------------------------------------===//

ParseResult MapOp::parse(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  SMLoc loc = parser.getCurrentLocation();
  return failure(parser.parseOperandList(operands) ||
                 parser.parseKeyword("over") ||
                 parser.parseOperand(operands.emplace_back()) ||
                 parser.parseOptionalAttrDict(state.attributes) ||
                 verifyInherentAttrs(state.name, state.attributes,
                                     [&] { return parser.emitError(loc); })
                     .failed() ||
                 parser.parseColonTypeList(types) || parser.parseArrow() ||
                 parser.parseType(state.types.emplace_back()) ||
                 parser.resolveOperands(operands, types, loc, state.operands) ||
                 parser.parseRegion(*state.addRegion()));
}

void MapOp::print(OpAsmPrinter &printer) {
  printer << " " << getInputs() << " over " << getTable();
  printer.printOptionalAttrDict((*this)->getAttrs());
  printer << " : " << getOperandTypes() << " -> " << Type(getType()) << " ";
  printer.printRegion(getBody());
}

LogicalResult MapOp::verify() {
  // C1.
  if (getInputs().empty())
    return emitOpError() << "expected at least one operand";
  // C2.
  int64_t lines = 1, columns = 1;
  auto broadcast = [](int64_t &size, int64_t other) {
    size = size == 1 ? other : size;
    return other == 1 || other == size;
  };
  for (auto [index, input] : llvm::enumerate(getInputs())) {
    auto type = cast<VTensorType>(input.getType());
    int64_t earlierLines = lines, earlierColumns = columns;
    if (!broadcast(lines, type.getLines()) ||
        !broadcast(columns, type.getColumns()))
      return emitOpError() << "expected tiles that broadcast, but operand #"
                           << index << " has " << type.getLines() << "x"
                           << type.getColumns() << " and those before it give "
                           << earlierLines << "x" << earlierColumns;
  }
  return verifyResult(*this, getInputs(), lines, columns);
}

LogicalResult MapOp::verifyRegions() {
  // C3.
  Block &body = getBody().front();
  auto areF32 = [](TypeRange types, size_t count) {
    return types.size() == count &&
           llvm::all_of(types, llvm::IsaPred<Float32Type>);
  };
  if (!areF32(body.getArgumentTypes(), getInputs().size()))
    return emitOpError() << "expected a region that takes an f32 for each of "
                         << getInputs().size() << " operands, but got ("
                         << body.getArgumentTypes() << ")";
  auto yield = dyn_cast<YieldOp>(body.back());
  if (!yield || !areF32(yield.getOperandTypes(), 1))
    return body.back().emitOpError()
           << "expected a map to end in a 'vortex.yield' of one f32";
  // C4.
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  for (Operation &op : body.without_terminator())
    if (!(isa<IndexOp>(op) ||
          isa_and_present<arith::ArithDialect, math::MathDialect>(
              op.getDialect())) ||
        !llvm::all_of(op.getOperandTypes(), isScalar) ||
        !llvm::all_of(op.getResultTypes(), isScalar))
      return op.emitOpError()
             << "cannot stand in a map, which holds 'vortex.index', and arith "
                "and math ops on scalars";
  return success();
}

LogicalResult IndexOp::verify() {
  // C1.
  if (getKind() == IndexKind::Position &&
      (*this)->getParentOfType<MapOp>().getType().isBatched())
    return emitOpError() << "has no position, since a map of batched operands "
                            "runs once for each row";
  return success();
}

//===----------------------------------------------------------------------===//
// ReduceOp, SoftmaxOp and ShiftOp
//===----------------------------------------------------------------------===//

/// C3 of each op.
template <typename OpTy>
static LogicalResult verifyAlongRow(OpTy op, Format format) {
  VTensorType x = op.getX().getType();
  return failure(failed(verifyCount(op, "skip_first", op.getSkipFirst())) ||
                 failed(verifyCount(op, "skip_last", op.getSkipLast())) ||
                 failed(verifyTiles(op, "a result", op.getType(), x.getLines(),
                                    x.getColumns())) ||
                 failed(verifyFormat(op, "result", op.getType(), format)));
}

LogicalResult ReduceOp::verify() {
  // C1.
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyBetween(*this, "an axis", axis, 0, 2)))
    return failure();
  if (axis == 0) {
    // C2.
    if (getGroup())
      return emitOpError()
             << "expected 'group' only with axis 1 or 2, but got axis 0";
    return verifyAlongRow(*this, Format::Batched);
  }
  // C3.
  if (getSkipFirst() != 0 || getSkipLast() != 0)
    return emitOpError()
           << "expected skipped pages only with axis 0, but got axis " << axis;
  // C2.
  int64_t lines = getX().getType().getLines(),
          columns = getX().getType().getColumns();
  int64_t &size = axis == 1 ? lines : columns;
  int64_t group = getGroup() ? getGroupAttr().getInt() : size;
  if (group < 1 || size % group != 0)
    return emitOpError() << "expected a group that divides the axis's size of "
                         << size << ", but got " << group;
  size /= group;
  return verifyResult(*this, getX(), lines, columns);
}

LogicalResult SoftmaxOp::verify() {
  // C2.
  if (failed(verifyScale(*this, getScaleAttr())))
    return failure();
  return verifyAlongRow(*this, Format::Ragged);
}

LogicalResult ShiftOp::verify() {
  // C2.
  if (failed(verifyBetween(*this, "a distance", getDistanceAttr().getInt(),
                           -INT32_MAX, INT32_MAX)))
    return failure();
  return verifyAlongRow(*this, Format::Ragged);
}

//===----------------------------------------------------------------------===//
// TransposeOp, ReshapeOp and RepeatOp
//===----------------------------------------------------------------------===//

LogicalResult TransposeOp::verify() {
  VTensorType x = getX().getType();
  return verifyResult(*this, getX(), /*lines=*/x.getColumns(),
                      /*columns=*/x.getLines());
}

LogicalResult ReshapeOp::verify() {
  // C1.
  VTensorType x = getX().getType(), result = getType();
  if (x.getLines() * x.getColumns() != result.getLines() * result.getColumns())
    return emitOpError() << "expected a result with the "
                         << x.getLines() * x.getColumns() << " elements of a "
                         << x.getLines() << "x" << x.getColumns()
                         << " tile, but got " << result.getLines() << "x"
                         << result.getColumns();
  return verifyResult(*this, getX(), result.getLines(), result.getColumns());
}

LogicalResult RepeatOp::verify() {
  // C1.
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyBetween(*this, "an axis", axis, 1, 2)))
    return failure();
  // C2.
  int64_t lines = getX().getType().getLines(),
          columns = getX().getType().getColumns();
  int64_t &size = axis == 1 ? lines : columns;
  int64_t repeated = axis == 1 ? getType().getLines() : getType().getColumns();
  if (repeated % size != 0)
    return emitOpError() << "expected a result whose size on axis " << axis
                         << " is a multiple of " << size << ", but got "
                         << repeated;
  size = repeated;
  return verifyResult(*this, getX(), lines, columns);
}

//===----------------------------------------------------------------------===//
// StoreOp
//===----------------------------------------------------------------------===//

LogicalResult StoreOp::verify() {
  // C1.
  VTensorType pool = getPool().getType();
  if (failed(verifyPool(*this, pool)))
    return failure();
  // C2.
  return verifyTiles(*this, "a value", getValue().getType(), pool.getLines(),
                     pool.getColumns());
}

void StoreOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (hasFormat(getValue(), Format::Paged))
    effects.emplace_back(MemoryEffects::Read::get(), &getValueMutable());
  effects.emplace_back(MemoryEffects::Write::get(), &getPoolMutable());
}
