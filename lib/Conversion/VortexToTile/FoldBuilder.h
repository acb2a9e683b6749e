//===- FoldBuilder.h - Builds a reduction along rows ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_VORTEXTOTILE_FOLDBUILDER_H
#define VORTEX_LIB_CONVERSION_VORTEXTOTILE_FOLDBUILDER_H

#include "RowsBuilder.h"

namespace mlir::vortex {

/// Builds linalg ops whose axes are named by letters, as in `einsum`, and the
/// `tile.fold` that they lead to. The axis `p` runs over the positions.
class FoldBuilder : public RowsBuilder {
public:
  /// A tensor, and the names of its axes. Those of size 1 exist only in name.
  struct Named {
    Value tensor;
    StringRef axes;
  };
  /// Builds one element from those of the operands, which are widened to `f32`.
  using ElementFn = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;
  /// Builds the values that a region of the fold yields.
  using RegionFn =
      function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, ValueRange)>;

  FoldBuilder(Operation *anchor, Value table, Domain domain,
              ScheduleAttr schedule, ArrayRef<std::pair<char, int64_t>> sizes)
      : RowsBuilder(anchor, table, domain, schedule),
        sizes(sizes.begin(), sizes.end()) {}

  /// Reads a vtensor, whose lines and columns have these names.
  Named read(Value vtensor, StringRef axesWithPages);

  /// Makes a tensor of `element`, which is `f32` by default.
  Named map(StringRef axes, ArrayRef<Named> inputs, ElementFn compute,
            Type element = {});
  /// Reduces the axes that `start` lacks. `compute` takes the running value
  /// last.
  Named reduce(Named start, ArrayRef<Named> inputs, ElementFn compute);
  /// Adds the products of two tensors to `start`.
  Named contract(Named start, Named x, Named y);

  /// Builds the state so far, whose parts have these axes.
  SmallVector<Named> getRunning(ArrayRef<StringRef> axes);

  /// Ends the loop with a fold, and returns a new vtensor of each type.
  /// `finish` gives their elements in `f32`.
  SmallVector<Value> fold(ArrayRef<Named> state, ArrayRef<float> identity,
                          ArrayRef<VTensorType> results, RegionFn merge,
                          RegionFn finish);

  /// The state of a softmax is the largest value so far, and sums of weights
  /// that are relative to it. Its maximum is finite, so that two empty parts
  /// merge.
  static constexpr float kNoMaximum = std::numeric_limits<float>::lowest();
  static SmallVector<Value> mergeWeighted(ImplicitLocOpBuilder &b,
                                          ValueRange states);
  /// Builds `exp(x - maximum)`.
  static Value weigh(ImplicitLocOpBuilder &b, ValueRange xAndMaximum);

  /// Takes the values `x` into such a state's maximum and sum. Returns the new
  /// ones, their weights, and the factor that brings older sums up to date.
  struct Weighted {
    Named maximum, sum, weights, decay;
  };
  Weighted updateWeighted(Named maximum, Named sum, Named x);

private:
  RankedTensorType getTensorType(StringRef axes, Type element) const;
  Named buildGeneric(Named init, ArrayRef<Named> inputs, bool readsInit,
                     ElementFn compute);

  llvm::SmallDenseMap<char, int64_t> sizes;
};

/// Builds an `f32` constant.
Value buildFloat(ImplicitLocOpBuilder &b, float value);

/// Builds `Op` of the first two of `operands`.
template <typename Op>
Value buildBinary(ImplicitLocOpBuilder &b, ValueRange operands) {
  return Op::create(b, operands[0], operands[1]);
}

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_VORTEXTOTILE_FOLDBUILDER_H
