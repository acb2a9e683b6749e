//===- TileOps.cpp - Builders and verifiers of tile ops -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/IR/TileOps.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

#define GET_OP_CLASSES
#include "vortex/Dialect/Tile/IR/TileOps.cpp.inc"

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

static LogicalResult verifyMemory(Operation *op, VTensorType tensor,
                                  MemRefType memory) {
  if (tensor.getMemRefType() == memory)
    return success();
  return op->emitOpError() << "expected the memory of " << tensor << " to be "
                           << tensor.getMemRefType() << ", but got " << memory;
}

LogicalResult ToMemRefOp::verify() {
  return verifyMemory(*this, getSource().getType(), getType());
}

OpFoldResult ToMemRefOp::fold(FoldAdaptor) {
  if (auto inverse = getSource().getDefiningOp<ToVTensorOp>())
    return inverse.getSource();
  return {};
}

LogicalResult ToVTensorOp::verify() {
  auto alloc = getSource().getDefiningOp<AllocOp>();
  if (!alloc)
    return emitOpError() << "expected the result of a 'tile.alloc'";
  if (alloc.getExtent())
    return emitOpError() << "expected a 'tile.alloc' without an extent";
  if (alloc.getFormat() != getType().getFormat())
    return emitOpError() << "expected a " << stringifyEnum(alloc.getFormat())
                         << " result, like its memory, but got " << getType();
  return verifyMemory(*this, getType(), getSource().getType());
}

LogicalResult AllocOp::verify() {
  if (getFormat() == Format::Paged)
    return emitOpError() << "cannot allocate a pool, which is the caller's";
  if (TileBuffer(getType()).hasHeads() || !getType().getLayout().isIdentity())
    return emitOpError() << "expected a packed buffer, but got " << getType();
  return success();
}

//===----------------------------------------------------------------------===//
// RowsOp and KernelOp
//===----------------------------------------------------------------------===//

static void addBody(OpBuilder &b, OperationState &state, unsigned numIndices) {
  Block &body = state.addRegion()->emplaceBlock();
  for (unsigned i = 0; i < numIndices; ++i)
    body.addArgument(b.getIndexType(), state.location);
}

static LogicalResult verifyBody(Operation *op, ArrayRef<StringRef> names) {
  TypeRange types = op->getRegion(0).getArgumentTypes();
  if (types.size() == names.size() &&
      llvm::all_of(types, llvm::IsaPred<IndexType>))
    return success();
  return op->emitOpError() << "expected index arguments (" << names
                           << "), but got (" << types << ")";
}

void RowsOp::build(OpBuilder &b, OperationState &state, Value table,
                   ScheduleAttr schedule) {
  state.addOperands(table);
  state.getOrAddProperties<Properties>().schedule = schedule;
  addBody(b, state, 3);
}

template <typename OpTy>
static LogicalResult verifyAddress(RowsOp rows, OpTy op) {
  bool isOwnRange = !op.getFrom() || (op.getFrom() == rows.getFrom() &&
                                      op.getTo() == rows.getTo());
  if (op.getTable() == rows.getTable() && op.getRow() == rows.getRow() &&
      isOwnRange && op.getOffsets().empty())
    return success();
  return op.emitOpError() << "expected the table, row and range of the "
                             "enclosing 'tile.rows', and no offsets";
}

LogicalResult RowsOp::verifyRegions() {
  if (failed(verifyBody(*this, {"row", "from", "to"})))
    return failure();
  StoreOp lastStore;
  for (Operation &op : *getBody()) {
    if (auto store = dyn_cast<StoreOp>(op)) {
      if (failed(verifyAddress(*this, store)))
        return failure();
      lastStore = store;
    } else if (auto gather = dyn_cast<GatherOp>(op)) {
      if (failed(verifyAddress(*this, gather)))
        return failure();
      if (lastStore)
        return (gather.emitOpError() << "must come before every store")
                   .attachNote(lastStore.getLoc())
               << "store is here";
    }
  }
  return success();
}

void KernelOp::build(OpBuilder &b, OperationState &state,
                     ScheduleAttr schedule) {
  Properties &properties = state.getOrAddProperties<Properties>();
  properties.schedule = schedule;
  properties.operandSegmentSizes = {0, 0};
  addBody(b, state, 2);
}

KernelOp KernelOp::getNextKernel() {
  Operation *next = (*this)->getNextNode();
  while (next && !isa<KernelOp>(next))
    next = next->getNextNode();
  return cast_if_present<KernelOp>(next);
}

LogicalResult KernelOp::verifyRegions() {
  if (getRowBlocks() && !getMaxWorkers())
    return emitOpError() << "expected 'max_workers' beside 'row_blocks'";
  if (getContinued()) {
    KernelOp next = getNextKernel();
    if (!getRowBlocks() || !next || next.getOperands() != getOperands())
      return emitOpError() << "is continued, so expected a kernel after it "
                              "with the same 'max_workers' and 'row_blocks'";
  }
  return verifyBody(*this, {"worker", "workers"});
}

//===----------------------------------------------------------------------===//
// Accesses
//===----------------------------------------------------------------------===//

static LogicalResult verifyView(Operation *op, TileBuffer tiles,
                                ArrayRef<int64_t> view, int64_t rank,
                                ValueRange offsets) {
  if (!tiles.isRegrouping(view))
    return op->emitOpError()
           << "expected a view that regroups a " << tiles.getLines() << "x"
           << tiles.getColumns() << " tile, but got [" << view << "]";
  if (static_cast<int64_t>(view.size()) != rank ||
      offsets.size() != view.size())
    return op->emitOpError()
           << "expected an axis and an offset for each of the view's "
           << view.size() << " axes, but got " << rank << " and "
           << offsets.size();
  return success();
}

/// Checks a tensor or vector against the buffer that it moves to or from.
static LogicalResult verifyAccess(Operation *op, MemRefType buffer,
                                  ShapedType value, Format format,
                                  bool hasPageAxis, ValueRange offsets,
                                  ArrayRef<int64_t> view) {
  if (value.getElementType() != buffer.getElementType())
    return op->emitOpError()
           << "expected elements of type " << buffer.getElementType()
           << ", but got " << value.getElementType();
  TileBuffer tiles(buffer);
  int64_t rank = value.getRank() - hasPageAxis;
  if (!view.empty())
    return verifyView(op, tiles, view, rank, offsets);
  if (rank > 0 && offsets.empty() &&
      tiles.isRegrouping(value.getShape().take_back(rank)))
    return success();
  auto axes = tiles.getAxes(rank);
  if (format != Format::Batched && hasPageAxis && tiles.isSeenByLine(rank))
    axes.emplace(rank, TileBuffer::Axis::Columns);
  // Without offsets the value is the whole tile.
  auto isWhole = [&](auto axisAndSize) {
    return tiles.getSize(std::get<0>(axisAndSize)) == std::get<1>(axisAndSize);
  };
  if (!axes ||
      (offsets.empty() &&
       !llvm::all_of(llvm::zip(*axes, value.getShape().take_back(rank)),
                     isWhole)))
    return op->emitOpError()
           << "expected " << (hasPageAxis ? "an axis of pages and " : "")
           << "the axes of a " << tiles.getLines() << "x" << tiles.getColumns()
           << " tile, but got " << value;
  if (!offsets.empty() && offsets.size() != axes->size())
    return op->emitOpError()
           << "expected " << rank << " offsets, but got " << offsets.size();
  return success();
}

void GatherOp::build(OpBuilder &b, OperationState &state, RankedTensorType type,
                     Format format, Value buffer, RowsOp rows) {
  bool batched = format == Format::Batched;
  build(b, state, type, format, buffer, rows.getTable(), rows.getRow(),
        batched ? Value() : rows.getFrom(), batched ? Value() : rows.getTo(),
        ValueRange());
}

LogicalResult GatherOp::verify() {
  bool hasPageAxis = getFormat() != Format::Batched;
  if (hasPageAxis != bool(getFrom()) || hasPageAxis != bool(getTo()))
    return emitOpError() << "expected " << (hasPageAxis ? "a" : "no")
                         << " range of positions for a "
                         << stringifyEnum(getFormat()) << " buffer";
  if (getShift() != 0 && (!hasPageAxis || !llvm::isInt<32>(getShift())))
    return emitOpError()
           << "expected a shift only of ragged or paged tiles, and "
              "within 32 bits, but got "
           << getShift();
  return verifyAccess(*this, getBuffer().getType(), getType(), getFormat(),
                      hasPageAxis, getOffsets(), getView());
}

void StoreOp::build(OpBuilder &b, OperationState &state, Format format,
                    Value value, Value buffer, RowsOp rows, Value firstLine) {
  build(b, state, format, value, buffer, rows.getTable(), rows.getRow(),
        rows.getFrom(), rows.getTo(), ValueRange(), firstLine);
}

LogicalResult StoreOp::verify() {
  if (getFormat() == Format::Batched)
    return emitOpError() << "cannot be batched; store over a 'tile.row_table' "
                            "to write one tile for each row";
  return verifyAccess(*this, getBuffer().getType(), getValue().getType(),
                      getFormat(), /*hasPageAxis=*/true, getOffsets(),
                      getView());
}

static LogicalResult verifyTransfer(TransferOpInterface op) {
  VectorType type = op.getVectorType();
  auto tiles = dyn_cast<VectorType>(op.getTiles().getType());
  if (bool(tiles) != bool(op.getLive()))
    return op.emitOpError()
           << "expected 'live' with a vector of tile numbers, and only then";
  if (failed(verifyAccess(op, op.getBuffer().getType(), type, op.getFormat(),
                          bool(tiles), op.getOffsets(), op.getView())))
    return failure();
  if (!tiles)
    return success();
  bool hasRuns =
      op.getFormat() == Format::Paged && op.getView().empty() &&
      TileBuffer(op.getBuffer().getType()).isSeenByLine(type.getRank() - 1);
  if (hasRuns ? type.getDimSize(0) % tiles.getDimSize(0) != 0
              : type.getDimSize(0) != tiles.getDimSize(0))
    return op.emitOpError() << "expected " << type.getDimSize(0)
                            << " tile numbers, but got " << tiles.getDimSize(0);
  return success();
}

LogicalResult ReadOp::verify() { return verifyTransfer(*this); }
LogicalResult WriteOp::verify() { return verifyTransfer(*this); }
LogicalResult PrefetchOp::verify() { return verifyTransfer(*this); }
LogicalResult CopyAsyncOp::verify() { return verifyTransfer(*this); }

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

LogicalResult RingOp::verify() {
  if (!gpu::GPUDialect::hasWorkgroupMemoryAddressSpace(getType()))
    return emitOpError() << "expected workgroup memory, but got " << getType();
  std::optional<int64_t> swizzle = getSwizzle();
  if (!swizzle)
    return success();
  int64_t lineBytes = getType().getShape().back() * getElementBytes(getType());
  if (!llvm::is_contained({16, 32, 64}, *swizzle) || lineBytes % 128 != 0)
    return emitOpError() << "expected a swizzle of 16, 32 or 64 over lines of "
                            "a multiple of 128 bytes, but got "
                         << *swizzle << " over " << lineBytes;
  return success();
}

LogicalResult ReadStageOp::verify() {
  VectorType slot = getSlotType(getRing().getType());
  if (slot != getType())
    return emitOpError() << "expected a result of type " << slot << ", but got "
                         << getType();
  return success();
}
