//===- VortexTypes.cpp - Types of the vortex dialect ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Vortex/IR/VortexTypes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vortex;

#define GET_TYPEDEF_CLASSES
#include "vortex/Dialect/Vortex/IR/VortexTypes.cpp.inc"

void VortexDialect::registerTypes() {
  addTypes<
#define GET_TYPEDEF_LIST
#include "vortex/Dialect/Vortex/IR/VortexTypes.cpp.inc"
      >();
}

//===----------------------------------------------------------------------===//
// PageTableType
//===----------------------------------------------------------------------===//

LogicalResult
PageTableType::verify(function_ref<InFlightDiagnostic()> emitError,
                      int64_t pageSize) {
  // C1.
  if (pageSize < 1 || pageSize > kMaxPageSize)
    return emitError() << "expected a page size between 1 and " << kMaxPageSize
                       << ", but got " << pageSize;
  return success();
}

//===----------------------------------------------------------------------===//
// VTensorType
//===----------------------------------------------------------------------===//

static std::string formatSize(int64_t size) {
  return ShapedType::isDynamic(size) ? "?" : std::to_string(size);
}

Type VTensorType::parse(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type elementType;
  if (parser.parseLess() || parser.parseDimensionList(shape) ||
      parser.parseType(elementType))
    return {};
  if (shape.size() != 3 || ShapedType::isStatic(shape[0]) ||
      ShapedType::isDynamic(shape[1]) || ShapedType::isDynamic(shape[2])) {
    InFlightDiagnostic error = parser.emitError(loc);
    error << "expected a shape '?xRxC' with static R and C, but got '";
    llvm::interleave(
        shape, [&](int64_t size) { error << formatSize(size); },
        [&] { error << "x"; });
    error << "'";
    return {};
  }

  SMLoc formatLoc;
  StringRef keyword;
  if (parser.parseComma() || parser.getCurrentLocation(&formatLoc) ||
      parser.parseKeyword(&keyword))
    return {};
  std::optional<Format> format = symbolizeFormat(keyword);
  if (!format) {
    parser.emitError(formatLoc)
        << "expected a format (batched, ragged or paged), but got '" << keyword
        << "'";
    return {};
  }

  int64_t heads = 0;
  SmallVector<int64_t> strides;
  auto parseStride = [&]() -> ParseResult {
    int64_t &stride = strides.emplace_back(ShapedType::kDynamic);
    if (succeeded(parser.parseOptionalQuestion()))
      return success();
    return parser.parseInteger(stride);
  };
  if (succeeded(parser.parseOptionalComma()) &&
      (parser.parseKeyword("heads") || parser.parseEqual() ||
       parser.parseInteger(heads) || parser.parseComma() ||
       parser.parseKeyword("strides") || parser.parseEqual() ||
       parser.parseLSquare() || parser.parseCommaSeparatedList(parseStride) ||
       parser.parseRSquare()))
    return {};
  if (parser.parseGreater())
    return {};
  return parser.getChecked<VTensorType>(loc, parser.getContext(), shape[1],
                                        shape[2], elementType, *format, heads,
                                        strides);
}

void VTensorType::print(AsmPrinter &printer) const {
  printer << "<?x" << getLines() << 'x' << getColumns() << 'x'
          << getElementType() << ", " << stringifyFormat(getFormat());
  if (!isPacked()) {
    printer << ", heads = " << getHeads() << ", strides = [";
    llvm::interleaveComma(llvm::map_range(getStrides(), formatSize), printer);
    printer << ']';
  }
  printer << '>';
}

/// Checks that no two elements of a strided pool share an address.
static LogicalResult
verifyNoOverlap(function_ref<InFlightDiagnostic()> emitError, int64_t heads,
                int64_t lines, int64_t columns, ArrayRef<int64_t> strides) {
  struct Axis {
    StringRef name;
    int64_t size, stride;
  };
  // The type does not say how many pages there are, so ask for room for two.
  Axis axes[] = {{"line", lines, strides[2]},
                 {"head", heads, strides[1]},
                 {"page", 2, strides[0]}};
  llvm::sort(axes, [](const Axis &a, const Axis &b) {
    return std::tie(a.stride, a.size) < std::tie(b.stride, b.size);
  });

  auto span = static_cast<uint64_t>(columns);
  for (const Axis &axis : axes) {
    auto stride = static_cast<uint64_t>(axis.stride);
    if (axis.size > 1 && stride < span)
      return emitError() << "expected a " << axis.name << " stride of at least "
                         << span << " so that elements do not overlap, but got "
                         << stride;
    span = llvm::SaturatingMultiplyAdd<uint64_t>(axis.size - 1, stride, span);
  }
  if (span > static_cast<uint64_t>(VTensorType::kMaxSpan))
    return emitError() << "expected two pages to span at most "
                       << VTensorType::kMaxSpan << " elements, but got "
                       << span;
  return success();
}

LogicalResult VTensorType::verify(function_ref<InFlightDiagnostic()> emitError,
                                  int64_t lines, int64_t columns,
                                  Type elementType, Format format,
                                  int64_t heads, ArrayRef<int64_t> strides) {
  // C1.
  if (lines < 1 || columns < 1 || lines > kMaxTileElements / columns)
    return emitError() << "expected tiles of between 1 and " << kMaxTileElements
                       << " elements, but got " << lines << "x" << columns;
  // C2.
  if (!isa<BFloat16Type, Float16Type, Float32Type, Float8E4M3FNType,
           Float8E5M2Type>(elementType))
    return emitError() << "expected elements of bf16, f16, f32, f8E4M3FN or "
                          "f8E5M2, but got "
                       << elementType;
  if (heads == 0 && strides.empty())
    return success();

  // C3.
  if (format == Format::Ragged)
    return emitError() << "expected heads and strides only on a paged or "
                          "batched type, but got a ragged one";
  // C4.
  if (heads < 1 || heads > kMaxHeads)
    return emitError() << "expected between 1 and " << kMaxHeads
                       << " heads, but got " << heads;
  // C5.
  if (strides.size() != 3)
    return emitError() << "expected 3 strides (page, head and line), but got "
                       << strides.size();
  if (format == Format::Batched) {
    for (int64_t stride : strides)
      if (ShapedType::isStatic(stride))
        return emitError() << "expected the strides of a batched type to be "
                              "'?', but got "
                           << stride;
    return success();
  }
  for (int64_t stride : strides)
    if (stride < 1 || stride > kMaxStride)
      return emitError() << "expected strides between 1 and " << kMaxStride
                         << ", but got " << formatSize(stride);
  // C6 and C7.
  return verifyNoOverlap(emitError, heads, lines, columns, strides);
}

MemRefType VTensorType::getMemRefType() const {
  if (isPacked())
    return MemRefType::get({ShapedType::kDynamic, getLines(), getColumns()},
                           getElementType());
  SmallVector<int64_t> strides(getStrides());
  strides.push_back(1);
  return MemRefType::get(
      {ShapedType::kDynamic, getHeads(), getLines(), getColumns()},
      getElementType(),
      StridedLayoutAttr::get(getContext(), /*offset=*/0, strides));
}
