//===- Overlap.cpp - What a selection may do early ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Overlap.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

bool tile::launches(Operation *op) {
  return op
      ->walk<WalkOrder::PreOrder>([](Operation *inner) {
        return isa<KernelOp, MarkUnionOp, TopKOp>(inner)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

Operation *tile::findPreviousLaunch(Operation *op) {
  while (!isa<func::FuncOp>(op->getParentOp()))
    op = op->getParentOp();
  do
    op = op->getPrevNode();
  while (op && !launches(op));
  return op;
}

// A view could be written too.
bool tile::hasFixedBudgets(TopKOp op) {
  Value buffer = op.getBudgets();
  if (!buffer)
    return true;
  return isa<BlockArgument>(buffer) &&
         llvm::all_of(buffer.getUsers(), [&](Operation *user) {
           auto topk = dyn_cast<TopKOp>(user);
           return topk ? topk.getBudgets() == buffer : isa<memref::DimOp>(user);
         });
}

// A kernel lets the next one start only after its own wait. So all that may
// still run is the kernel just before, which must be ours and leave the table
// and the budgets alone.
bool tile::canReadEarly(TopKOp op) {
  return isa_and_present<KernelOp>(findPreviousLaunch(op)) &&
         hasFixedBudgets(op);
}
