//===- SelectionOps.cpp - Verifiers of the ops that make tables -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/IR/SelectionOps.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

#define GET_OP_CLASSES
#include "vortex/Dialect/Tile/IR/SelectionOps.cpp.inc"

bool tile::holdsNumbers(Type type) {
  auto buffer = dyn_cast<MemRefType>(type);
  return buffer &&
         buffer.getShape() == ArrayRef<int64_t>{ShapedType::kDynamic, 1, 1};
}

/// Checks that a buffer is large enough for `table`, since the expansions do
/// not check their accesses to it.
static LogicalResult verifyLayout(Operation *op, StringRef name, Value buffer,
                                  Format format, Value table) {
  bool isRight = true;
  if (auto alloc = buffer.getDefiningOp<AllocOp>())
    isRight = alloc.getFormat() == format && alloc.getTable() == table &&
              !alloc.getExtentAttr();
  else if (auto view = buffer.getDefiningOp<ToMemRefOp>())
    isRight = view.getSource().getType().getFormat() == format;
  if (isRight)
    return success();
  return op->emitOpError() << "expected " << name << " to be "
                           << stringifyEnum(format) << " over its table";
}

LogicalResult TopKOp::verify() {
  float ratio = getRatio().convertToFloat();
  if (!(ratio >= 0 && ratio <= 1))
    return emitOpError() << "expected a ratio between 0 and 1, but got "
                         << getRatioAttr();
  if (auto kernel = dyn_cast<KernelOp>((*this)->getParentOp())) {
    if (!kernel.getRowBlocks() || !getKept().getDefiningOp<BlockTableOp>() ||
        getPositions())
      return emitOpError() << "in a kernel, expected 'row_blocks', a "
                              "'tile.block_table' to fill, and no positions";
    return success();
  }
  if (getTailRows())
    return emitOpError() << "expected a tail only in a kernel";
  auto alloc = getKept().getDefiningOp<AllocTableOp>();
  if (alloc ? alloc.getSource() != getTable()
            : !getKept().getDefiningOp<CsrTableOp>())
    return emitOpError() << "expected to fill a 'tile.alloc_table' of the "
                            "table that it selects from";
  if (getPositions() && failed(verifyLayout(*this, "positions", getPositions(),
                                            Format::Ragged, getKept())))
    return failure();
  return verifyLayout(*this, "scores", getScores(), Format::Ragged, getTable());
}

LogicalResult MarkUnionOp::verify() {
  for (auto [tables, positions] : {std::pair(getA(), getAPositions()),
                                   std::pair(getB(), getBPositions())}) {
    if (tables.size() != std::max<size_t>(positions.size(), 1))
      return emitOpError()
             << "expected positions for each table of a side, or one table "
                "without, but got "
             << tables.size() << " tables and " << positions.size()
             << " positions";
    for (auto [table, buffer] : llvm::zip(tables, positions))
      if (failed(
              verifyLayout(*this, "positions", buffer, Format::Ragged, table)))
        return failure();
  }
  return failure(failed(verifyLayout(*this, "marks", getMarks(), Format::Ragged,
                                     getTable())) ||
                 failed(verifyLayout(*this, "counts", getCounts(),
                                     Format::Batched, getTable())));
}
