//===- SimdReduction.cpp - Reduce a few registers at a time ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// LLVM keeps the order of its input, so an elementwise op on a whole tile goes
// to the stack before the next begins. Here each piece of a term is computed
// just before it is added, and only a few sums are open at once.
//
//===----------------------------------------------------------------------===//

#include "Products.h"
#include "Simd.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

#include <map>
#include <numeric>

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// Eight of AVX2's sixteen registers, which hide the latency of two FMA units.
static constexpr size_t kOpenSums = 4;

/// Whether `op` is elementwise, and better done for each piece that `block`
/// needs. Nothing moves into a loop, and only widening is worth doing twice.
static bool isDoneInPieces(Operation *op, Block *block) {
  return op && OpTrait::hasElementwiseMappableTraits(op) &&
         op->getNumResults() == 1 && op->getBlock() == block &&
         (op->hasOneUse() || isa<arith::ExtFOp>(op));
}

/// Reorders what `op`'s result has for each axis as its operand has it.
static SmallVector<int64_t> undo(vector::TransposeOp op,
                                 ArrayRef<int64_t> values) {
  return applyPermutation(values, invertPermutationVector(op.getPermutation()));
}

//===----------------------------------------------------------------------===//
// Pieces
//===----------------------------------------------------------------------===//

namespace {
using Position = SmallVector<int64_t>;

/// Computes pieces of vectors from pieces of their operands.
class PieceBuilder {
public:
  PieceBuilder(ImplicitLocOpBuilder &b, int64_t width) : b(b), width(width) {}

  /// The piece of `vector` that runs along `axis` from `position`.
  Value get(Value vector, const Position &position, int64_t axis) {
    return splat(find(vector, position, axis));
  }

private:
  /// Stands for an axis along which all elements are equal.
  static constexpr int64_t kRepeated = -1;

  /// As `get`, but gives a scalar for a piece of equal elements.
  Value find(Value vector, const Position &position, int64_t axis);
  Value build(Value vector, Position position, int64_t axis);
  Value buildElementwise(Operation *op, const Position &position, int64_t axis);
  Value splat(Value piece) {
    return b.createOrFold<vector::BroadcastOp>(
        VectorType::get(width, getElementTypeOrSelf(piece)), piece);
  }

  ImplicitLocOpBuilder &b;
  int64_t width;
  DenseMap<std::pair<Value, int64_t>, std::map<Position, Value>> known;
};
} // namespace

Value PieceBuilder::find(Value vector, const Position &position, int64_t axis) {
  if (!isa<VectorType>(vector.getType()))
    return vector;
  if (Value piece = known[{vector, axis}][position])
    return piece;
  Value piece = build(vector, position, axis);
  return known[{vector, axis}][position] = piece;
}

Value PieceBuilder::build(Value vector, Position position, int64_t axis) {
  auto rank = static_cast<int64_t>(position.size());
  if (auto transpose = vector.getDefiningOp<vector::TransposeOp>())
    return find(transpose.getVector(), undo(transpose, position),
                axis == kRepeated ? axis : transpose.getPermutation()[axis]);
  if (auto broadcast = vector.getDefiningOp<vector::BroadcastOp>()) {
    auto type = dyn_cast<VectorType>(broadcast.getSourceType());
    if (!type)
      return broadcast.getSource();
    Position inner(ArrayRef(position).take_back(type.getRank()));
    for (auto [index, size] : llvm::zip_equal(inner, type.getShape()))
      index %= size;
    axis -= rank - type.getRank();
    return find(broadcast.getSource(), inner,
                axis < 0 || type.getDimSize(axis) == 1 ? kRepeated : axis);
  }
  if (isDoneInPieces(vector.getDefiningOp(), b.getInsertionBlock()))
    return buildElementwise(vector.getDefiningOp(), position, axis);

  if (axis == kRepeated)
    return b.createOrFold<vector::ExtractOp>(vector, position);
  if (axis == rank - 1)
    return extractPiece(b, vector, position, width);
  SmallVector<Value> elements;
  for (int64_t i = 0; i < width; ++i, ++position[axis])
    elements.push_back(b.createOrFold<vector::ExtractOp>(vector, position));
  return vector::FromElementsOp::create(
      b, VectorType::get(width, getElementTypeOrSelf(vector)), elements);
}

Value PieceBuilder::buildElementwise(Operation *op, const Position &position,
                                     int64_t axis) {
  SmallVector<Value> operands =
      llvm::map_to_vector(op->getOperands(), [&](Value operand) {
        return find(operand, position, axis);
      });
  Type type = getElementTypeOrSelf(op->getResult(0));
  if (llvm::any_of(ValueRange(operands).getTypes(),
                   llvm::IsaPred<VectorType>)) {
    type = VectorType::get(width, type);
    for (Value &operand : operands)
      operand = splat(operand);
  }
  return clone(b, op, type, operands)->getResult(0);
}

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

/// Counts the elements that `value` is made from, each for the axis that its
/// line runs along. `axes` has the reduction's axis for each of `value`'s.
static void countLineElements(Value value, Block *block, ArrayRef<int64_t> axes,
                              MutableArrayRef<int64_t> counts) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type || type.getRank() == 0 || matchPattern(value, m_Constant()))
    return;
  // A broadcast adds axes in front.
  axes = axes.take_back(type.getRank());
  Operation *op = value.getDefiningOp();
  if (auto transpose = dyn_cast_if_present<vector::TransposeOp>(op))
    countLineElements(transpose.getVector(), block, undo(transpose, axes),
                      counts);
  else if (isa_and_present<vector::BroadcastOp>(op) ||
           isDoneInPieces(op, block))
    for (Value operand : op->getOperands())
      countLineElements(operand, block, axes, counts);
  else
    counts[axes.back()] += type.getNumElements();
}

/// Pieces run along the last axis of the source or of the result, whichever
/// leaves fewer elements to transpose.
static int64_t chooseAxis(vector::MultiDimReductionOp op) {
  auto axes = llvm::to_vector(llvm::seq(op.getSourceVectorType().getRank()));
  SmallVector<int64_t> counts(axes.size());
  countLineElements(op.getSource(), op->getBlock(), axes, counts);
  for (int64_t axis : llvm::reverse(axes))
    if (!op.isReducedDim(axis))
      return counts[axis] > counts.back() ? axis : axes.back();
  return axes.back();
}

namespace {
/// A piece of the result, or one element if the pieces' axis is reduced.
struct Sum {
  Position position;
  /// Where the pieces of the source start.
  SmallVector<Position> terms;
  Value value;
};
} // namespace

/// Neighbours in the list have the same columns, and so share most operands.
static std::vector<Sum> listSums(vector::MultiDimReductionOp op, int64_t axis,
                                 int64_t width) {
  ArrayRef<int64_t> shape = op.getSourceVectorType().getShape();
  SmallVector<int64_t> piece(shape.size(), 1);
  piece[axis] = width;
  std::map<std::pair<int64_t, Position>, SmallVector<Position>> terms;
  for (Position term : StaticTileOffsetRange(shape, piece)) {
    Position kept;
    for (auto [i, index] : llvm::enumerate(term))
      if (!op.isReducedDim(static_cast<int64_t>(i)))
        kept.push_back(index);
    terms[{op.isReducedDim(axis) ? 0 : term[axis], kept}].push_back(term);
  }
  std::vector<Sum> sums;
  sums.reserve(terms.size());
  for (auto &[key, own] : terms)
    sums.push_back({key.second, std::move(own), Value()});
  return sums;
}

Value tile::buildSimdReduction(ImplicitLocOpBuilder &b,
                               vector::MultiDimReductionOp op) {
  int64_t axis = chooseAxis(op);
  int64_t width =
      std::gcd(kPieceWidth, op.getSourceVectorType().getDimSize(axis));
  PieceBuilder pieces(b, width);
  auto combine = [&](Value x, Value y) {
    return vector::makeArithReduction(b, b.getLoc(), op.getKind(), x, y);
  };
  bool isFused = op.getKind() == vector::CombiningKind::ADD &&
                 isFusableProduct(op.getSource());
  auto addTerm = [&](Value sum, const Position &term) {
    if (!isFused) {
      Value piece = pieces.get(op.getSource(), term, axis);
      return sum ? combine(piece, sum) : piece;
    }
    auto product = op.getSource().getDefiningOp<arith::MulFOp>();
    Value lhs = pieces.get(product.getLhs(), term, axis);
    Value rhs = pieces.get(product.getRhs(), term, axis);
    return sum ? buildMultiplyAdd(b, lhs, rhs, sum)
               : arith::MulFOp::create(b, lhs, rhs);
  };

  std::vector<Sum> sums = listSums(op, axis, width);
  Value result = buildZeros(b, op.getType());
  for (size_t first = 0; first < sums.size(); first += kOpenSums) {
    auto open = MutableArrayRef(sums).drop_front(first).take_front(kOpenSums);
    for (size_t term : llvm::seq(open.front().terms.size()))
      for (Sum &sum : open)
        sum.value = addTerm(sum.value, sum.terms[term]);

    for (auto &[position, terms, value] : open) {
      if (!op.isReducedDim(axis)) {
        Value start = pieces.get(op.getAcc(), position, position.size() - 1);
        result = insertPiece(b, combine(value, start), result, position);
        continue;
      }
      for (int64_t half = width / 2; half > 0; half /= 2) {
        Value low = extractPiece(b, value, 0, half);
        value = combine(extractPiece(b, value, half, half), low);
      }
      value = b.createOrFold<vector::ExtractOp>(value, 0);
      result = position.empty()
                   ? value
                   : b.createOrFold<vector::InsertOp>(value, result, position);
    }
  }
  return op.isReducedDim(axis) ? combine(result, op.getAcc()) : result;
}
