//===- Lowering.h - Upstream's conversions to LLVM ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_CONVERSION_LLVMCOMMON_LOWERING_H
#define VORTEX_CONVERSION_LLVMCOMMON_LOWERING_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::vortex {

/// Converts types for code that runs on the host.
struct HostTypeConverter : LLVMTypeConverter {
  explicit HostTypeConverter(MLIRContext *context);
};

/// Lowers everything inside `root` with `patterns` and upstream's conversions
/// of affine, arith, math, memref, scf, ub and vector. Reports the first op
/// that does not end up in one of `dialects`.
LogicalResult lowerToLLVM(Operation *root, const LLVMTypeConverter &converter,
                          RewritePatternSet patterns,
                          ArrayRef<StringRef> dialects);

} // namespace mlir::vortex

#endif // VORTEX_CONVERSION_LLVMCOMMON_LOWERING_H
