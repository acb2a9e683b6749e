//===- Variants.cpp - Several kernels for a matmul whose M is dynamic -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Variants.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

namespace {
/// The top of a range of M, and those in it that its config is chosen for.
struct RowRange {
  int64_t most, typical;
  std::array<int64_t, 3> likely;
};
} // namespace

/// Decode steps, which reading B bounds, and a batch that large tiles would
/// spread over too few multiprocessors. Each one more adds to the compile time.
static constexpr RowRange kRanges[] = {{16, 16, {1, 8, 16}},
                                       {128, 128, {32, 64, 128}},
                                       {512, 256, {256, 384, 512}}};
/// A wgmma kernel is quick to compile, and its tiles are so large that a few
/// hundred rows more or less change how many multiprocessors have one.
static constexpr RowRange kWgmmaRanges[] = {kRanges[0],
                                            kRanges[1],
                                            {256, 256, {160, 192, 256}},
                                            {384, 384, {288, 320, 384}},
                                            {512, 512, {416, 448, 512}},
                                            {768, 768, {576, 640, 768}}};
/// A config that fitted the waves of only one M would miss those of the next.
static constexpr int64_t kManyRows[] = {1024, 2048, 4096, 8192, 16384};
/// With a smaller B, a launch takes about as long whatever its config.
static constexpr int64_t kLeastWeights = 1 << 18;

FailureOr<SmallVector<MatmulVariant>>
tile::chooseVariants(MatmulConfigAttr given, const MatmulProblem &problem,
                     const Target &target, Location loc) {
  MatmulProblem unbounded = problem;
  if (ShapedType::isDynamic(problem.sizes.m))
    unbounded.likelyRows = kManyRows;
  std::optional<MatmulConfig> general =
      MatmulConfig::complete(given, unbounded, target, loc);
  if (!general)
    return failure();
  SmallVector<MatmulVariant> variants{{ShapedType::kDynamic, *general}};
  auto [m, n, k] = problem.sizes;
  if (ShapedType::isStatic(m) || (given && !given.getBlock().empty()) ||
      (n > 0 && k > 0 &&
       llvm::SaturatingMultiply<uint64_t>(n, k) < kLeastWeights))
    return variants;

  MLIRContext *context = loc.getContext();
  ArrayRef<RowRange> ranges = kRanges;
  if (general->usesWgmma())
    ranges = kWgmmaRanges;
  for (const RowRange &range : llvm::reverse(ranges)) {
    // Requantising beside `mma.sync` makes long kernels, and gets one variant.
    if (problem.groupColumns != 0 && !general->usesWgmma() &&
        range.most != kRanges[1].most)
      continue;
    MatmulProblem bounded = problem;
    bounded.sizes.m = range.typical;
    bounded.likelyRows = range.likely;
    std::optional<MatmulConfig> config =
        MatmulConfig::complete(given, bounded, target, loc);
    if (!config)
      return failure();
    // A kernel that knows it has one row of tiles loads B with more hints.
    bool readsOnce = config->usesWgmma() && range.most <= config->block.m;
    if (readsOnce ||
        config->toAttr(context) != variants.front().config.toAttr(context))
      variants.insert(variants.begin(), {range.most, *config});
  }
  return variants;
}

SmallVector<KernelOp> tile::buildVariants(KernelOp kernel,
                                          ArrayRef<MatmulVariant> variants) {
  if (variants.size() == 1)
    return {kernel};
  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  IndexBuilder ib(b);
  TypedValue<MemRefType> saved = (*kernel.getOps<SaveOp>().begin()).getBuffer();
  Value rows =
      b.createOrFold<memref::DimOp>(saved, saved.getType().getRank() - 2);

  SmallVector<KernelOp> copies;
  int64_t taken = 0;
  for (const MatmulVariant &variant : variants) {
    b.setInsertionPoint(kernel);
    Value isOwn = ib.lt(taken, rows);
    if (ShapedType::isStatic(variant.mostRows))
      isOwn = ib.bitAnd(isOwn, ib.le(rows, variant.mostRows));
    b.setInsertionPointToStart(scf::IfOp::create(b, isOwn).thenBlock());
    copies.push_back(cast<KernelOp>(b.clone(*kernel)));
    taken = variant.mostRows;
  }
  kernel.erase();
  return copies;
}
