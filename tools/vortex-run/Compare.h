//===- Compare.h - Outputs against expected values ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_TOOLS_VORTEX_RUN_COMPARE_H
#define VORTEX_TOOLS_VORTEX_RUN_COMPARE_H

#include "HostTensor.h"

namespace vortex::tools {

struct Comparison {
  bool passed;
  /// The error and its limit, or what differs.
  std::string report;
};

/// Limits on the relative error of an F32 result.
constexpr double kPagedLimit = 1e-5, kDenseLimit = 1e-4,
                 kDenseCoarseLimit = 1e-3, kAttentionLimit = 1e-2;

/// What a program does that its limits depend on, and that no signature shows.
struct Roundings {
  explicit Roundings(llvm::StringRef source);

  bool usesTF32, attends, computesPools;
};

/// Compares by the rule for `got`'s type. `want` may have another type of the
/// same kind, such as F64.
///
/// - I32, I64, and any tensor if `exact` is set, must be equal.
/// - fp8 and I8 elements must be within one step of their type.
/// - Otherwise `norm(got - want) / norm(want)` is limited to `limitF32` for
///   F32, and to at least 5e-3 for 16 bits.
///
/// NaN matches only NaN, and an infinity only itself.
Comparison compareTensors(const HostTensor &got, const HostTensor &want,
                          bool exact, double limitF32 = kPagedLimit);

} // namespace vortex::tools

#endif // VORTEX_TOOLS_VORTEX_RUN_COMPARE_H
