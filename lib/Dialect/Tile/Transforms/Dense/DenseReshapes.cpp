//===- DenseReshapes.cpp - Move reshapes out of an epilogue's way ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// A frontend flattens the rows of a linear layer, and expands the product again
// before its bias and activation. Those can only be fused on the flat rows.

#include "DenseFunction.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "vortex/Dialect/Tile/IR/TileDialect.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;
using linalg::GenericOp;

/// Gives `map` over the loops that `expand` starts from, or null if it uses a
/// loop that is only a part of one.
static AffineMap flattenLoops(AffineMap map, tensor::ExpandShapeOp expand) {
  SmallVector<AffineExpr> loops;
  for (auto [axis, group] : llvm::enumerate(expand.getReassociationIndices())) {
    if (group.size() > 1 && llvm::any_of(group, [&](int64_t loop) {
          return map.isFunctionOfDim(loop);
        }))
      return {};
    loops.append(group.size(), getAffineDimExpr(axis, map.getContext()));
  }
  return map.replaceDimsAndSymbols(loops, {}, expand.getSrcType().getRank(), 0);
}

/// Whether `tensor` is in memory anyway, and can be viewed as `expand`'s
/// source.
static bool canFlatten(Value tensor, tensor::ExpandShapeOp expand) {
  auto other = tensor.getDefiningOp<tensor::ExpandShapeOp>();
  return other ? other.getReassociation() == expand.getReassociation()
               : isa<BlockArgument>(tensor);
}

/// Computes `op` before `expand`, one of its inputs, and returns the new op or
/// null. The old one stays, unused, since it says which sizes are equal.
static GenericOp hoistAbove(GenericOp op, tensor::ExpandShapeOp expand) {
  Type element = getElementTypeOrSelf(op.getResult(0));
  if (op.hasIndexSemantics() || !isMemoryEffectFree(op) ||
      !isStorable(element) || !op.getRegionOutputArgs().front().use_empty() ||
      !llvm::all_of(op.getDpsInputOperands(), [&](OpOperand *input) {
        AffineMap map = op.getMatchingIndexingMap(input);
        return flattenLoops(map, expand) ||
               (map.isIdentity() && canFlatten(input->get(), expand));
      }))
    return {};

  ImplicitLocOpBuilder b(op.getLoc(), op);
  SmallVector<ReassociationIndices, 4> groups =
      expand.getReassociationIndices();
  AffineMap identity = b.getMultiDimIdentityMap(groups.size());
  SmallVector<Value> inputs = op.getDpsInputs();
  SmallVector<AffineMap> maps;
  for (auto [input, map] : llvm::zip(inputs, op.getIndexingMapsArray())) {
    if (maps.emplace_back(flattenLoops(map, expand)))
      continue;
    maps.back() = identity;
    if (auto other = input.getDefiningOp<tensor::ExpandShapeOp>())
      input = other.getSrc();
    else
      input = tensor::CollapseShapeOp::create(b, input, groups);
  }
  maps.push_back(identity);
  Value empty = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), expand.getSrc()), element);
  auto flat =
      GenericOp::create(b, empty.getType(), inputs, empty, maps,
                        SmallVector<utils::IteratorType>(
                            groups.size(), utils::IteratorType::parallel));
  b.cloneRegionBefore(op.getRegion(), flat.getRegion(), flat.getRegion().end());
  op.getResult(0).replaceAllUsesWith(tensor::ExpandShapeOp::create(
      b, expand.getType().clone(element), flat.getResult(0), groups,
      expand.getMixedOutputShape()));
  return flat;
}

void tile::sinkExpansions(func::FuncOp function) {
  // The contractions, and what is computed from each of their elements.
  DenseSet<Operation *> products;
  for (GenericOp op : llvm::to_vector(function.getOps<GenericOp>())) {
    if (isContraction(op))
      products.insert(op);
    if (!op.getIndexingMapsArray().back().isIdentity())
      continue;
    for (OpOperand *input : op.getDpsInputOperands()) {
      if (!op.getMatchingIndexingMap(input).isIdentity())
        continue;
      if (products.contains(input->get().getDefiningOp()))
        products.insert(op);
      auto expand = input->get().getDefiningOp<tensor::ExpandShapeOp>();
      if (!expand || expand.getSrcType().getRank() == 0 ||
          expand.getType().getShape() != op.getShape(op.getDpsInitOperand(0)) ||
          !products.contains(expand.getSrc().getDefiningOp()))
        continue;
      if (GenericOp flat = hoistAbove(op, expand)) {
        products.insert(flat);
        break;
      }
    }
  }
}
