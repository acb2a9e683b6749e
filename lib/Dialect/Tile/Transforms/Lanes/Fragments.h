//===- Fragments.h - Computing on one lane's part of a vector -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_FRAGMENTS_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_FRAGMENTS_H

#include "LayoutAnalysis.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace mlir::vortex::tile {

/// The elements of a vector that one lane holds, in row-major order.
struct Fragment {
  Fragment(ArrayRef<int64_t> vectorShape, const Layout &layout)
      : layout(layout), shape(getLocalShape(vectorShape, layout)) {}

  int64_t size() const { return llvm::product_of(shape); }
  SmallVector<int64_t> getPosition(int64_t element) const {
    return delinearize(element, computeStrides(shape));
  }
  int64_t getElement(ArrayRef<int64_t> position) const {
    return linearize(position, computeStrides(shape));
  }
  Value at(ArrayRef<int64_t> position) const {
    return elements[getElement(position)];
  }

  Layout layout;
  SmallVector<int64_t> shape;
  SmallVector<Value> elements;
};

/// Reduces within the lane, and then across lanes. All lanes that hold an
/// element of the result get the same bits. With `fuseProducts`, terms that are
/// products go into an FMA.
///
/// `result` gives the layout. A kept axis may have more lanes there than in
/// `source`, below those that it had, and then shares its runs out among them.
SmallVector<Value>
buildReduction(ImplicitLocOpBuilder &b, vector::CombiningKind kind,
               const Fragment &source, ArrayRef<bool> isReduced,
               const Fragment &result, Value lane, bool fuseProducts);

/// Builds the MMAs of a contraction, and returns the new accumulator.
Fragment buildMmas(ImplicitLocOpBuilder &b, vector::ContractionOp op,
                   const MmaLayouts &mma, ArrayRef<Fragment> operands);

/// Builds a contraction whose lanes each hold all of the summed axis, and
/// returns the new accumulator.
Fragment buildOuterProducts(ImplicitLocOpBuilder &b, vector::ContractionOp op,
                            ArrayRef<Fragment> operands);

/// Moves each of `ops`, which are in program order and free of effects, down to
/// its first use. ptxas keeps close to the order that it is given, and would
/// otherwise hold all the elements of each vector at once.
void sinkToFirstUses(ArrayRef<Operation *> ops);

/// Moves elements between lanes, to fill `result` in its own layout.
void buildLayoutChange(ImplicitLocOpBuilder &b, const Fragment &source,
                       Fragment &result, Value lane);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_LANES_FRAGMENTS_H
