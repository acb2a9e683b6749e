//===- Patterns.h - Patterns for floats -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_LEGALIZEKERNELS_PATTERNS_H
#define VORTEX_LIB_CONVERSION_LEGALIZEKERNELS_PATTERNS_H

#include "vortex/Target/Target.h"

#include "mlir/IR/PatternMatch.h"

namespace mlir::vortex {

/// Adds patterns that leave only those ops on bf16 and fp8 that `target` does
/// well.
void populateNarrowFloatPatterns(RewritePatternSet &patterns,
                                 const Target &target);

/// Adds patterns that build `exp`, `erf` and `tanh` on a GPU from its own
/// `exp2` and reciprocal.
void populateFastMathPatterns(RewritePatternSet &patterns,
                              const Target &target);

/// Adds patterns that multiply by a reciprocal, where a function beside the
/// division is less exact than that. A GPU's own division has a branch for each
/// element. They must run before such functions are expanded.
void populateFastDivisionPatterns(RewritePatternSet &patterns);

/// Adds patterns that build the functions for which upstream has no formula
/// that holds over all of `f32`.
void populateElementaryFunctionPatterns(RewritePatternSet &patterns);

/// Whether `op` is one instruction on a GPU: an `exp2`, or a `tanh` that may be
/// approximate.
bool isSpecialFunction(Operation *op);

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_LEGALIZEKERNELS_PATTERNS_H
