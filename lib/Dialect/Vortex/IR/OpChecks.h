//===- OpChecks.h - Checks that the ops' verifiers share ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_VORTEX_IR_OPCHECKS_H
#define VORTEX_LIB_DIALECT_VORTEX_IR_OPCHECKS_H

#include "vortex/Dialect/Vortex/IR/VortexOps.h"

namespace mlir::vortex {

bool hasFormat(Value value, Format format);

/// `what` is "a result", say.
LogicalResult verifyTiles(Operation *op, StringRef what, VTensorType type,
                          int64_t lines, int64_t columns);

/// `what` is "result", say.
LogicalResult verifyFormat(Operation *op, StringRef what, VTensorType type,
                           Format format);

/// Checks the declared result against the inferred tile shape, and against the
/// format that R2 gives for `operands`.
LogicalResult verifyResult(Operation *op, ValueRange operands, int64_t lines,
                           int64_t columns);

LogicalResult verifySameColumns(Operation *op, VTensorType x, VTensorType y);
LogicalResult verifyPool(Operation *op, VTensorType type);

/// Checks that a pool has a line for each token of a page.
LogicalResult verifyTokenLines(Operation *op, VTensorType pool,
                               PageTableType table);

LogicalResult verifySlots(Operation *op, RankedTensorType slots);

LogicalResult verifyBetween(Operation *op, StringRef name, int64_t value,
                            int64_t lowest, int64_t highest);

/// Checks an attribute that counts pages.
inline LogicalResult verifyCount(Operation *op, StringRef name,
                                 uint64_t value) {
  return verifyBetween(op, name, static_cast<int64_t>(value), 0, INT32_MAX);
}

LogicalResult verifyScale(Operation *op, FloatAttr scale);

} // namespace mlir::vortex

#endif // VORTEX_LIB_DIALECT_VORTEX_IR_OPCHECKS_H
