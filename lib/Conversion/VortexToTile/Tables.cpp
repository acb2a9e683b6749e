//===- Tables.cpp - Ops that make a page table ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Lowerings.h"

#include "RowsBuilder.h"
#include "vortex/Dialect/Tile/IR/SelectionOps.h"

#include <cmath>

using namespace mlir;
using namespace mlir::vortex;

static constexpr int64_t kWholeShare = ::vortex::abi::kWholeShare;

namespace {
/// A bound on the pages of a table, as `tile.alloc_table` takes it.
struct Room {
  static Room of(Value table) {
    if (auto alloc = table.getDefiningOp<tile::AllocTableOp>())
      return {alloc.getPerRowAttr().getInt(), alloc.getShareAttr().getInt()};
    return {0, kWholeShare};
  }

  Room operator+(Room other) const {
    return {std::min<int64_t>(perRow + other.perRow, INT32_MAX),
            std::min(share + other.share, kWholeShare)};
  }

  /// Room for `part` 65536ths of these pages.
  Room scale(int64_t part) const {
    return {llvm::divideCeilSigned(perRow * part, kWholeShare),
            llvm::divideCeilSigned(share * part, kWholeShare)};
  }

  int64_t perRow, share;
};
} // namespace

/// Allocates a selection from `source`, which is a bound on it too.
static Value buildTable(ImplicitLocOpBuilder &b, Value source, Room room) {
  if (Room whole = Room::of(source);
      whole.perRow <= room.perRow && whole.share <= room.share)
    room = whole;
  return tile::AllocTableOp::create(b, source, room.perRow, room.share);
}

/// The pools of the first op that reads any over the table that `op` makes.
static SmallVector<Value> buildNextPools(ImplicitLocOpBuilder &b,
                                         Operation *op) {
  SetVector<Value> pools;
  for (Operation *next = op; next && pools.empty(); next = next->getNextNode())
    if (llvm::is_contained(next->getOperands(), op->getResult(0)))
      for (Value operand : next->getOperands())
        if (hasEffect<MemoryEffects::Read>(next, operand))
          pools.insert(operand);
  return llvm::map_to_vector(pools, [&](Value pool) -> Value {
    return tile::ToMemRefOp::create(b, pool);
  });
}

static Value buildNumbers(ImplicitLocOpBuilder &b, Type element, Format format,
                          Value table) {
  return tile::AllocOp::create(
      b, MemRefType::get({ShapedType::kDynamic, 1, 1}, element), format, table);
}

//===----------------------------------------------------------------------===//
// CompletedPagesOp
//===----------------------------------------------------------------------===//

void mlir::vortex::lower(CompletedPagesOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value table = tile::CompletedTableOp::create(b, op.getType(), op.getSlots(),
                                               op.getKvHeadsAttr());
  op.replaceAllUsesWith(table);
}

//===----------------------------------------------------------------------===//
// TopKOp
//===----------------------------------------------------------------------===//

static Value buildRaggedScores(TopKOp op) {
  VTensorType type = op.getScores().getType();
  if (type.isRagged())
    return op.getScores();
  RowsBuilder b(op, op.getTable(), RowsBuilder::Domain::Pages, /*axes=*/{});
  auto ragged = VTensorType::get(1, 1, type.getElementType(), Format::Ragged);
  // One score for a whole row is a tie, whatever its value.
  RowsBuilder::Named tiles =
      type.isBatched() ? b.splat("p", b.getFloatAttr(type.getElementType(), 0))
                       : b.read(op.getScores(), "p");
  return b.storeResult(tiles, ragged);
}

static Room getRoom(TopKOp op) {
  auto budget =
      static_cast<int64_t>(op.getK() + op.getKeepFirst() + op.getKeepLast());
  // The last part covers the rounding of a row's length and of the product.
  double ratio = op.getRatio().convertToDouble();
  int64_t part =
      ratio == 0 ? 0 : static_cast<int64_t>(std::ceil(ratio * kWholeShare)) + 1;
  return Room{budget, 0} + Room::of(op.getTable()).scale(part);
}

void mlir::vortex::lower(TopKOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value scores = tile::ToMemRefOp::create(b, buildRaggedScores(op));
  Value kept = buildTable(b, op.getTable(), getRoom(op));
  Value budgets;
  if (op.getBudgets())
    budgets = tile::PerRowOp::create(b, op.getBudgets(), kept);
  tile::TopKOp::create(b, scores, budgets, op.getTable(), kept,
                       /*positions=*/Value(), buildNextPools(b, op),
                       /*tail_rows=*/Value(), op.getK(), op.getRatio(),
                       op.getKeepFirst(), op.getKeepLast(),
                       op.getScheduleAttr());
  op.replaceAllUsesWith(kept);
}

//===----------------------------------------------------------------------===//
// UnionOp
//===----------------------------------------------------------------------===//

namespace {
/// An operand of a union, as `tile.mark_union` takes it.
struct Side {
  SmallVector<Value> tables, positions;
  Room room;
};
} // namespace

static tile::TopKOp findMaker(Value table) {
  for (Operation *user : table.getUsers())
    if (auto topk = dyn_cast<tile::TopKOp>(user);
        topk && topk.getKept() == table)
      return topk;
  return {};
}

/// A row may list one id twice, so a selection that was made here records where
/// it found its pages.
static Side traceSide(Value selection, Value table) {
  SmallVector<tile::TopKOp> makers;
  for (Value link = selection; link != table; link = makers.back().getTable())
    if (!makers.emplace_back(findMaker(link)))
      return {{selection}, {}, Room::of(table)};

  Side side{{}, {}, Room::of(selection)};
  for (tile::TopKOp maker : makers) {
    if (!maker.getPositions()) {
      ImplicitLocOpBuilder b(maker.getLoc(), maker);
      maker.getPositionsMutable().assign(
          buildNumbers(b, b.getI32Type(), Format::Ragged, maker.getKept()));
    }
    side.tables.push_back(maker.getKept());
    side.positions.push_back(maker.getPositions());
  }
  return side;
}

/// Marks the pages, and then keeps as many of the highest marks as a row has.
void mlir::vortex::lower(UnionOp op) {
  Value table = op.getTable();
  if (op.getA() == table || op.getB() == table)
    return op.replaceAllUsesWith(table);
  Side first = traceSide(op.getA(), table);
  Side second = traceSide(op.getB(), table);

  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value marks = buildNumbers(b, b.getF32Type(), Format::Ragged, table);
  Value counts = buildNumbers(b, b.getI32Type(), Format::Batched, table);
  tile::MarkUnionOp::create(b, first.tables, first.positions, second.tables,
                            second.positions, table, marks, counts);
  Value kept = buildTable(b, table, first.room + second.room);
  tile::TopKOp::create(b, marks, counts, table, kept, /*positions=*/Value(),
                       buildNextPools(b, op), /*tail_rows=*/Value(),
                       /*k=*/INT32_MAX,
                       /*ratio=*/APFloat(0.0F),
                       /*keep_first=*/0, /*keep_last=*/0, ScheduleAttr());
  op.replaceAllUsesWith(kept);
}
