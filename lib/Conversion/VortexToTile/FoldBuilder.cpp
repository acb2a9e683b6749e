//===- FoldBuilder.cpp - Builds a reduction along rows --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "FoldBuilder.h"

#include "Lowerings.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "vortex/Dialect/Tile/IR/FoldOps.h"

using namespace mlir;
using namespace mlir::vortex;
using Named = FoldBuilder::Named;

static constexpr char kPositions = 'p';

Value mlir::vortex::buildFloat(ImplicitLocOpBuilder &b, float value) {
  return arith::ConstantOp::create(b, b.getF32FloatAttr(value));
}

RankedTensorType FoldBuilder::getTensorType(StringRef axes,
                                            Type element) const {
  SmallVector<int64_t> shape;
  for (char axis : axes)
    if (int64_t size = sizes.lookup_or(axis, ShapedType::kDynamic); size != 1)
      shape.push_back(size);
  return RankedTensorType::get(shape, element);
}

Named FoldBuilder::read(Value vtensor, StringRef axesWithPages) {
  auto type = cast<VTensorType>(vtensor.getType());
  StringRef axes = axesWithPages.drop_front(hasPageAxis(type) ? 0 : 1);
  return {tile::GatherOp::create(*this,
                                 getTensorType(axes, type.getElementType()),
                                 type.getFormat(), getBuffer(vtensor), rows),
          axes};
}

Named FoldBuilder::buildGeneric(Named init, ArrayRef<Named> inputs,
                                bool readsInit, ElementFn compute) {
  SmallVector<Named> operands(inputs);
  operands.push_back(init);
  auto exists = [&](char axis) { return sizes.lookup(axis) != 1; };
  // The positions come first, so that vectors keep the order of memory.
  SetVector<char> loops;
  for (const Named &operand : operands)
    if (operand.axes.contains(kPositions))
      loops.insert(kPositions);
  for (const Named &operand : llvm::reverse(operands))
    loops.insert_range(llvm::make_filter_range(operand.axes, exists));
  auto iterators = llvm::map_to_vector(loops, [&](char axis) {
    return init.axes.contains(axis) ? utils::IteratorType::parallel
                                    : utils::IteratorType::reduction;
  });

  auto maps = llvm::map_to_vector(operands, [&](const Named &operand) {
    SmallVector<unsigned> positions;
    for (char axis : llvm::make_filter_range(operand.axes, exists))
      positions.push_back(llvm::find(loops, axis) - loops.begin());
    return AffineMap::getMultiDimMapWithTargets(loops.size(), positions,
                                                getContext());
  });
  auto tensors = llvm::map_to_vector(
      inputs, [](const Named &input) { return input.tensor; });
  auto type = cast<FloatType>(getElementTypeOrSelf(init.tensor));
  auto generic = linalg::GenericOp::create(
      *this, init.tensor.getType(), tensors, init.tensor, maps, iterators,
      [&](OpBuilder &inner, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder body(loc, inner);
        auto wide =
            llvm::map_to_vector(elements.drop_back(readsInit ? 0 : 1),
                                [&](Value x) { return widen(body, loc, x); });
        Value value = compute(body, wide);
        linalg::YieldOp::create(
            body, type.isF32() ? value : roundElement(body, loc, value, type));
      });
  return {generic.getResult(0), init.axes};
}

Named FoldBuilder::map(StringRef axes, ArrayRef<Named> inputs,
                       ElementFn compute, Type element) {
  SmallVector<Value> count;
  if (axes.contains(kPositions))
    count.push_back(arith::SubIOp::create(*this, rows.getTo(), rows.getFrom()));
  Value empty = tensor::EmptyOp::create(
      *this, getTensorType(axes, element ? element : getF32Type()), count);
  return buildGeneric({empty, axes}, inputs, /*readsInit=*/false, compute);
}

Named FoldBuilder::reduce(Named start, ArrayRef<Named> inputs,
                          ElementFn compute) {
  return buildGeneric(start, inputs, /*readsInit=*/true, compute);
}

Named FoldBuilder::contract(Named start, Named x, Named y) {
  return reduce(start, {x, y},
                [](ImplicitLocOpBuilder &b, ValueRange elements) -> Value {
                  return arith::AddFOp::create(
                      b, elements[2], buildBinary<arith::MulFOp>(b, elements));
                });
}

SmallVector<Named> FoldBuilder::getRunning(ArrayRef<StringRef> axes) {
  auto types = llvm::map_to_vector(axes, [&](StringRef own) -> Type {
    return getTensorType(own, getF32Type());
  });
  auto running = tile::RunningOp::create(*this, types, rows.getFrom());
  SmallVector<Named> state;
  for (auto [tensor, own] : llvm::zip_equal(running.getState(), axes))
    state.push_back({tensor, own});
  return state;
}

SmallVector<Value> FoldBuilder::fold(ArrayRef<Named> state,
                                     ArrayRef<float> identity,
                                     ArrayRef<VTensorType> results,
                                     RegionFn merge, RegionFn finish) {
  ImplicitLocOpBuilder outside(getLoc(), rows);
  auto buffers = llvm::map_to_vector(results, [&](VTensorType type) -> Value {
    return tile::AllocOp::create(outside, type.getMemRefType(), Format::Batched,
                                 table);
  });
  auto op = tile::FoldOp::create(
      *this,
      llvm::map_to_vector(state, [](const Named &part) { return part.tensor; }),
      buffers, rows.getTable(), getRow(), rows.getFrom(), rows.getTo(),
      identity, /*partials=*/ValueRange(), /*slot=*/Value(),
      /*slots=*/IntegerAttr());

  auto enter = [&](Region &region, ArrayRef<Type> types) {
    return createBlock(&region, {}, types,
                       SmallVector<Location>(types.size(), getLoc()))
        ->getArguments();
  };
  SmallVector<Type> types(2 * state.size(), getF32Type());
  ValueRange arguments = enter(op.getMerge(), types);
  tile::YieldOp::create(*this, merge(*this, arguments));
  types.resize(state.size());
  types.push_back(getIndexType());
  arguments = enter(op.getFinish(), types);
  SmallVector<Value> elements = finish(*this, arguments);
  elements.truncate(results.size());
  for (auto [element, result] : llvm::zip_equal(elements, results))
    if (auto type = cast<FloatType>(result.getElementType()); !type.isF32())
      element = roundElement(*this, getLoc(), element, type);
  tile::YieldOp::create(*this, elements);

  outside.setInsertionPointAfter(rows);
  for (auto [buffer, type] : llvm::zip_equal(buffers, results))
    buffer = tile::ToVTensorOp::create(outside, type, buffer);
  return buffers;
}

Value FoldBuilder::weigh(ImplicitLocOpBuilder &b, ValueRange xAndMaximum) {
  return math::ExpOp::create(b, buildBinary<arith::SubFOp>(b, xAndMaximum));
}

SmallVector<Value> FoldBuilder::mergeWeighted(ImplicitLocOpBuilder &b,
                                              ValueRange states) {
  ValueRange left = states.take_front(states.size() / 2),
             right = states.drop_front(left.size());
  Value maximum = arith::MaximumFOp::create(b, left[0], right[0]);
  Value leftDecay = weigh(b, {left[0], maximum}),
        rightDecay = weigh(b, {right[0], maximum});
  SmallVector<Value> merged{maximum};
  for (auto [x, y] : llvm::drop_begin(llvm::zip_equal(left, right)))
    merged.push_back(math::FmaOp::create(
        b, x, leftDecay, arith::MulFOp::create(b, y, rightDecay)));
  return merged;
}

FoldBuilder::Weighted FoldBuilder::updateWeighted(Named maximum, Named sum,
                                                  Named x) {
  Named next = reduce(maximum, x, buildBinary<arith::MaximumFOp>);
  Named weights = map(x.axes, {x, next}, weigh);
  Named decay = map(next.axes, {maximum, next}, weigh);
  Named decayed = map(sum.axes, {sum, decay}, buildBinary<arith::MulFOp>);
  return {next, reduce(decayed, weights, buildBinary<arith::AddFOp>), weights,
          decay};
}
