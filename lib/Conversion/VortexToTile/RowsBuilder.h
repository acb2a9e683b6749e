//===- RowsBuilder.h - Builds one op as a loop over rows ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_VORTEXTOTILE_ROWSBUILDER_H
#define VORTEX_LIB_CONVERSION_VORTEXTOTILE_ROWSBUILDER_H

#include "mlir/IR/Builders.h"
#include "vortex/Dialect/Tile/IR/TileOps.h"

namespace mlir::vortex {

/// Builds a `tile.rows`, and is a builder for its body. What belongs outside
/// the loop is put there.
///
/// Tensors in the body have an axis of pages, unless they are the same for the
/// whole row, and then the axes of a tile that are longer than 1.
class RowsBuilder : public ImplicitLocOpBuilder {
public:
  /// What the body runs over.
  enum class Domain : uint8_t {
    /// Every page of the table.
    Pages,
    /// Each row once, empty or not. The rows take the place of pages.
    Rows,
    /// The last page of each row.
    LastPages,
    /// Every token of the table. The tokens take the place of pages.
    Tokens,
  };

  /// Builds the loop just before `anchor`, and with its location.
  RowsBuilder(Operation *anchor, Value table, Domain domain,
              ScheduleAttr schedule = {});

  /// The domain of an op that makes a value of this type.
  static Domain getDomainOf(VTensorType result) {
    return result.isBatched() ? Domain::Rows : Domain::Pages;
  }

  Value getRow() { return rows.getRow(); }
  Value getFrom() { return rows.getFrom(); }

  /// Whether a gather of this type has an axis of pages.
  bool hasPageAxis(VTensorType type) const {
    return getAccessFormat(type) != Format::Batched;
  }

  /// Reads the tiles of a vtensor.
  Value gather(Value vtensor);

  /// The same, with each tile regrouped to `shape`, and taken from `shift`
  /// positions earlier in the row.
  Value gather(Value vtensor, ArrayRef<int64_t> shape, int64_t shift = 0);

  /// An undefined tensor with a tile of `type`'s shape for each page.
  Value createEmpty(VTensorType type, Type elementType);
  Value createEmpty(ArrayRef<int64_t> shape, Type elementType);

  /// The same, with `value` in every element.
  Value createSplat(VTensorType type, FloatAttr value);

  /// Writes `tiles` to a pool, leaving the lines before `firstLine` alone.
  void storeToPool(Value tiles, Value pool, Value firstLine = {});

  /// Writes `tiles` to new memory, and returns that as a vtensor.
  Value storeResult(Value tiles, VTensorType type);

protected:
  Format getAccessFormat(VTensorType type) const;
  Value getBuffer(Value vtensor);

  Value table;
  Domain domain;
  tile::RowsOp rows;
  /// The length of the axis of pages, once something has needed it.
  Value numPages;
};

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_VORTEXTOTILE_ROWSBUILDER_H
