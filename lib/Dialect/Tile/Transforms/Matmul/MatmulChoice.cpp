//===- MatmulChoice.cpp - Fill in what a config leaves open ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MatmulConfig.h"

#include "vortex/Dialect/Tile/IR/StageRing.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// More stages than this hide no more latency.
static constexpr int64_t kUsefulStages = 8;
/// A wave of blocks then covers a roughly square part of the result.
static constexpr int64_t kBandRows = 2048;
/// An input of up to this many bytes stays in L2 while the other streams by.
static constexpr int64_t kCachedBytes = 8 << 20;
/// Up to this many lines of the other input, reading bytes costs more than
/// multiplying them, so they are better widened in registers than repacked.
static constexpr int64_t kMostLinesBesideBytes = 128;

/// Whether wgmma is the back end for `config`, which has no `mma`.
static bool prefersWgmma(const MatmulConfig &config,
                         const MatmulProblem &problem, const Target &target) {
  const MatmulTypes &types = problem.types;
  MatmulSizes block = config.block, warp = config.warp;
  int64_t beside =
      types.rhs == types.factor ? problem.sizes.n : problem.sizes.m;
  if (!target.hasWgmma() || types.usesFma() ||
      (types.widensBytes() && config.getClusterSize() == 1 &&
       assumeSize(beside) <= kMostLinesBesideBytes))
    return false;
  return (!warp.m || (warp.m == 64 && warp.n == block.n)) && block.m >= 64 &&
         (!block.k || block.k >= getShortestStage(types, true));
}

/// Blocks with consecutive numbers fetch what they share far more cheaply than
/// others. So where one input is small, they go along it and share the other.
static int64_t chooseTileOrder(const MatmulConfig &config,
                               const MatmulProblem &problem) {
  int64_t usual = std::max<int64_t>(kBandRows / config.block.m, 1);
  if (!config.usesWgmma())
    return usual;
  auto [m, n, k] = problem.sizes;
  auto isSmall = [&, k = k](int64_t lines) {
    return ShapedType::isStatic(lines) &&
           (lines <= kBandRows ||
            (k > 0 && lines <= kCachedBytes / k /
                                   problem.types.getNarrowestBytes(true)));
  };
  if (isSmall(n) && n < assumeSize(m))
    return 1;
  if (m <= kBandRows)
    return usual;
  int64_t rows = llvm::divideCeilSigned(m, config.block.m);
  if (isSmall(m))
    return std::min(rows, MatmulConfigAttr::kMaxTileOrder);
  // A low last band would read all of B for a few rows.
  return llvm::divideCeilSigned(rows, (rows + usual / 2) / usual);
}

/// Completes `config`, whose block has at least its M and N.
static MatmulConfig fillIn(MatmulConfig config, const MatmulProblem &problem,
                           const Target &target) {
  const MatmulTypes &types = problem.types;
  MatmulSizes &block = config.block;
  if (!config.mma.m)
    config.mma =
        getInstruction(types, prefersWgmma(config, problem, target), block.n);
  bool wgmma = config.usesWgmma();

  bool choosesK = !block.k && !config.warp.k;
  if (!block.k && config.warp.k) {
    block.k = config.warp.k;
  } else if (!block.k) {
    // A stage is worth its barriers from about 24 KB, and three must fit.
    block.k = StageRing::kMaxPanelBytes / types.getNarrowestBytes(wgmma);
    bool grows = wgmma || (block.m <= 32 && !types.usesFma());
    int64_t longest = std::min<int64_t>(wgmma ? 2 * block.k : 256,
                                        assumeSize(problem.sizes.k));
    while (grows && config.getStageBytes(types) < 24576 && block.k < longest)
      block.k *= 2;
    // FMAs, and a large tile of widened bytes, unroll into more instructions.
    bool isLong = types.usesFma() ||
                  (block.k > 4 * config.mma.k && block.m * block.n > 8192);
    if (!wgmma && (isLong || 3 * config.getStageBytes(types) >
                                 target.maxSharedBytesPerBlock))
      block.k /= 2;
    // Stages that are asked for are made short enough to fit.
    while (block.k > getShortestStage(types, wgmma) &&
           config.stages * config.getStageBytes(types) >
               target.maxSharedBytesPerBlock)
      block.k /= 2;
  }
  // An FMA's operands take as many registers as a whole fragment of an MMA's.
  int64_t widest = types.usesFma() ? 32 : 64;
  if (problem.isCrowded)
    widest = 16;
  // With few rows, only many warps side by side hide each other's latencies.
  if (block.m <= 32)
    widest = std::clamp<int64_t>(block.m * block.n / 128, 16, widest);
  if (!config.warp.m && wgmma)
    config.warp = {64, block.n, block.k};
  else if (!config.warp.m && problem.groupColumns != 0 &&
           block.n >= problem.groupColumns)
    config.warp = {16, problem.groupColumns, block.k};
  else if (!config.warp.m)
    config.warp = {std::clamp<int64_t>(block.m / 2, 16, 64),
                   std::clamp<int64_t>(block.n / 2, 16, widest), block.k};
  // A warp's stage is unrolled, so its operands bound the compile time.
  constexpr int64_t kMostOperands = 9216;
  while (choosesK && !wgmma &&
         (config.warp.m + config.warp.n) * block.k > kMostOperands &&
         block.k > getShortestStage(types, wgmma))
    config.warp.k = block.k /= 2;
  if (!config.tileOrder)
    config.tileOrder = chooseTileOrder(config, problem);
  if (!config.stages) {
    config.stages = wgmma ? kUsefulStages : kUsefulStages / 2;
    while (config.stages > 2 &&
           config.getSharedBytes(types) > target.maxSharedBytesPerBlock)
      --config.stages;
  }
  // Four warps cannot hide their own latencies.
  if (!wgmma && config.getNumWarps() <= 4 &&
      2 * (config.getSharedBytes(types) + MatmulConfig::kBarrierBytes) <=
          target.sharedBytesPerProcessor)
    config.blocksPerProcessor = 2;
  return config;
}

static SmallVector<MatmulSizes> listBlocks(const MatmulProblem &problem,
                                           const Target &target) {
  // Widths between the powers of two even out the waves of a known result.
  bool fitsWaves = target.hasWgmma() &&
                   ShapedType::isStaticShape(
                       {problem.batch, problem.sizes.m, problem.sizes.n});
  // Sixteen warps leave too few registers for the operands of FMAs.
  int64_t widest = problem.isCrowded ? 64 : problem.types.usesFma() ? 128 : 256;
  SmallVector<MatmulSizes> blocks;
  for (int64_t m = problem.isCrowded ? 64 : 128; m >= 16; m /= 2)
    for (int64_t n = widest; n >= 16; n -= 16)
      if (llvm::isPowerOf2_64(n) ||
          (fitsWaves && m >= MatmulConfig::kWarpgroupRows))
        blocks.push_back({m, n, 0});
  return blocks;
}

static SmallVector<int64_t> listPartitions(const MatmulProblem &problem,
                                           MatmulSizes block,
                                           const Target &target) {
  // The workspace grows with M and N, so a dynamic one is split only on
  // request.
  if (!problem.canSplitK || problem.sizes.m <= 0 || problem.sizes.n <= 0)
    return {1};
  SmallVector<int64_t> counts{1, 2, 4, 8, 16, 32, 64};
  auto oneWave =
      static_cast<int64_t>(static_cast<double>(target.typicalProcessors) /
                           std::max(countTiles(problem, block), 1.0));
  if (oneWave > 1 && oneWave < counts.back() && !llvm::isPowerOf2_64(oneWave))
    counts.push_back(oneWave);
  return counts;
}

/// The Ks of a stage that are worth an estimate beside that of `usual`.
static SmallVector<int64_t> listOtherDepths(const MatmulConfig &usual,
                                            const MatmulProblem &problem) {
  SmallVector<int64_t> depths;
  if (!usual.usesWgmma())
    return depths;
  if (usual.block.k > getShortestStage(problem.types, /*wgmma=*/true))
    depths.push_back(usual.block.k / 2);
  // The ring must keep four slots.
  if (usual.stages == kUsefulStages &&
      usual.block.k < assumeSize(problem.sizes.k))
    depths.push_back(usual.block.k * 2);
  return depths;
}

/// The completions of `given` that the choice is made among.
static SmallVector<MatmulConfig> listCandidates(const MatmulConfig &given,
                                                const MatmulProblem &problem,
                                                const Target &target) {
  SmallVector<MatmulConfig> candidates;
  MatmulConfig partial = given;
  for (MatmulSizes block : given.block.m ? SmallVector<MatmulSizes>{given.block}
                                         : listBlocks(problem, target)) {
    partial.block = block;
    for (int64_t partitions : given.partitions
                                  ? SmallVector<int64_t>{given.partitions}
                                  : listPartitions(problem, block, target)) {
      partial.partitions = partitions;
      MatmulConfig usual = fillIn(partial, problem, target);
      candidates.push_back(usual);
      if (given.block.k || given.warp.k)
        continue;
      MatmulConfig other = partial;
      for (int64_t depth : listOtherDepths(usual, problem)) {
        other.block.k = depth;
        candidates.push_back(fillIn(other, problem, target));
      }
    }
  }
  return candidates;
}

SmallVector<MatmulConfig, 0>
MatmulConfig::listPromising(const MatmulProblem &problem,
                            const Target &target) {
  constexpr double kMostOverBest = 1.75;
  auto estimate = [&](const MatmulConfig &config) {
    return estimateCycles(config, problem, target);
  };
  SmallVector<MatmulConfig, 0> configs = listCandidates({}, problem, target);
  llvm::erase_if(configs, [&](const MatmulConfig &config) {
    return !findFault(config, problem, target).empty();
  });
  llvm::sort(configs, [&](const MatmulConfig &x, const MatmulConfig &y) {
    return estimate(x) < estimate(y);
  });
  while (!configs.empty() &&
         estimate(configs.back()) > kMostOverBest * estimate(configs.front()))
    configs.pop_back();
  return configs;
}

FailureOr<MatmulConfig> MatmulConfig::complete(MatmulConfigAttr given,
                                               const MatmulProblem &problem,
                                               const Target &target,
                                               Location loc) {
  MatmulConfig partial;
  if (given) {
    partial = getPartial(given);
    if (partial.partitions > 1 && !problem.canSplitK)
      return emitError(loc)
             << "config has k_partitions = " << partial.partitions
             << ", but the size of the result is not known from the arguments";
  }

  std::optional<MatmulConfig> best;
  std::tuple<bool, bool, double> bestRank;
  std::string firstFault;
  for (const MatmulConfig &config : listCandidates(partial, problem, target)) {
    std::string fault = findFault(config, problem, target);
    if (firstFault.empty())
      firstFault = fault;
    if (!fault.empty())
      continue;
    bool cutsGroups =
        problem.groupColumns != 0 && config.warp.n != problem.groupColumns;
    // The estimates of the two back ends are not fitted to each other.
    std::tuple rank(cutsGroups, !config.usesWgmma(),
                    estimateCycles(config, problem, target));
    if (!best || rank < bestRank) {
      best = config;
      bestRank = rank;
    }
  }
  if (!best)
    return emitError(loc) << "config " << firstFault;
  return *best;
}
