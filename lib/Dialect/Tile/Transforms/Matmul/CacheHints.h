//===- CacheHints.h - What a matmul asks of L2 ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_CACHEHINTS_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_CACHEHINTS_H

#include "MatmulConfig.h"
#include "StageGroups.h"

namespace mlir::vortex::tile {

/// How a kernel's copies by TMA treat L2. No hint changes a result, and a
/// kernel without a config has these defaults.
struct CacheHints {
  /// `group` holds the fills of A and of B for `config`.
  static CacheHints get(const StageGroup &group, const MatmulConfig &config,
                        const Target &target);

  /// Whether a slot with lines of 128 bytes has the next step's fetched along.
  bool fetchesAhead = true;
  /// Whether the start of B is fetched while the kernel before still runs.
  bool prefetchesRight = false;
  /// Whether B and the result are the first to leave when L2 needs room.
  bool evictsRight = false, evictsResult = false;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_MATMUL_CACHEHINTS_H
