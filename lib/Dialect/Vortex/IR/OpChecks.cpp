//===- OpChecks.cpp - Checks that the ops' verifiers share ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "OpChecks.h"

using namespace mlir;
using namespace mlir::vortex;

bool mlir::vortex::hasFormat(Value value, Format format) {
  auto type = dyn_cast<VTensorType>(value.getType());
  return type && type.getFormat() == format;
}

LogicalResult mlir::vortex::verifyTiles(Operation *op, StringRef what,
                                        VTensorType type, int64_t lines,
                                        int64_t columns) {
  if (type.getLines() != lines || type.getColumns() != columns)
    return op->emitOpError()
           << "expected " << what << " with " << lines << "x" << columns
           << " tiles, but got " << type.getLines() << "x" << type.getColumns();
  return success();
}

LogicalResult mlir::vortex::verifyFormat(Operation *op, StringRef what,
                                         VTensorType type, Format format) {
  if (type.getFormat() != format)
    return op->emitOpError()
           << "expected a " << stringifyFormat(format) << " " << what
           << ", but got a " << stringifyFormat(type.getFormat()) << " one";
  return success();
}

LogicalResult mlir::vortex::verifyResult(Operation *op, ValueRange operands,
                                         int64_t lines, int64_t columns) {
  auto type = cast<VTensorType>(op->getResult(0).getType());
  if (failed(verifyTiles(op, "a result", type, lines, columns)))
    return failure();

  bool allBatched = llvm::all_of(
      operands, [](Value value) { return hasFormat(value, Format::Batched); });
  if (type.getFormat() != (allBatched ? Format::Batched : Format::Ragged))
    return op->emitOpError()
           << (allBatched
                   ? "expected a batched result, since every operand is batched"
                   : "expected a ragged result, since not every operand is "
                     "batched")
           << ", but got a " << stringifyFormat(type.getFormat()) << " one";
  return success();
}

LogicalResult mlir::vortex::verifySameColumns(Operation *op, VTensorType x,
                                              VTensorType y) {
  if (x.getColumns() != y.getColumns())
    return op->emitOpError()
           << "expected operands with the same number of columns, but got "
           << x.getColumns() << " and " << y.getColumns();
  return success();
}

LogicalResult mlir::vortex::verifyPool(Operation *op, VTensorType type) {
  return verifyFormat(op, "operand", type, Format::Paged);
}

LogicalResult mlir::vortex::verifyTokenLines(Operation *op, VTensorType pool,
                                             PageTableType table) {
  if (pool.getLines() != table.getPageSize())
    return op->emitOpError()
           << "expected tiles with one line for each of a page's "
           << table.getPageSize() << " tokens, but got " << pool.getLines()
           << " lines";
  return success();
}

LogicalResult mlir::vortex::verifySlots(Operation *op, RankedTensorType slots) {
  Type element = slots.getElementType();
  if (slots.getRank() != 1 || !slots.isDynamicDim(0) || slots.getEncoding() ||
      !(element.isSignlessInteger(32) || element.isSignlessInteger(64)))
    return op->emitOpError() << "expected slots of type 'tensor<?xi32>' or "
                                "'tensor<?xi64>', but got "
                             << slots;
  return success();
}

LogicalResult mlir::vortex::verifyBetween(Operation *op, StringRef name,
                                          int64_t value, int64_t lowest,
                                          int64_t highest) {
  if (value < lowest || value > highest)
    return op->emitOpError() << "expected " << name << " between " << lowest
                             << " and " << highest << ", but got " << value;
  return success();
}

LogicalResult mlir::vortex::verifyScale(Operation *op, FloatAttr scale) {
  if (scale && !scale.getValue().isFinite())
    return op->emitOpError()
           << "expected a finite scale, but got " << scale.getValueAsDouble();
  return success();
}
