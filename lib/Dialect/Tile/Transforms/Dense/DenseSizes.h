//===- DenseSizes.h - Which axes of a function have one size --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSESIZES_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSESIZES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "vortex/Dialect/Tile/IR/TileDialect.h"
#include "llvm/ADT/IntEqClasses.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::vortex::tile {

/// Sorts the axes of a dense function's tensors and buffers into classes that
/// its ops require to be equal, and traces each class to the arguments.
class DenseSizes {
public:
  /// A constant, or an expression whose symbols are axes of arguments.
  struct Size {
    bool isStatic() const { return ShapedType::isStatic(constant); }
    bool operator==(const Size &other) const { return expr == other.expr; }

    int64_t constant;
    AffineExpr expr;
  };
  using Shape = SmallVector<Size>;

  /// Reports sizes that cannot agree, or that the arguments do not determine.
  LogicalResult analyze(func::FuncOp function);

  static constexpr StringLiteral kConditionsAttrName = "tile.conditions";
  /// Marks an assertion that is checked only if both its sides can be traced.
  static constexpr StringLiteral kImpliedAttrName = "tile.implied";

  /// Notes on the function its conditions, and which sizes of its arguments
  /// follow from others. A later analysis could not tell them from its kernels.
  void record(func::FuncOp function) const;

  /// The sizes that ops need to be equal, where only a run can tell.
  SmallVector<ConditionAttr> getConditions() const;

  /// Whether `value` is an axis, or a sum, product, quotient or maximum of a
  /// few axes and constants that are not negative.
  static bool isNeverNegative(Value value, unsigned depth = 10);

  /// The two sizes that `op` asserts to be equal, if it does.
  static std::optional<std::pair<Value, Value>> matchAssertion(Operation *op);

  /// The shape of a tensor or buffer that the function held when analysed.
  const Shape &getShape(Value value) const { return shapes.at(value); }

  /// The argument, and the axis of it, that a symbol of a size stands for.
  std::pair<BlockArgument, int64_t> getSource(AffineSymbolExpr symbol) const {
    auto [argument, axis] = keys[symbol.getPosition()];
    return {cast<BlockArgument>(argument), axis};
  }

private:
  /// What is known of a class.
  struct Facts {
    int64_t constant = ShapedType::kDynamic;
    /// The first node that is an axis of an argument.
    std::optional<unsigned> argumentNode;
    /// Whether the class has several nodes.
    bool isShared = false;
  };
  /// The claim of `op` that `node` is `expr`, whose symbols are other nodes.
  struct Formula {
    unsigned node;
    AffineExpr expr;
    Operation *op;
  };
  /// An axis of a shaped value, or an index value with the axis -1.
  using Key = std::pair<Value, int64_t>;

  static constexpr StringLiteral kRule =
      "to be a constant that is not negative, or to follow from the sizes of "
      "the arguments by a few sums, products and divisions by constants";

  static bool isDense(Value value) {
    return isa<RankedTensorType, MemRefType>(value.getType());
  }
  static bool canHoldSize(Type type) {
    return type.isIndex() || type.isSignlessInteger(64);
  }
  static Value matchSize(Value value);

  unsigned getNode(Value value, int64_t axis);
  unsigned getIndexNode(Value index);
  AffineExpr getSymbol(unsigned node) {
    return getAffineSymbolExpr(node, context);
  }
  AffineExpr matchArithmetic(Operation *op);
  Facts &getFacts(unsigned node) { return facts[classes.findLeader(node)]; }
  LogicalResult unify(Operation *op, unsigned first, unsigned second);
  LogicalResult unifyShapes(Operation *op, Value first, Value second);
  LogicalResult unifyDynamicSizes(Operation *op, ValueRange sizes);
  LogicalResult unifyLoops(linalg::LinalgOp op);
  LogicalResult unifyReshape(Operation *op, Value collapsed, Value expanded,
                             ArrayRef<ReassociationIndices> groups);
  LogicalResult unifyRecorded(func::FuncOp function, BlockArgument argument);
  LogicalResult visit(Operation *op);
  AffineExpr substitute(AffineExpr expr);
  AffineExpr evaluate(const Formula &formula);
  AffineExpr resolve(unsigned node);
  AffineExpr trace(Value index);
  void require(AffineExpr lhs, AffineExpr rhs, unsigned line);
  LogicalResult require(AffineExpr lhs, AffineExpr rhs, Operation *op);
  LogicalResult requireRecorded(func::FuncOp function);
  LogicalResult requireOperands(Operation *op);
  LogicalResult findConditions(func::FuncOp function);
  LogicalResult resolveShape(Value value);

  MLIRContext *context = nullptr;
  DenseMap<Key, unsigned> nodes;
  SmallVector<Key> keys;
  /// The first nodes are the axes of the arguments, in order.
  unsigned numArgumentAxes = 0;

  llvm::IntEqClasses classes;
  SmallVector<Facts> facts;
  SmallVector<Formula> formulas;
  DenseMap<unsigned, AffineExpr> sizeOfClass;
  /// The classes whose size is being worked out.
  DenseSet<unsigned> pending;
  /// Those that have none, until that of another class is found.
  DenseSet<unsigned> unknown;
  DenseMap<Value, Shape> shapes;
  /// The two sides of each condition, and the line that first asked for it.
  llvm::MapVector<AffineMap, unsigned> conditions;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSESIZES_H
