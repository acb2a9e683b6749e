//===- MatmulCost.cpp - How long a matmul takes with a config -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The constants are an H100's, in cycles and in bytes for each cycle. They are
// fitted to the times of many configs on random shapes, and only rank configs:
// what all launches cost alike is left out.

#include "MatmulConfig.h"

#include "vortex/Dialect/Tile/IR/StageRing.h"

#include <cmath>

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

static double real(int64_t x) { return static_cast<double>(x); }

/// The time of units that work at once. The slowest rules, but the others still
/// count when they are close: the less so, the higher the `power`.
static double overlap(double power, std::initializer_list<double> times) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, power);
  return std::pow(sum, 1 / power);
}

namespace {
/// How a config cuts a problem, which is all that an estimate depends on.
struct Cut {
  Cut(const MatmulConfig &config, const MatmulProblem &problem,
      const Target &target);

  /// The staged bytes of so many lines of each input, in one step.
  double countStepBytes(double rows, double columns) const {
    return real(config.block.k) * (rows * leftBytes + columns * rightBytes);
  }
  /// What a step loads, and what its products then read of shared memory.
  double countLoadedBytes() const {
    return countStepBytes(std::min(real(config.block.m), m),
                          std::min(real(config.block.n), n));
  }
  double countReadBytes(int64_t rows, int64_t columns) const {
    return sums / real(rows * columns) *
           countStepBytes(real(rows), real(columns));
  }
  /// The cycles of a step's products, at `rate` sums for each cycle and K of an
  /// instruction.
  double countProductCycles(double rate) const {
    return real(config.block.k) * sums / (real(config.mma.k) * rate);
  }
  bool isSplit() const { return config.partitions > 1; }

  const MatmulConfig &config;
  const MatmulTypes &types;
  double m, n, k;
  /// The bytes of a staged element of each input.
  double leftBytes, rightBytes;
  /// The sums in a tile, and the tiles down and across a matrix.
  double sums, down, across;
  double batch, parts;
  double processors, waves, blocks;
  /// The steps of a block, in all its tiles.
  double steps;
};
} // namespace

Cut::Cut(const MatmulConfig &config, const MatmulProblem &problem,
         const Target &target)
    : config(config), types(problem.types),
      m(real(assumeSize(problem.sizes.m))),
      n(real(assumeSize(problem.sizes.n))),
      k(real(assumeSize(problem.sizes.k))),
      leftBytes(real(types.getStagedBytes(types.lhs, config.usesWgmma()))),
      rightBytes(real(types.getStagedBytes(types.rhs, config.usesWgmma()))),
      sums(real(config.block.m * config.block.n)),
      down(std::ceil(m / real(config.block.m))),
      across(std::ceil(n / real(config.block.n))),
      batch(std::max(countTiles(problem, config.block) / (down * across), 1.0)),
      parts(real(config.partitions)),
      processors(real(target.typicalProcessors)) {
  double tiles = batch * down * across * parts;
  waves = std::ceil(tiles / processors);
  blocks = std::ceil(tiles / waves);
  steps = waves * std::ceil(k / real(config.block.k) / parts);
}

//===----------------------------------------------------------------------===//
// mma.sync and FMAs
//===----------------------------------------------------------------------===//

static double estimateMmaSync(const Cut &cut) {
  // From memory to the chip, from L2 to one multiprocessor, and from its shared
  // memory.
  constexpr double kMemoryRate = 1730, kCopyRate = 48, kSharedRate = 128;
  // A tile's epilogue takes some cycles to start, and then one for so many
  // sums. The last one takes longer, as no product hides it.
  constexpr double kEpilogueCycles = 200, kEpilogueRate = 32,
                   kLastEpilogueRate = 14;
  // The same for the kernel that adds the sums of partitions.
  constexpr double kMergeCycles = 1500, kMergeRate = 270;

  // The warps that multiply also move the data, which only half hides behind
  // the products. Two stages leave no copy in flight at a wait.
  MatmulSizes warp = cut.config.warp;
  double moves = cut.countReadBytes(warp.m, warp.n) / kSharedRate +
                 cut.countLoadedBytes() / kCopyRate;
  double step =
      (cut.countProductCycles(cut.types.usesFma() ? 128 : 64) + moves / 2) *
      (cut.config.stages == 2 ? 1.5 : 1);
  double inputs = cut.k * (cut.m * cut.leftBytes + cut.n * cut.rightBytes);
  double loops = overlap(4, {cut.steps * step, inputs / kMemoryRate});

  // Partial sums have twice the bytes of a usual result.
  double epilogues =
      cut.waves * (kEpilogueCycles +
                   (cut.isSplit() ? 2 : 1) * cut.sums / kEpilogueRate) +
      cut.sums / kLastEpilogueRate;
  double merge =
      cut.isSplit() ? kMergeCycles + cut.parts * cut.m * cut.n / kMergeRate : 0;
  return loops + epilogues + merge;
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

static constexpr double kWgmmaRate = 128;

/// What the tiles save: partial sums of four bytes, or a usual result of two.
static double countSavedBytes(const Cut &cut) {
  return cut.batch * cut.m * cut.n * (cut.isSplit() ? 4 * cut.parts : 2);
}

/// What is read of the inputs, if `blocks` with consecutive numbers read only
/// once what they have in common. Gives the bytes of A and of B.
static std::pair<double, double> countTraffic(const Cut &cut, double blocks) {
  double band = cut.down / std::ceil(cut.down / real(cut.config.tileOrder));
  blocks = std::min(blocks, cut.down * cut.across);
  double rows = std::min(blocks, std::max(band, blocks / cut.across));
  double columns = blocks / rows;
  return {cut.batch * cut.m * cut.k * cut.leftBytes * cut.across / columns,
          cut.batch * cut.n * cut.k * cut.rightBytes * cut.down / rows};
}

/// The cycles of one step on a multiprocessor whose operands come in time.
static double estimateStep(const Cut &cut) {
  // Shared memory takes TMA's writes as well as wgmma's reads.
  constexpr double kSharedRate = 142;
  // TMA takes some cycles to start a stage.
  constexpr double kStageCycles = 215, kTmaRate = 442;
  // A warpgroup waits for its fp8 sums and adds them, while only another one
  // can keep the tensor cores busy.
  constexpr double kPromotionCycles = 104, kLonePromotion = 1.41;

  MatmulSizes mma = cut.config.mma;
  double products = cut.countProductCycles(kWgmmaRate);
  if (cut.types.isFp8())
    products = kPromotionCycles +
               products * (cut.config.block.m == mma.m ? kLonePromotion : 1);
  double loaded = cut.countLoadedBytes();
  return std::max({products,
                   (cut.countReadBytes(mma.m, mma.n) + loaded) / kSharedRate,
                   kStageCycles + loaded / kTmaRate});
}

/// The cycles in which memory and L2 deliver the operands of all steps.
static double estimateSupply(const Cut &cut) {
  // Memory is slower by up to this share when fewer blocks ask.
  constexpr double kMemoryRate = 1920, kFewBlocks = 0.14;
  // Blocks of a wave that want the same bytes still compete for them, unless
  // they are a pair. This is how far that counts, between 0 and 1.
  constexpr double kCompetition = 0.28;
  // The cost of a B that pushes other data out of L2, of a byte that is saved
  // during the loops, and the gain from one that is prefetched.
  constexpr double kLingering = 1.05, kSaved = 0.53, kPrefetched = 0.27;
  // So many consecutive blocks share a path to L2, which merges their requests.
  constexpr double kNeighbours = 8, kCacheRate = 8080;
  // The time from a slot's release until it is full again.
  constexpr double kLatencyCycles = 581, kLatencyRate = 107;

  auto blend = [&](double wave, double pairs) {
    return wave * std::pow(std::max(pairs / wave, 1.0), kCompetition);
  };
  auto [waveLeft, waveRight] = countTraffic(cut, cut.blocks);
  auto [pairLeft, pairRight] = countTraffic(cut, 2);
  double right = blend(waveRight, pairRight);
  bool isOneRow = cut.down == 1;
  if (!isOneRow ||
      real(cut.config.block.k) * cut.rightBytes <= StageRing::kMaxPanelBytes)
    right *= kLingering;
  if (isOneRow && !cut.isSplit())
    right -= kPrefetched *
             std::min(cut.blocks * MatmulConfig::kPrefetchBytes, waveRight);
  double saved = kSaved * countSavedBytes(cut) * (cut.waves - 1) / cut.waves;
  double memory = (blend(waveLeft, pairLeft) + right + saved) / kMemoryRate *
                  (1 + kFewBlocks * (1 - cut.blocks / cut.processors));

  auto [nearLeft, nearRight] = countTraffic(cut, kNeighbours);
  double stages = std::max(real(cut.config.stages), 2.0);
  double latency = (kLatencyCycles + cut.countLoadedBytes() / kLatencyRate) *
                   std::max(cut.steps - stages, 0.0) / (stages - 1);
  return overlap(1.5, {memory, (nearLeft + nearRight) / kCacheRate, latency});
}

/// The cycles of the epilogues that no product hides.
static double estimateEpilogues(const Cut &cut) {
  // These are for each row, which is saved in pieces of 128 bytes. A warp has
  // two slots, so it waits before any further piece. Nothing hides the last
  // tile.
  constexpr double kPieceCycles = 1.45, kWaitCycles = 2.75,
                   kLastPieceCycles = 4.37;
  // A tile that is narrower than a piece is stored straight from registers.
  constexpr double kDirectStores = 3.05;
  constexpr double kSaveRate = 3070;

  double rows = real(cut.config.block.m);
  double pieces = real(cut.config.block.n) / (cut.isSplit() ? 32 : 64);
  pieces = pieces < 1 ? kDirectStores * pieces : std::ceil(pieces);
  double hidden =
      kPieceCycles * pieces + kWaitCycles * std::max(pieces - 2, 0.0);
  return (cut.waves - 1) * rows * hidden +
         std::min(rows, cut.m) * pieces * kLastPieceCycles +
         countSavedBytes(cut) / cut.waves / kSaveRate;
}

/// The cycles of the kernel that adds the sums of partitions.
static double estimateMerge(const Cut &cut) {
  constexpr double kStartCycles = 1720, kPartCycles = 20.4, kRate = 5880;
  // Inputs of so many bytes push all partial sums out of L2.
  constexpr double kFlushingBytes = 1e8, kSpillRate = 1220;
  // Three warpgroups leave it no registers in which to start early.
  constexpr double kCrowdedCycles = 685;
  bool isCrowded = cut.config.block.m > MatmulConfig::kWarpgroupRows;
  double inputs =
      cut.batch * cut.k * (cut.m * cut.leftBytes + cut.n * cut.rightBytes);
  double spilled = std::min(inputs / kFlushingBytes, 1.0);
  return kStartCycles + (isCrowded ? kCrowdedCycles : 0) +
         kPartCycles * cut.parts +
         countSavedBytes(cut) * (1 / kRate + spilled / kSpillRate);
}

static double estimateWgmma(const Cut &cut) {
  // The next launch starts early only if it finds idle multiprocessors. That
  // matters less for a result of fewer sums than this.
  constexpr double kLateStartCycles = 578, kManySums = 1.3e5;
  // The last step's products follow the last load.
  double cycles =
      overlap(5, {cut.steps * estimateStep(cut), estimateSupply(cut)}) +
      cut.countProductCycles(kWgmmaRate) + estimateEpilogues(cut);
  if (cut.isSplit())
    return cycles + estimateMerge(cut);
  if (2 * cut.blocks <= cut.processors)
    return cycles;
  return cycles + kLateStartCycles *
                      std::min(cut.batch * cut.m * cut.n / kManySums, 1.0);
}

//===----------------------------------------------------------------------===//
// Estimates
//===----------------------------------------------------------------------===//

static double estimateLaunches(const MatmulConfig &config,
                               const MatmulProblem &problem,
                               const Target &target) {
  Cut cut(config, problem, target);
  return config.usesWgmma() ? estimateWgmma(cut) : estimateMmaSync(cut);
}

double tile::estimateCycles(const MatmulConfig &config,
                            const MatmulProblem &problem,
                            const Target &target) {
  if (problem.likelyRows.empty())
    return estimateLaunches(config, problem, target);
  // The geometric mean favours no M for being slow.
  MatmulProblem sample = problem;
  double logarithms = 0;
  for (int64_t rows : problem.likelyRows) {
    sample.sizes.m = rows;
    logarithms += std::log(estimateLaunches(config, sample, target));
  }
  return std::exp(logarithms / static_cast<double>(problem.likelyRows.size()));
}

double tile::countTiles(const MatmulProblem &problem, MatmulSizes block) {
  constexpr int64_t kAssumedBatch = 8;
  auto cut = [](int64_t size, int64_t part) {
    return real(llvm::divideCeilSigned(assumeSize(size), part));
  };
  return real(ShapedType::isDynamic(problem.batch) ? kAssumedBatch
                                                   : problem.batch) *
         cut(problem.sizes.m, block.m) * cut(problem.sizes.n, block.n);
}
