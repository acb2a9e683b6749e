//===- ElementOps.cpp - Maps, reductions of a tile, and stores ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"

#include "RowsBuilder.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"

using namespace mlir;
using namespace mlir::vortex;
using tile::IndexBuilder;
using utils::IteratorType;

namespace {
/// A loop for the pages, and for each axis of a tile that is longer than 1.
class ElementLoops {
public:
  explicit ElementLoops(VTensorType type) {
    if (type.getLines() != 1)
      line = count++;
    if (type.getColumns() != 1)
      column = count++;
  }

  /// Indexes the tensor of a `type` whose axes are these loops' or have size 1.
  AffineMap getMap(VTensorType type, bool hasPageAxis = true) const {
    SmallVector<unsigned> loops;
    if (hasPageAxis)
      loops.push_back(kPage);
    if (type.getLines() != 1)
      loops.push_back(*line);
    if (type.getColumns() != 1)
      loops.push_back(*column);
    return AffineMap::getMultiDimMapWithTargets(count, loops,
                                                type.getContext());
  }

  static constexpr unsigned kPage = 0;
  std::optional<unsigned> line, column;
  unsigned count = 1;
};

/// Builds an `f32` from the widened elements of some operands.
using ElementFn = function_ref<Value(ImplicitLocOpBuilder &, ValueRange)>;
} // namespace

/// Builds tiles of type `result`, each element of which `compute` makes from
/// the elements that `maps` pick out of `inputs`.
static Value buildElementwise(RowsBuilder &b, ValueRange inputs,
                              SmallVector<AffineMap> maps, VTensorType result,
                              ElementFn compute) {
  auto type = cast<FloatType>(result.getElementType());
  Value empty = b.createEmpty(result, type);
  ElementLoops loops(result);
  maps.push_back(loops.getMap(result));
  auto generic = linalg::GenericOp::create(
      b, empty.getType(), inputs, empty, maps,
      SmallVector<IteratorType>(loops.count, IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder body(loc, inner);
        auto wide = llvm::map_to_vector(
            elements.drop_back(), [&](Value x) { return widen(body, loc, x); });
        Value value = compute(body, wide);
        linalg::YieldOp::create(
            body, type.isF32() ? value : roundElement(body, loc, value, type));
      });
  return generic.getResult(0);
}

/// The same for vtensors, which broadcast.
static Value buildBroadcast(RowsBuilder &b, ValueRange inputs,
                            VTensorType result, ElementFn compute) {
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (Value input : inputs) {
    auto type = cast<VTensorType>(input.getType());
    tensors.push_back(b.gather(input));
    maps.push_back(ElementLoops(result).getMap(type, b.hasPageAxis(type)));
  }
  return buildElementwise(b, tensors, maps, result, compute);
}

//===----------------------------------------------------------------------===//
// MapOp
//===----------------------------------------------------------------------===//

/// Builds the part of a `vortex.index` that is the same for a whole range.
static Value buildIndexBase(RowsBuilder &b, IndexKind kind,
                            TypedValue<PageTableType> table) {
  IndexBuilder ib(b);
  if (kind == IndexKind::Line || kind == IndexKind::Column)
    return ib.get(0);
  Type type = b.getIndexType();
  Value begin = tile::RowBeginOp::create(b, type, table, b.getRow());
  if (kind == IndexKind::Position)
    return ib.sub(b.getFrom(), begin);
  Value end = tile::RowEndOp::create(b, type, table, b.getRow());
  Value pages = ib.max(ib.sub(end, begin), 0);
  if (kind == IndexKind::Pages)
    return pages;
  Value last = tile::LastPageLenOp::create(b, type, table, b.getRow());
  Value full = ib.mul(ib.sub(pages, 1), table.getType().getPageSize());
  return ib.select(ib.eq(pages, 0), 0, ib.add(full, last));
}

/// The loop whose index a `vortex.index` adds to that, if any.
static std::optional<unsigned> getIndexLoop(IndexKind kind,
                                            const ElementLoops &loops) {
  if (kind == IndexKind::Position)
    return ElementLoops::kPage;
  if (kind == IndexKind::Line)
    return loops.line;
  return kind == IndexKind::Column ? loops.column : std::nullopt;
}

void mlir::vortex::lowerMap(MapOp op) {
  VTensorType type = op.getType();
  RowsBuilder b(op, op.getTable(), RowsBuilder::getDomainOf(type),
                op.getScheduleAttr());
  Block &source = op.getBody().front();
  IRMapping mapping;
  for (IndexOp index : source.getOps<IndexOp>())
    mapping.map(index.getResult(),
                buildIndexBase(b, index.getKind(), op.getTable()));

  auto compute = [&](ImplicitLocOpBuilder &body, ValueRange elements) {
    mapping.map(source.getArguments(), elements);
    for (Operation &inner : source.without_terminator()) {
      auto index = dyn_cast<IndexOp>(inner);
      if (!index) {
        body.clone(inner, mapping);
      } else if (auto loop =
                     getIndexLoop(index.getKind(), ElementLoops(type))) {
        Value base = mapping.lookup(index.getResult());
        Value offset = linalg::IndexOp::create(body, *loop);
        mapping.map(index.getResult(), IndexBuilder(body).add(offset, base));
      }
    }
    return mapping.lookupOrDefault(source.getTerminator()->getOperand(0));
  };
  Value tiles = buildBroadcast(b, op.getInputs(), type, compute);
  op.replaceAllUsesWith(b.storeResult(tiles, type));
}

//===----------------------------------------------------------------------===//
// ReduceOp
//===----------------------------------------------------------------------===//

float mlir::vortex::getIdentity(ReduceKind kind) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (kind == ReduceKind::Max)
    return -kInfinity;
  return kind == ReduceKind::Min ? kInfinity : 0;
}

Value mlir::vortex::buildCombination(OpBuilder &b, Location loc,
                                     ReduceKind kind, Value sum, Value term) {
  if (kind == ReduceKind::Max)
    return arith::MaximumFOp::create(b, loc, sum, term);
  if (kind == ReduceKind::Min)
    return arith::MinimumFOp::create(b, loc, sum, term);
  return arith::AddFOp::create(b, loc, sum, term);
}

Value mlir::vortex::buildTileReduction(RowsBuilder &b, ReduceKind kind,
                                       Value tiles,
                                       std::optional<unsigned> dimension,
                                       VTensorType result) {
  auto type = cast<RankedTensorType>(tiles.getType());
  AffineMap all = b.getMultiDimIdentityMap(type.getRank());
  SmallVector<IteratorType> iterators(type.getRank(), IteratorType::parallel);
  if (dimension)
    iterators[*dimension] = IteratorType::reduction;
  Value start = b.createSplat(result, b.getF32FloatAttr(getIdentity(kind)));
  auto reduction = linalg::GenericOp::create(
      b, start.getType(), tiles, start,
      ArrayRef{all, dimension ? all.dropResult(*dimension) : all}, iterators,
      [&](OpBuilder &body, Location loc, ValueRange elements) {
        Value term = widen(body, loc, elements[0]);
        if (kind == ReduceKind::L2Norm)
          term = arith::MulFOp::create(body, loc, term, term);
        linalg::YieldOp::create(
            body, loc, buildCombination(body, loc, kind, elements[1], term));
      });

  auto finish = [&](ImplicitLocOpBuilder &body, ValueRange sums) -> Value {
    if (kind == ReduceKind::L2Norm)
      return math::SqrtOp::create(body, sums[0]);
    if (kind != ReduceKind::Mean || !dimension)
      return sums[0];
    Value count = arith::ConstantOp::create(
        body,
        body.getF32FloatAttr(static_cast<float>(type.getDimSize(*dimension))));
    return arith::DivFOp::create(body, sums[0], count);
  };
  return buildElementwise(b, reduction.getResults(),
                          {ElementLoops(result).getMap(result)}, result,
                          finish);
}

void mlir::vortex::lowerTileReduction(ReduceOp op) {
  VTensorType type = op.getType();
  RowsBuilder b(op, op.getTable(), RowsBuilder::getDomainOf(type),
                op.getScheduleAttr());
  ElementLoops loops(op.getX().getType());
  Value tiles =
      buildTileReduction(b, op.getKind(), b.gather(op.getX()),
                         op.getAxis() == 1 ? loops.line : loops.column, type);
  op.replaceAllUsesWith(b.storeResult(tiles, type));
}

//===----------------------------------------------------------------------===//
// StoreOp
//===----------------------------------------------------------------------===//

void mlir::vortex::lowerStore(StoreOp op) {
  RowsBuilder b(op, op.getTable(), RowsBuilder::Domain::Pages,
                op.getScheduleAttr());
  Value tiles = buildBroadcast(
      b, op.getValue(), op.getPool().getType(),
      [](ImplicitLocOpBuilder &, ValueRange elements) { return elements[0]; });
  b.storeToPool(tiles, op.getPool());
}
