//===- DenseSizes.h - Which axes of a function have one size --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSESIZES_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSESIZES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "llvm/ADT/IntEqClasses.h"

namespace mlir::vortex::tile {

/// Sorts the axes of a dense function's tensors and buffers into classes that
/// its ops require to be equal, and traces each class to the arguments.
class DenseSizes {
public:
  /// A constant, or the size of an argument's axis over a divisor, rounded up.
  struct Size {
    int64_t constant = ShapedType::kDynamic;
    BlockArgument argument = {};
    int64_t axis = 0;
    int64_t divisor = 1;

    bool isStatic() const { return ShapedType::isStatic(constant); }
    bool operator==(const Size &other) const {
      return std::tie(constant, argument, axis, divisor) ==
             std::tie(other.constant, other.argument, other.axis,
                      other.divisor);
    }
  };
  using Shape = SmallVector<Size>;

  /// Reports sizes that cannot agree, or that the arguments do not determine.
  LogicalResult analyze(func::FuncOp function);

  /// The shape of a tensor or buffer that the function held when analysed.
  const Shape &getShape(Value value) const { return shapes.at(value); }

private:
  /// What is known of a class.
  struct Facts {
    int64_t constant = ShapedType::kDynamic;
    /// The first node that is an axis of an argument.
    std::optional<unsigned> argumentNode;
  };
  /// The claim that `node` is `dividend` over `divisor`, rounded up.
  struct Quotient {
    unsigned node, dividend;
    int64_t divisor;
    Operation *op;
  };
  /// An axis of a shaped value, or an index value with the axis -1.
  using Key = std::pair<Value, int64_t>;

  unsigned getNode(Value value, int64_t axis);
  unsigned getIndexNode(Value index);
  Facts &getFacts(unsigned node) { return facts[classes.findLeader(node)]; }
  LogicalResult unify(Operation *op, unsigned first, unsigned second);
  LogicalResult unifyShapes(Operation *op, Value first, Value second);
  LogicalResult unifyDynamicSizes(Operation *op, ValueRange sizes);
  LogicalResult unifyLoops(linalg::LinalgOp op);
  LogicalResult unifyReshape(Operation *op, Value collapsed, Value expanded,
                             ArrayRef<ReassociationIndices> groups);
  LogicalResult visit(Operation *op);
  std::optional<Size> resolveDirectly(unsigned node);
  LogicalResult resolveQuotients();
  LogicalResult resolveShape(Value value);

  DenseMap<Key, unsigned> nodes;
  SmallVector<Key> keys;
  llvm::IntEqClasses classes;
  SmallVector<Facts> facts;
  SmallVector<Quotient> quotients;
  DenseMap<unsigned, Size> quotientOfClass;
  DenseMap<Value, Shape> shapes;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSESIZES_H
