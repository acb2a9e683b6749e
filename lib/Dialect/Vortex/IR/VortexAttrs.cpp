//===- VortexAttrs.cpp - Attributes of the vortex dialect -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Vortex/IR/VortexAttrs.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::vortex;

#include "vortex/Dialect/Vortex/IR/VortexEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "vortex/Dialect/Vortex/IR/VortexAttrs.cpp.inc"

void VortexDialect::registerAttributes() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "vortex/Dialect/Vortex/IR/VortexAttrs.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// ScheduleAttr
//===----------------------------------------------------------------------===//

static ParseResult parseBool(AsmParser &parser, bool &value) {
  value = succeeded(parser.parseOptionalKeyword("true"));
  if (value || succeeded(parser.parseOptionalKeyword("false")))
    return success();
  return parser.emitError(parser.getCurrentLocation(),
                          "expected 'true' or 'false'");
}

Attribute ScheduleAttr::parse(AsmParser &parser, Type) {
  SmallVector<int64_t> tile;
  std::optional<int64_t> lanes, stages, warps, blocks;
  std::optional<bool> mma;
  llvm::StringSet<> seen;

  auto parseField = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    StringRef key;
    if (parser.parseKeyword(&key) || parser.parseEqual())
      return failure();
    if (!seen.insert(key).second)
      return parser.emitError(loc)
             << "schedule field '" << key << "' is given twice";
    if (key == "tile")
      return failure(parser.parseLSquare() ||
                     parser.parseCommaSeparatedList([&] {
                       return parser.parseInteger(tile.emplace_back());
                     }) ||
                     parser.parseRSquare());
    if (key == "lanes")
      return parser.parseInteger(lanes.emplace());
    if (key == "mma")
      return parseBool(parser, mma.emplace());
    if (key == "stages")
      return parser.parseInteger(stages.emplace());
    if (key == "warps")
      return parser.parseInteger(warps.emplace());
    if (key == "blocks")
      return parser.parseInteger(blocks.emplace());
    return parser.emitError(loc)
           << "expected a schedule field (tile, lanes, mma, stages, warps or "
              "blocks), but got '"
           << key << "'";
  };

  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseField))
    return {};
  return parser.getChecked<ScheduleAttr>(loc, parser.getContext(), tile, lanes,
                                         mma, stages, warps, blocks);
}

void ScheduleAttr::print(AsmPrinter &printer) const {
  raw_ostream &os = printer.getStream();
  llvm::ListSeparator comma;
  auto printField = [&](StringRef key, std::optional<int64_t> value) {
    if (value)
      os << comma << key << " = " << *value;
  };

  os << '<';
  if (!getTile().empty())
    os << comma << "tile = " << llvm::interleaved_array(getTile());
  printField("lanes", getLanes());
  if (std::optional<bool> mma = getMma())
    os << comma << "mma = " << (*mma ? "true" : "false");
  printField("stages", getStages());
  printField("warps", getWarps());
  printField("blocks", getBlocks());
  os << '>';
}

LogicalResult ScheduleAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   ArrayRef<int64_t> tile,
                                   std::optional<int64_t> lanes,
                                   std::optional<bool> mma,
                                   std::optional<int64_t> stages,
                                   std::optional<int64_t> warps,
                                   std::optional<int64_t> blocks) {
  // C1.
  for (int64_t size : tile)
    if (size < 1 || size > kMaxTileSize)
      return emitError() << "expected tile sizes between 1 and " << kMaxTileSize
                         << ", but got " << size;
  // C2.
  if (lanes && (*lanes < 1 || !llvm::isPowerOf2_64(*lanes)))
    return emitError() << "expected lanes to be a power of two, but got "
                       << *lanes;
  // C3.
  if (stages && *stages < 0)
    return emitError() << "expected 0 or more stages, but got " << *stages;
  // C4.
  if (warps && *warps < 1)
    return emitError() << "expected 1 or more warps, but got " << *warps;
  if (blocks && *blocks < 1)
    return emitError() << "expected 1 or more blocks, but got " << *blocks;
  return success();
}
