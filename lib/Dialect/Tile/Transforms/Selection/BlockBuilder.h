//===- BlockBuilder.h - Code that a block runs together -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_BLOCKBUILDER_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_BLOCKBUILDER_H

#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Tile/Utils/Kernels.h"

namespace mlir::vortex::tile {

/// Builds a kernel in which the threads of a block work on one row of a table
/// at a time. On the CPU a block is one thread, and its exchanges vanish.
///
/// Numbers within a row are *words*: unsigned `i32` values or literals, since
/// `index` arithmetic costs a GPU twice as much.
class BlockBuilder {
public:
  using Word = IndexBuilder::Operand;
  using Values = SmallVector<Value>;

  /// The first position of a row, as an index, and its number of pages.
  struct Row {
    Value number, begin, length;
  };

  /// Sums of a word over the threads before this one, and over all.
  struct Sums {
    Value before, total;
  };

  /// Creates the kernel where `b` points, and moves `b` into it. There is a
  /// block for each row of `table`, but at most `blocks` for each processor,
  /// and at least `leastBlocks` if that is given.
  BlockBuilder(ImplicitLocOpBuilder &b, const Target &target,
               TableOpInterface table, int64_t warps, int64_t blocks,
               Value leastBlocks = {});

  /// Builds where `b` points in `kernel`.
  BlockBuilder(ImplicitLocOpBuilder &b, const Target &target, KernelOp kernel,
               TableOpInterface table, int64_t warps);

  /// Call this once the kernel has a barrier.
  void limitRegisters(int32_t count);

  Value get(Word x);
  Value toIndex(Word x);
  Value toWord(Value index) { return ib.cast(index, b.getI32Type()); }

  Value add(Word x, Word y) { return binary<arith::AddIOp>(x, y); }
  Value sub(Word x, Word y) { return binary<arith::SubIOp>(x, y); }
  Value mul(Word x, Word y) { return binary<arith::MulIOp>(x, y); }
  Value min(Word x, Word y) { return binary<arith::MinUIOp>(x, y); }
  Value max(Word x, Word y) { return binary<arith::MaxUIOp>(x, y); }
  Value shiftLeft(Word x, Word y) { return binary<arith::ShLIOp>(x, y); }
  Value shiftRight(Word x, Word y) { return binary<arith::ShRUIOp>(x, y); }
  Value bitAnd(Word x, Word y) { return binary<arith::AndIOp>(x, y); }
  Value bitOr(Word x, Word y) { return binary<arith::OrIOp>(x, y); }
  Value eq(Word x, Word y) { return compare(arith::CmpIPredicate::eq, x, y); }
  Value ne(Word x, Word y) { return compare(arith::CmpIPredicate::ne, x, y); }
  Value lt(Word x, Word y) { return compare(arith::CmpIPredicate::ult, x, y); }
  Value le(Word x, Word y) { return compare(arith::CmpIPredicate::ule, x, y); }
  Value signedLt(Word x, Word y) {
    return compare(arith::CmpIPredicate::slt, x, y);
  }
  Value select(Value condition, Word x, Word y);

  void buildIf(Value condition, function_ref<void()> body);
  /// Gives what `body` gives, or else `otherwise`.
  Values buildIf(Value condition, ValueRange otherwise,
                 function_ref<Values()> body);
  /// The bounds are words or indices, as `to` is.
  Values buildFor(Word from, Value to, Word step, ValueRange state,
                  function_ref<Values(Value, ValueRange)> body);
  void buildFor(Word from, Value to, Word step, function_ref<void(Value)> body);
  Values buildWhile(ValueRange state, function_ref<Value(ValueRange)> condition,
                    function_ref<Values(ValueRange)> body);

  /// Memory that the block shares, aligned to 16 bytes.
  Value allocate(int64_t size, Type element);
  /// These take a buffer of one axis, or of 1x1 tiles. `at` may be an index.
  Value load(Value buffer, Word at);
  void store(Value value, Value buffer, Word at);
  /// Adds one to a word of the block's memory, atomically.
  void increment(Value buffer, Word at);

  void buildBarrier();
  /// A word with a bit for each lane of the warp.
  Value buildBallot(Value condition);
  /// Holds a barrier. Another must stand between two uses of one `scratch`,
  /// which has a word for each lane.
  Sums buildSums(Value x, Value scratch);

  Row buildRow(TableOpInterface table, Value number);

  ImplicitLocOpBuilder &b;
  IndexBuilder ib;
  const Target &target;
  const int64_t lanes, warps, threads;
  /// Indices.
  Value block, numBlocks, numRows;
  /// Words.
  Value thread, lane, warp;

private:
  template <typename OpTy>
  Value binary(Word x, Word y) {
    Value lhs = get(x), rhs = get(y);
    return b.createOrFold<OpTy>(lhs, rhs);
  }
  Value compare(arith::CmpIPredicate predicate, Word x, Word y);
  Values buildIndices(Value buffer, Word at);
  Value buildWarpSum(Value x);

  KernelOp kernel;
};

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_SELECTION_BLOCKBUILDER_H
