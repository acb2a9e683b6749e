//===- CacheHints.cpp - What a matmul asks of L2 --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CacheHints.h"

#include "Variants.h"
#include "vortex/Dialect/Tile/IR/StageRing.h"

#include <cmath>

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Memory is fastest in runs of 256 bytes, but fetching them delays the first
/// stage. That pays for lines of more bytes than this.
static constexpr double kShortLineBytes = 8 << 10;
/// How much of A stays in an H100's L2 from wave to wave if the rest makes
/// room. Below half of that, it stays anyway.
static constexpr double kKeptBytes = 16 << 20;
/// A result of so many elements is gone from L2 before the next kernel reads
/// it.
static constexpr double kManyResults = 16 << 20;

/// A dynamic size is taken to be large.
static double measure(int64_t size) {
  return ShapedType::isDynamic(size) ? INFINITY : static_cast<double>(size);
}

CacheHints CacheHints::get(const StageGroup &group, const MatmulConfig &config,
                           const Target &target) {
  FillStageOp left = group.fills.front(), right = group.fills.back();
  StageMatmulOp matmul = group.matmuls.front();
  MemRefType a = left.getBuffer().getType(), b = right.getBuffer().getType();
  double m = measure(a.getDimSize(a.getRank() - 2));
  if (auto rows = left->getParentOfType<KernelOp>()->getAttrOfType<IntegerAttr>(
          kMostRowsAttrName))
    m = measure(rows.getInt());
  double n =
      measure(b.getDimSize(b.getRank() - (matmul.getTransposeB() ? 2 : 1)));
  double lineBytes = measure(a.getShape().back()) * measure(getElementBytes(a));

  CacheHints hints;
  // With one row of tiles, memory sets the pace, and no two blocks ask for the
  // same bytes. What is fetched ahead must last until its own step.
  if (m <= measure(config.block.m)) {
    hints.prefetchesRight = true;
    hints.evictsRight = StageRing(right.getRing().getType()).getPanels() > 1;
    return hints;
  }

  // A single wave is done with B at once, and is better off keeping its sums.
  // But on long lines only partial sums are worth more than fetching ahead. Of
  // several waves, the next one reads the same band of A again.
  bool isLong = lineBytes > kShortLineBytes;
  double tiles = std::ceil(m / measure(config.block.m)) *
                 std::ceil(n / measure(config.block.n)) *
                 measure(config.partitions);
  double bandBytes =
      std::min(m, measure(config.tileOrder * config.block.m)) * lineBytes;
  bool isOneWave = tiles <= measure(target.typicalProcessors);
  bool keepsSums = isOneWave && n >= m && (!isLong || config.partitions > 1);
  bool keepsBand = !isOneWave && bandBytes > kKeptBytes / 2 &&
                   bandBytes <= kKeptBytes && n * lineBytes >= bandBytes;
  hints.evictsRight = a.getRank() == 2 && (keepsSums || keepsBand);
  hints.evictsResult = hints.evictsRight && keepsBand && std::isfinite(m * n) &&
                       m * n >= kManyResults;
  hints.fetchesAhead = !hints.evictsRight && isLong;
  return hints;
}
