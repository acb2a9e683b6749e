//===- DenseTiles.cpp - Tile sizes for dense kernels ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DenseTiles.h"

#include "Schedule/Footprint.h"
#include "vortex/Dialect/Tile/Utils/Groups.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

namespace {
struct MatrixTile {
  int64_t m, n, k;
};

/// 2 x 4 x 2 instructions, whose operands are loads of 16 bytes.
constexpr MatrixTile kMmaTile{32, 32, 32};
/// 8 x 8 sums in each lane.
constexpr MatrixTile kGpuFmaTile{32, 64, 4};
/// Eight of AVX2's sixteen registers, which hide the latency of two FMA units.
constexpr MatrixTile kCpuTile{4, 16, 8};

constexpr int64_t kMaxRowsOfGroups = 16;

/// Bounds for any other op: on its points, and on those along one line.
struct Limits {
  int64_t points, line;
};
constexpr Limits kGpuLimits{512, 128};
constexpr Limits kCpuLimits{256, 128};
/// Each line that the CPU loads or saves costs a branch, however short it is.
constexpr int64_t kMaxCpuLines = 16;
} // namespace

SmallVector<int64_t> tile::chooseDenseTile(const KernelAxes &axes,
                                           const Target &target, bool useMma) {
  SmallVector<int64_t> tile(axes.sizes.size(), 1);
  auto canGrow = [&](unsigned axis, int64_t limit) {
    int64_t size = axes.sizes[axis];
    return tile[axis] < limit &&
           (ShapedType::isDynamic(size) || tile[axis] < size);
  };

  // A group of columns takes a tile of its own, which leaves room for few rows.
  SmallVector<bool> isFixed(tile.size(), false);
  int64_t mostRows = INT64_MAX;
  for (auto use : axes.computations) {
    int64_t group = getGroupSize(use.op);
    if (group == 0 || axes.sizes[use.axes.back()] == 1)
      continue;
    tile[use.axes.back()] = group;
    isFixed[use.axes.back()] = true;
    mostRows = kMaxRowsOfGroups;
  }

  // Products of matrices come next, and fix the axes that they run along.
  for (auto use : axes.computations) {
    if (!isSumOfProducts(use.op) && !isSumOfIntegerProducts(use.op))
      continue;
    std::optional<MatrixLoops> loops =
        MatrixLoops::get(use.op.getIndexingMapsArray(), use.select(axes.sizes));
    if (!loops)
      continue;
    MatrixTile wanted = target.isGpu() ? kGpuFmaTile : kCpuTile;
    if (useMma && explainMissingMma(use.op).empty())
      wanted = kMmaTile;
    for (auto [loop, size] :
         {std::pair(loops->m, std::min(wanted.m, mostRows)),
          std::pair(loops->n, wanted.n), std::pair(loops->k, wanted.k)})
      while (!isFixed[use.axes[loop]] && canGrow(use.axes[loop], size))
        tile[use.axes[loop]] *= 2;
    for (unsigned axis : use.axes)
      isFixed[axis] = true;
  }

  Limits limits = target.isGpu() ? kGpuLimits : kCpuLimits;
  auto grow = [&](unsigned axis, int64_t limit) {
    auto isFull = [&](const auto &use) {
      return llvm::is_contained(use.axes, axis) &&
             llvm::product_of(use.select(tile)) >= limits.points;
    };
    auto hasAllLines = [&](const auto &use) {
      return !target.isGpu() && llvm::is_contained(use.axes, axis) &&
             axis != use.axes.back() &&
             llvm::product_of(use.select(tile)) / tile[use.axes.back()] >=
                 kMaxCpuLines;
    };
    auto stopsTransfer = [&](const auto &use) {
      return isFull(use) || hasAllLines(use);
    };
    if (isFixed[axis] || !canGrow(axis, limit) ||
        llvm::any_of(axes.computations, isFull) ||
        llvm::any_of(axes.loads, stopsTransfer) ||
        llvm::any_of(axes.saves, stopsTransfer))
      return false;
    tile[axis] *= 2;
    return true;
  };

  // Lines of whole matrices grow together; a row beside them has no say.
  SetVector<unsigned> lines;
  auto getRealAxes = [&](const auto &use) {
    return llvm::filter_to_vector(
        use.axes, [&](unsigned axis) { return axes.sizes[axis] != 1; });
  };
  size_t rank = 1;
  for (const auto &use : axes.loads)
    rank = std::max(rank, std::min<size_t>(getRealAxes(use).size(), 2));
  auto addLine = [&](const auto &use) {
    if (auto real = getRealAxes(use); real.size() >= rank)
      lines.insert(real.back());
  };
  llvm::for_each(axes.loads, addLine);
  llvm::for_each(axes.saves, addLine);
  for (bool hasGrown = true; std::exchange(hasGrown, false);)
    for (unsigned axis : lines)
      hasGrown |= grow(axis, limits.line);
  for (unsigned axis : llvm::reverse(llvm::seq<unsigned>(tile.size())))
    while (!lines.contains(axis) && grow(axis, limits.points))
      ;
  return tile;
}
