//===- DenseRewrites.cpp - Other ops on tensors, as generics --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// An op that moves elements becomes a generic that reads each at an index of
// its own. Such a read gives zero outside the tensor, so it needs no guard.

#include "DenseFunction.h"

#include "DenseSizes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;
using linalg::GenericOp;

namespace {
/// Builds the tensor that replaces one op.
class Rewriter {
public:
  explicit Rewriter(Operation *op) : op(op), b(op->getLoc(), op), ib(b) {}

  Value build(tensor::ExtractSliceOp slice);
  Value build(tensor::InsertSliceOp insert);
  Value build(tensor::PadOp pad);
  Value build(tensor::ConcatOp concat);
  Value build(tensor::SplatOp splat);
  Value build(tensor::GenerateOp generator);
  Value build(tensor::FromElementsOp list);
  Value build(tensor::ReshapeOp reshape);
  Value build(arith::ConstantOp constant);

private:
  using Indices = SmallVector<Value>;

  Value get(OpFoldResult x) {
    return getValueOrCreateConstantIndexOp(b, b.getLoc(), x);
  }
  Value buildSize(Value tensor, int64_t axis) {
    return b.createOrFold<tensor::DimOp>(tensor, axis);
  }
  Value read(Value tensor, ValueRange indices) {
    return tensor::ExtractOp::create(b, tensor, indices);
  }
  void assertEqual(Value given, Value own);
  Value copyBody(Block &body, ValueRange indices);
  /// Builds a tensor of the op's type, from its dynamic sizes and a way to
  /// build the element at given indices.
  Value generate(ValueRange dynamicSizes, function_ref<Value(Indices)> element,
                 ValueRange inputs = {});
  SmallVector<Value> selectDynamic(ArrayRef<OpFoldResult> sizes);

  Operation *op;
  ImplicitLocOpBuilder b;
  IndexBuilder ib;
};
} // namespace

SmallVector<Value> Rewriter::selectDynamic(ArrayRef<OpFoldResult> sizes) {
  SmallVector<Value> dynamic;
  for (auto [size, declared] : llvm::zip_equal(
           sizes, cast<ShapedType>(op->getResult(0).getType()).getShape()))
    if (ShapedType::isDynamic(declared))
      dynamic.push_back(get(size));
  return dynamic;
}

Value Rewriter::generate(ValueRange dynamicSizes,
                         function_ref<Value(Indices)> element,
                         ValueRange inputs) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  Value empty = tensor::EmptyOp::create(b, type, dynamicSizes);
  auto body = [&](OpBuilder &nested, Location, ValueRange) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(nested.getInsertionBlock());
    Indices indices;
    for (int64_t axis : llvm::seq(type.getRank()))
      indices.push_back(linalg::IndexOp::create(b, axis));
    linalg::YieldOp::create(b, element(indices));
  };
  return GenericOp::create(
             b, type, inputs, empty,
             SmallVector<AffineMap>(inputs.size() + 1,
                                    b.getMultiDimIdentityMap(type.getRank())),
             SmallVector<utils::IteratorType>(type.getRank(),
                                              utils::IteratorType::parallel),
             body)
      .getResult(0);
}

/// Notes a size that an op gives in two ways.
void Rewriter::assertEqual(Value given, Value own) {
  Value isEqual =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, given, own);
  cf::AssertOp::create(b, isEqual, "sizes differ")
      ->setDiscardableAttr(DenseSizes::kImpliedAttrName, b.getUnitAttr());
}

Value Rewriter::copyBody(Block &body, ValueRange indices) {
  IRMapping mapping;
  mapping.map(body.getArguments(), indices);
  for (Operation &nested : body.without_terminator())
    b.clone(nested, mapping);
  return mapping.lookupOrDefault(body.getTerminator()->getOperand(0));
}

Value Rewriter::build(tensor::ExtractSliceOp slice) {
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  SmallVector<OpFoldResult> sizes;
  for (auto [axis, size] : llvm::enumerate(slice.getMixedSizes()))
    if (!dropped[axis])
      sizes.push_back(size);
  return generate(selectDynamic(sizes), [&](Indices indices) {
    Indices at;
    const Value *next = indices.begin();
    for (auto [axis, offset, stride] :
         llvm::enumerate(slice.getMixedOffsets(), slice.getMixedStrides()))
      at.push_back(dropped[axis]
                       ? get(offset)
                       : ib.add(ib.mul(*next++, get(stride)), get(offset)));
    return read(slice.getSource(), at);
  });
}

Value Rewriter::build(tensor::InsertSliceOp insert) {
  if (!llvm::all_of(insert.getStaticStrides(),
                    [](int64_t stride) { return stride > 0; }))
    return {};
  llvm::SmallBitVector dropped = insert.getDroppedDims();
  int64_t kept = 0;
  for (auto [axis, size] : llvm::enumerate(insert.getMixedSizes()))
    if (!dropped[axis])
      assertEqual(get(size), buildSize(insert.getSource(), kept++));
  return generate(
      selectDynamic(tensor::getMixedSizes(b, b.getLoc(), insert.getDest())),
      [&](Indices indices) {
        Indices at;
        Value isInside = arith::ConstantOp::create(b, b.getBoolAttr(true));
        for (auto [axis, offset, size, stride] :
             llvm::enumerate(insert.getMixedOffsets(), insert.getMixedSizes(),
                             insert.getStaticStrides())) {
          Value distance = ib.sub(indices[axis], get(offset));
          isInside = ib.bitAnd(ib.isInside(distance, ib.mul(get(size), stride)),
                               isInside);
          isInside = ib.bitAnd(ib.eq(ib.rem(distance, stride), 0), isInside);
          if (!dropped[axis])
            at.push_back(ib.div(distance, stride));
        }
        Value inserted = read(insert.getSource(), at);
        return ib.select(isInside, inserted, read(insert.getDest(), indices));
      });
}

Value Rewriter::build(tensor::PadOp pad) {
  SmallVector<Value> low =
      getValueOrCreateConstantIndexOp(b, b.getLoc(), pad.getMixedLowPad());
  SmallVector<Value> inner;
  SmallVector<OpFoldResult> sizes;
  for (auto [axis, high] : llvm::enumerate(pad.getMixedHighPad())) {
    inner.push_back(buildSize(pad.getSource(), static_cast<int64_t>(axis)));
    sizes.push_back(ib.add(ib.add(inner.back(), low[axis]), get(high)));
    if (!pad.getType().isDynamicDim(axis))
      assertEqual(get(sizes.back()), ib.get(pad.getType().getDimSize(axis)));
  }
  return generate(selectDynamic(sizes), [&](Indices indices) {
    Value padding = copyBody(*pad.getBody(), indices);
    Value isInside = arith::ConstantOp::create(b, b.getBoolAttr(true));
    for (auto [index, before, size] : llvm::zip_equal(indices, low, inner)) {
      index = ib.sub(index, before);
      isInside = ib.bitAnd(ib.isInside(index, size), isInside);
    }
    return ib.select(isInside, read(pad.getSource(), indices), padding);
  });
}

Value Rewriter::build(tensor::ConcatOp concat) {
  auto joined = static_cast<int64_t>(concat.getDim());
  SmallVector<Value> starts{ib.get(0)};
  for (Value input : concat.getInputs())
    starts.push_back(ib.add(starts.back(), buildSize(input, joined)));
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(b, b.getLoc(), concat.getInputs().front());
  sizes[joined] = starts.back();

  // An input that is never read has the runtime compare the other axes.
  SmallVector<Value> witnesses;
  for (Value input : concat.getInputs()) {
    SmallVector<OpFoldResult> others =
        tensor::getMixedSizes(b, b.getLoc(), input);
    others[joined] = starts.back();
    witnesses.push_back(
        tensor::EmptyOp::create(b, others, getElementTypeOrSelf(input)));
  }
  auto element = [&](Indices indices) {
    Value position = indices[joined], chosen;
    for (auto [input, start] : llvm::zip(concat.getInputs(), starts)) {
      indices[joined] = ib.sub(position, start);
      Value own = read(input, indices);
      chosen = chosen ? ib.select(ib.le(start, position), own, chosen) : own;
    }
    return chosen;
  };
  return generate(selectDynamic(sizes), element, witnesses);
}

Value Rewriter::build(tensor::SplatOp splat) {
  return generate(splat.getDynamicSizes(),
                  [&](const Indices &) -> Value { return splat.getInput(); });
}

Value Rewriter::build(tensor::GenerateOp generator) {
  return generate(generator.getDynamicExtents(), [&](const Indices &indices) {
    return copyBody(generator.getBody().front(), indices);
  });
}

Value Rewriter::build(tensor::FromElementsOp list) {
  if (list.getElements().empty())
    return tensor::EmptyOp::create(b, list.getType(), ValueRange());
  return generate({}, [&](Indices indices) {
    Value position = ib.get(0), chosen;
    for (auto [index, size] :
         llvm::zip_equal(indices, list.getType().getShape()))
      position = ib.add(ib.mul(position, size), index);
    for (auto [i, own] : llvm::enumerate(list.getElements()))
      chosen = chosen ? ib.select(ib.eq(position, static_cast<int64_t>(i)), own,
                                  chosen)
                      : own;
    return chosen;
  });
}

/// Goes through one axis, so the result is a view.
Value Rewriter::build(tensor::ReshapeOp reshape) {
  auto from = dyn_cast<RankedTensorType>(reshape.getSource().getType());
  auto to = dyn_cast<RankedTensorType>(reshape.getType());
  if (!from || !to)
    return {};
  auto regroup = [](RankedTensorType type) {
    return SmallVector<ReassociationIndices>(
        type.getRank() != 0, llvm::to_vector<2>(llvm::seq(type.getRank())));
  };
  Value source = reshape.getSource();
  Value flat =
      from.getRank() == 0
          ? b.createOrFold<tensor::ExpandShapeOp>(from.clone({1}), source,
                                                  regroup(from))
          : b.createOrFold<tensor::CollapseShapeOp>(source, regroup(from));
  auto line = to.clone(
      {to.hasStaticShape() ? to.getNumElements() : ShapedType::kDynamic});
  flat = b.createOrFold<tensor::CastOp>(line, flat);
  if (to.getRank() == 0)
    return tensor::CollapseShapeOp::create(b, flat, regroup(to));

  SmallVector<OpFoldResult> sizes;
  for (int64_t axis : llvm::seq(to.getRank())) {
    Value listed = ib.fromInteger(
        b.createOrFold<tensor::ExtractOp>(reshape.getShape(), ib.get(axis)));
    if (!to.isDynamicDim(axis))
      sizes.push_back(b.getIndexAttr(to.getDimSize(axis)));
    else if (to.getRank() == 1)
      sizes.push_back(buildSize(flat, 0));
    else
      sizes.push_back(listed);
    assertEqual(listed, get(sizes.back()));
  }
  return b.createOrFold<tensor::ExpandShapeOp>(to, flat, regroup(to), sizes);
}

Value Rewriter::build(arith::ConstantOp constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant.getValue());
  if (!resource || !resource.getElementType().isIntOrIndexOrFloat())
    return {};
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  // A resource has a byte for each boolean.
  bool isBoolean = type.getElementType().isInteger(1);
  int64_t width = isBoolean ? 8
                  : type.getElementType().isIndex()
                      ? 64
                      : type.getElementTypeBitWidth();
  if (width % 8 != 0 ||
      static_cast<int64_t>(bytes.size()) * 8 != type.getNumElements() * width)
    return {};
  return arith::ConstantOp::create(
      b, isBoolean ? DenseElementsAttr::get(type, SmallVector<bool>(bytes))
                   : DenseElementsAttr::getFromRawBuffer(type, bytes));
}

/// A frontend tests the sign of each size of a view, since -1 has a meaning.
/// This folds those tests, and then the arithmetic that depends on them.
static void foldSignTests(Block &body) {
  IRRewriter b(body.getParent()->getContext());
  for (Operation &op : llvm::make_early_inc_range(body)) {
    b.setInsertionPoint(&op);
    auto test = dyn_cast<arith::CmpIOp>(op);
    SmallVector<Value> folded;
    if (test && matchPattern(test.getRhs(), m_Zero()) &&
        DenseSizes::isNeverNegative(test.getLhs()) &&
        llvm::is_contained(
            {arith::CmpIPredicate::slt, arith::CmpIPredicate::sge},
            test.getPredicate()))
      b.replaceOpWithNewOp<arith::ConstantOp>(
          test,
          b.getBoolAttr(test.getPredicate() == arith::CmpIPredicate::sge));
    else if (isa<arith::MaxSIOp>(op) && isZeroInteger(op.getOperand(1)) &&
             DenseSizes::isNeverNegative(op.getOperand(0)))
      b.replaceOp(&op, op.getOperand(0));
    else if (isa<cf::AssertOp>(op) && matchPattern(op.getOperand(0), m_One()))
      b.eraseOp(&op);
    else if (isa_and_present<arith::ArithDialect>(op.getDialect()) &&
             op.getResult(0).getType().isIntOrIndex() &&
             succeeded(b.tryFold(&op, folded)) && !folded.empty())
      b.replaceOp(&op, folded);
  }
}

void tile::rewriteAsGenerics(func::FuncOp function) {
  foldSignTests(function.front());
  // From the end, so that a reshape still finds the list of its sizes.
  for (Operation *op : llvm::to_vector(
           llvm::make_pointer_range(llvm::reverse(function.front())))) {
    Value replacement =
        llvm::TypeSwitch<Operation *, Value>(op)
            .Case<tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::PadOp,
                  tensor::ConcatOp, tensor::SplatOp, tensor::GenerateOp,
                  tensor::FromElementsOp, tensor::ReshapeOp, arith::ConstantOp>(
                [](auto typed) { return Rewriter(typed).build(typed); })
            .Default(Value());
    if (!replacement)
      continue;
    op->getResult(0).replaceAllUsesWith(replacement);
    op->erase();
  }

  RewritePatternSet patterns(function.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  walkAndApplyPatterns(function, std::move(patterns));
}
