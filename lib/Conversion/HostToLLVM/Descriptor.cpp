//===- Descriptor.cpp - The constant that describes a module --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Descriptor.h"

#include "vortex/Runtime/ABI.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::vortex;
namespace abi = ::vortex::abi;

namespace {
/// A field of a struct of the ABI: a number, or the address of a symbol.
struct Word {
  Word(int64_t number) : number(number) {}
  template <typename Enum, typename = std::enable_if_t<std::is_enum_v<Enum>>>
  Word(Enum value) : number(static_cast<int64_t>(value)) {}
  Word(StringAttr symbol) : symbol(symbol) {}

  /// Zero also serves as a null pointer.
  int64_t number = 0;
  StringAttr symbol;
};

/// An array of one struct of the ABI.
template <typename Struct>
struct Array {
  template <typename... Fields>
  void append(Fields... fields) {
    static_assert(sizeof...(Fields) * sizeof(int64_t) == sizeof(Struct),
                  "the descriptor is out of step with ABI.h");
    words.append({Word(fields)...});
    ++size;
  }

  SmallVector<Word> words;
  int64_t size = 0;
};

class DescriptorEmitter {
public:
  explicit DescriptorEmitter(ImplicitLocOpBuilder &b) : b(b) {}

  void emit(const Target &target, ArrayRef<FunctionDescription> functions,
            ArrayRef<KernelDescription> kernels);

private:
  void append(Array<abi::Function> &array, const FunctionDescription &function);
  StringAttr emitString(StringRef text, StringRef name);
  StringAttr emitString(StringRef text) {
    return emitString(text, makeName("string"));
  }
  StringAttr emitFormula(AffineExpr expr);
  StringAttr emitShape(ShapedType type, AffineMapAttr shape);
  StringAttr emitWords(ArrayRef<Word> words, StringRef name,
                       LLVM::Linkage linkage);

  template <typename Struct>
  StringAttr emitArray(const Array<Struct> &array, StringRef stem) {
    if (array.size == 0)
      return {};
    return emitWords(array.words, makeName(stem), LLVM::Linkage::Private);
  }

  std::string makeName(StringRef stem) {
    return ("vortex." + stem + "." + Twine(numGlobals++)).str();
  }

  ImplicitLocOpBuilder &b;
  unsigned numGlobals = 0;
};
} // namespace

StringAttr DescriptorEmitter::emitString(StringRef text, StringRef name) {
  auto type = LLVM::LLVMArrayType::get(b.getI8Type(), text.size() + 1);
  return LLVM::GlobalOp::create(b, type, /*isConstant=*/true,
                                LLVM::Linkage::Private, name,
                                b.getStringAttr(text.str() + '\0'))
      .getSymNameAttr();
}

StringAttr DescriptorEmitter::emitWords(ArrayRef<Word> words, StringRef name,
                                        LLVM::Linkage linkage) {
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  auto type = LLVM::LLVMStructType::getLiteral(
      b.getContext(), llvm::map_to_vector(words, [&](const Word &word) {
        return word.symbol ? pointer : b.getI64Type();
      }));
  auto global = LLVM::GlobalOp::create(b, type, /*isConstant=*/true, linkage,
                                       name, Attribute(), alignof(abi::Module));

  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&global.getInitializerRegion());
  Value value = LLVM::ZeroOp::create(b, type);
  for (auto [index, word] : llvm::enumerate(words)) {
    if (!word.symbol && word.number == 0)
      continue;
    Value field =
        word.symbol
            ? LLVM::AddressOfOp::create(b, pointer, word.symbol.getValue())
            : createI64(b, word.number);
    value = LLVM::InsertValueOp::create(b, value, field,
                                        static_cast<int64_t>(index));
  }
  LLVM::ReturnOp::create(b, value);
  return global.getSymNameAttr();
}

StringAttr DescriptorEmitter::emitFormula(AffineExpr expr) {
  using Kind = abi::Expression::Kind;
  Array<abi::Expression> node;
  if (auto constant = dyn_cast<AffineConstantExpr>(expr)) {
    node.append(Kind::Constant, constant.getValue(), StringAttr(),
                StringAttr());
  } else if (auto symbol = dyn_cast<AffineSymbolExpr>(expr)) {
    node.append(Kind::Symbol, symbol.getPosition(), StringAttr(), StringAttr());
  } else {
    auto binary = cast<AffineBinaryOpExpr>(expr);
    AffineExprKind kind = expr.getKind();
    StringAttr lhs = emitFormula(binary.getLHS());
    StringAttr rhs = emitFormula(binary.getRHS());
    node.append(kind == AffineExprKind::Add        ? Kind::Add
                : kind == AffineExprKind::Mul      ? Kind::Mul
                : kind == AffineExprKind::FloorDiv ? Kind::FloorDiv
                                                   : Kind::CeilDiv,
                0, lhs, rhs);
  }
  return emitArray(node, "formula");
}

StringAttr DescriptorEmitter::emitShape(ShapedType type, AffineMapAttr shape) {
  Array<abi::Dimension> dimensions;
  for (auto [axis, expr] : llvm::zip_equal(tile::getDimensions(type, shape),
                                           shape.getValue().getResults())) {
    bool isComputed = axis.size == abi::kNone && axis.symbol == abi::kNone;
    dimensions.append(axis.size, axis.symbol, axis.divisor,
                      isComputed ? emitFormula(expr) : StringAttr());
  }
  return emitArray(dimensions, "shape");
}

void DescriptorEmitter::append(Array<abi::Function> &array,
                               const FunctionDescription &function) {
  tile::SignatureAttr signature = function.signature;
  Array<abi::Parameter> parameters;
  for (tile::ParameterAttr attr : signature.getParameters()) {
    abi::Parameter p = attr.toABI();
    StringAttr shape;
    if (p.kind == abi::Kind::Dense) {
      auto type = cast<ShapedType>(attr.getDeclared());
      p.rank = type.getRank();
      shape = emitShape(type, attr.getShape());
    }
    parameters.append(emitString(attr.getName()), p.kind, p.access,
                      p.elementType, p.lines, p.columns, p.heads, p.strides[0],
                      p.strides[1], p.strides[2], p.alignment, p.pageSize,
                      p.rank, shape, p.symbol);
  }
  Array<abi::Table> tables;
  for (tile::TableAttr table : signature.getTables())
    tables.append(table.getParameter(), table.getPageSize(), table.getKvHeads(),
                  table.getPerRow(), table.getShare(), table.getResult());
  Array<abi::Use> uses;
  for (tile::UseAttr use : signature.getUses())
    uses.append(use.getParameter(), use.getTable());
  Array<abi::Temporary> temporaries;
  for (tile::TemporaryAttr temporary : signature.getTemporaries()) {
    tile::ExtentAttr extent = temporary.getExtent();
    temporaries.append(temporary.getTable(), extent.getFixed(),
                       extent.getPerRow(), extent.getPerPosition(),
                       extent.getPerProcessor(), temporary.getTileBytes());
  }
  Array<abi::Scratch> scratch;
  for (tile::ScratchAttr part : signature.getScratch()) {
    MemRefType type = part.getBuffer();
    StringAttr contents;
    if (DenseElementsAttr constant = part.getContents())
      contents = emitString(llvm::toStringRef(constant.getRawData()));
    scratch.append(type.getElementTypeBitWidth() / 8, type.getRank(),
                   emitShape(type, part.getShape()), contents);
  }

  // Named, so that they are emitted in this order by every compiler.
  StringAttr name = emitString(function.name);
  StringAttr parameterData = emitArray(parameters, "parameters");
  StringAttr tableData = emitArray(tables, "tables");
  StringAttr useData = emitArray(uses, "uses");
  StringAttr temporaryData = emitArray(temporaries, "temporaries");
  StringAttr scratchData = emitArray(scratch, "scratch");
  array.append(name, SymbolTable::getSymbolName(function.entry),
               parameters.size, parameterData, tables.size, tableData,
               uses.size, useData, temporaries.size, temporaryData,
               signature.getNumSymbols(), scratch.size, scratchData);
}

void DescriptorEmitter::emit(const Target &target,
                             ArrayRef<FunctionDescription> functions,
                             ArrayRef<KernelDescription> kernels) {
  StringAttr ptx;
  if (target.isGpu())
    ptx = LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                                 /*isConstant=*/true, LLVM::Linkage::External,
                                 kPtxSymbol, Attribute())
              .getSymNameAttr();

  Array<abi::Kernel> kernelArray;
  for (const KernelDescription &kernel : kernels) {
    StringAttr runBlock;
    if (!target.isGpu())
      runBlock = LLVM::LLVMFuncOp::create(b, kernel.name,
                                          getRunBlockType(b.getContext()))
                     .getSymNameAttr();
    kernelArray.append(emitString(kernel.name), runBlock, kernel.shape.threads,
                       kernel.shape.sharedBytes, kernel.dependent);
  }
  StringAttr kernelData = emitArray(kernelArray, "kernels");

  Array<abi::Function> functionArray;
  for (const FunctionDescription &function : functions)
    append(functionArray, function);
  StringAttr functionData = emitArray(functionArray, "functions");

  Array<abi::Condition> conditions;
  for (auto [index, function] : llvm::enumerate(functions)) {
    for (tile::ConditionAttr condition : function.signature.getConditions()) {
      AffineMap sizes = condition.getSizes().getValue();
      StringAttr lhs = emitFormula(sizes.getResult(0));
      StringAttr rhs = emitFormula(sizes.getResult(1));
      conditions.append(static_cast<int64_t>(index), lhs, rhs,
                        condition.getLine());
    }
  }
  StringAttr conditionData = emitArray(conditions, "conditions");

  Array<abi::Module> module;
  module.append(abi::kVersion, emitString(target.name, kTargetSymbol), ptx,
                kernelArray.size, kernelData, functionArray.size, functionData,
                conditions.size, conditionData);
  emitWords(module.words, kDescriptorSymbol, LLVM::Linkage::External);
}

void mlir::vortex::emitDescriptor(ImplicitLocOpBuilder &b, const Target &target,
                                  ArrayRef<FunctionDescription> functions,
                                  ArrayRef<KernelDescription> kernels) {
  DescriptorEmitter(b).emit(target, functions, kernels);
}
