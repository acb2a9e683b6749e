//===- IndexBuilder.h - Terse index arithmetic ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_INDEXBUILDER_H
#define VORTEX_DIALECT_TILE_IR_INDEXBUILDER_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

namespace mlir::vortex::tile {

/// Builds and folds arithmetic on `index` values and integer literals.
/// Division and remainder are for operands that are not negative.
class IndexBuilder {
public:
  /// A value or a literal.
  struct Operand {
    Operand(Value value) : value(value) {}
    Operand(TypedValue<IndexType> value) : value(value) {}
    Operand(int64_t literal) : literal(literal) {}
    Operand(int literal) : literal(literal) {}

    Value value;
    int64_t literal = 0;
  };

  explicit IndexBuilder(ImplicitLocOpBuilder &b) : b(b) {}

  Value get(Operand x) {
    return x.value ? x.value : arith::ConstantIndexOp::create(b, x.literal);
  }
  /// Sign-extends an integer.
  Value fromInteger(Value x) { return cast(x, b.getIndexType()); }
  Value cast(Operand x, Type type) {
    Value value = get(x);
    if (value.getType() == type)
      return value;
    return b.createOrFold<arith::IndexCastOp>(type, value);
  }

  Value add(Operand x, Operand y) { return binary<arith::AddIOp>(x, y); }
  Value sub(Operand x, Operand y) { return binary<arith::SubIOp>(x, y); }
  Value mul(Operand x, Operand y) { return binary<arith::MulIOp>(x, y); }
  Value div(Operand x, Operand y) { return binary<arith::DivUIOp>(x, y); }
  Value rem(Operand x, Operand y) { return binary<arith::RemUIOp>(x, y); }
  Value ceilDiv(Operand x, Operand y) { return div(add(x, sub(y, 1)), y); }
  Value min(Operand x, Operand y) { return binary<arith::MinSIOp>(x, y); }
  Value max(Operand x, Operand y) { return binary<arith::MaxSIOp>(x, y); }
  Value shiftLeft(Operand x, Operand y) { return binary<arith::ShLIOp>(x, y); }
  Value shiftRight(Operand x, Operand y) {
    return binary<arith::ShRUIOp>(x, y);
  }
  Value bitAnd(Operand x, Operand y) { return binary<arith::AndIOp>(x, y); }
  Value bitOr(Operand x, Operand y) { return binary<arith::OrIOp>(x, y); }
  Value bitXor(Operand x, Operand y) { return binary<arith::XOrIOp>(x, y); }

  Value eq(Operand x, Operand y) {
    return compare(arith::CmpIPredicate::eq, x, y);
  }
  Value lt(Operand x, Operand y) {
    return compare(arith::CmpIPredicate::slt, x, y);
  }
  Value le(Operand x, Operand y) {
    return compare(arith::CmpIPredicate::sle, x, y);
  }
  /// Whether `0 <= x < size`.
  Value isInside(Operand x, Operand size) {
    return compare(arith::CmpIPredicate::ult, x, size);
  }
  Value isOutside(Operand x, Operand size) {
    return compare(arith::CmpIPredicate::uge, x, size);
  }
  Value select(Value condition, Operand x, Operand y) {
    Value ifTrue = get(x), ifFalse = get(y);
    return b.createOrFold<arith::SelectOp>(condition, ifTrue, ifFalse);
  }

private:
  template <typename OpTy>
  Value binary(Operand x, Operand y) {
    Value lhs = get(x), rhs = get(y);
    return b.createOrFold<OpTy>(lhs, rhs);
  }
  Value compare(arith::CmpIPredicate predicate, Operand x, Operand y) {
    Value lhs = get(x), rhs = get(y);
    return b.createOrFold<arith::CmpIOp>(predicate, lhs, rhs);
  }

  ImplicitLocOpBuilder &b;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_DIALECT_TILE_IR_INDEXBUILDER_H
