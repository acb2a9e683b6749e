//===- Header.cpp - Writes the C header of an object file -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Header.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;
using mlir::vortex::ObjectNames;
namespace abi = ::vortex::abi;

//===----------------------------------------------------------------------===//
// Names
//===----------------------------------------------------------------------===//

/// Joins the runs of letters and digits in `name` with single underscores. A
/// word always follows a prefix of ours, so it is no keyword or reserved name.
static std::string makeWord(StringRef name) {
  constexpr size_t kMaxLength = 96;
  std::string word;
  for (char c : name.take_front(kMaxLength)) {
    if (isAlnum(c))
      word += c;
    else if (!word.empty() && word.back() != '_')
      word += '_';
  }
  return word.empty() ? "unnamed" : StringRef(word).rtrim('_').str();
}

/// Gives each name a word of its own. One that is a word already keeps it.
static SmallVector<std::string> makeDistinctWords(ArrayRef<StringRef> names) {
  SmallVector<std::string> words(names.size());
  StringSet<> taken;
  for (auto [name, word] : zip_equal(names, words))
    if (makeWord(name) == name && taken.insert(name).second)
      word = name;
  for (auto [name, word] : zip_equal(names, words)) {
    if (!word.empty())
      continue;
    std::string stem = makeWord(name);
    word = stem;
    for (unsigned count = 2; !taken.insert(word).second; ++count)
      word = stem + "_" + std::to_string(count);
  }
  return words;
}

/// Quotes `text` for a line comment, which no character of it can then end or
/// continue. A question mark could start a trigraph.
static std::string quote(StringRef text) {
  std::string quoted;
  raw_string_ostream os(quoted);
  os << '"';
  for (unsigned char c : text) {
    if (isPrint(c) && !StringRef("\"\\?").contains(c))
      os << c;
    else
      os << '\\' << format_hex_no_prefix(c, 2, /*Upper=*/true);
  }
  os << '"';
  return quoted;
}

ObjectNames::ObjectNames(StringRef name, StringRef source)
    : prefix("vortex_" + makeWord(name)) {
  constexpr size_t kHashBytes = 8;
  // The names of kernels, which share the object, all end in a digit.
  image = prefix + "_" +
          toHex(BLAKE3::hash<kHashBytes>(arrayRefFromStringRef(source)),
                /*LowerCase=*/true) +
          "_image";
}

//===----------------------------------------------------------------------===//
// Parameters
//===----------------------------------------------------------------------===//

namespace {
/// An element type in MLIR, in the runtime's API, and as a scalar in C.
struct Spellings {
  StringRef mlir, runtime, scalar;
};
} // namespace

static Spellings getSpellings(abi::ElementType type) {
  switch (type) {
  case abi::ElementType::BF16:
    return {"bf16", "VORTEX_TYPE_BF16", "uint16_t"};
  case abi::ElementType::F16:
    return {"f16", "VORTEX_TYPE_F16", "uint16_t"};
  case abi::ElementType::F32:
    return {"f32", "VORTEX_TYPE_F32", "float"};
  case abi::ElementType::F8E4M3FN:
    return {"f8E4M3FN", "VORTEX_TYPE_F8E4M3FN", "uint8_t"};
  case abi::ElementType::F8E5M2:
    return {"f8E5M2", "VORTEX_TYPE_F8E5M2", "uint8_t"};
  case abi::ElementType::I32:
    return {"i32", "VORTEX_TYPE_I32", "int32_t"};
  case abi::ElementType::I64:
    return {"i64", "VORTEX_TYPE_I64", "int64_t"};
  case abi::ElementType::I8:
    return {"i8", "VORTEX_TYPE_I8", "int8_t"};
  }
  llvm_unreachable("unknown element type");
}

static StringRef getDirection(abi::Access access) {
  if (access == abi::Access::Read)
    return "in_";
  return access == abi::Access::Result ? "out_" : "inout_";
}

static std::string describeAxis(const abi::Dimension &axis) {
  if (axis.size != abi::kNone)
    return std::to_string(axis.size);
  if (axis.symbol == abi::kNone)
    return "?";
  if (axis.divisor == 1)
    return formatv("s{0}", axis.symbol);
  return formatv("ceil(s{0} / {1})", axis.symbol, axis.divisor);
}

/// Says what the caller must pass.
static std::string describe(const abi::Parameter &p) {
  StringRef type = getSpellings(p.elementType).mlir;
  switch (p.kind) {
  case abi::Kind::Table:
    return formatv("page table, page size {0}", p.pageSize);
  case abi::Kind::Batched:
    if (p.heads == 0)
      return formatv("batched {0} [rows, {1}, {2}]", type, p.lines, p.columns);
    return formatv("batched {0} [groups, {1}, {2}, {3}], strides [?, ?, ?, 1]",
                   type, p.heads, p.lines, p.columns);
  case abi::Kind::Ragged:
    return formatv("ragged {0} [pages, {1}, {2}]", type, p.lines, p.columns);
  case abi::Kind::Paged:
    if (p.heads == 0)
      return formatv("pool {0} [tiles, {1}, {2}]", type, p.lines, p.columns);
    return formatv(
        "pool {0} [groups, {1}, {2}, {3}], strides [{4}, {5}, {6}, 1]", type,
        p.heads, p.lines, p.columns, p.strides[0], p.strides[1], p.strides[2]);
  case abi::Kind::Slots:
    return formatv("slots {0} [tokens]", type);
  case abi::Kind::Dense:
    return formatv(
        "dense {0} [{1}]", type,
        join(map_to_vector(ArrayRef(p.shape, p.rank), describeAxis), ", "));
  case abi::Kind::Scalar:
    return formatv("scalar {0}", type);
  }
  llvm_unreachable("unknown kind of parameter");
}

//===----------------------------------------------------------------------===//
// The header
//===----------------------------------------------------------------------===//

/// Takes the prefix and the image.
static constexpr char kModuleText[] =
    R"(// Generated by the Vortex compiler. Do not edit.
//
// Link the object file of the same source, and libVortexRuntime. Load the
// module, profile a function for its capacities, then run it as often as
// needed. Each handle is one of vortex-c/Runtime.h, and is destroyed there.

#ifndef {1}_H
#define {1}_H

#include "vortex-c/Runtime.h"

#ifdef __cplusplus
extern "C" {{
#endif

extern const VortexModuleImage {1};

typedef struct {{
  VortexModule *handle;
} {0}_module;

static inline VortexStatus {0}_load(
    VortexContext *context, {0}_module *module) {{
  return vortexModuleLoad(context, &{1},
                          module ? &module->handle : NULL);
}
)";

/// Takes the prefix, and the function's word, index and quoted name.
static constexpr char kProfileText[] = R"(
// @{3}

typedef struct {{
  VortexProfile *handle;
} {0}_plan_{1};

static inline VortexStatus {0}_profile_{1}(
    {0}_module module, const VortexProfileOptions *capacities,
    {0}_plan_{1} *plan) {{
  return vortexProfileCreate(module.handle, {2}, capacities,
                             plan ? &plan->handle : NULL);
}

)";

static void writeFunction(raw_ostream &os, const abi::Function &function,
                          StringRef prefix, StringRef word) {
  ArrayRef parameters(function.parameters, function.numParameters);
  SmallVector<std::string> names = makeDistinctWords(map_to_vector(
      parameters, [](const abi::Parameter &p) { return StringRef(p.name); }));

  std::string declarations, scalars, operands;
  for (auto [index, p, name] : enumerate(parameters, names)) {
    name.insert(0, getDirection(p.access));
    std::string type = "const VortexTensor *", tensor = name, table = "NULL";
    if (p.kind == abi::Kind::Table) {
      type = "const VortexPageTable *";
      std::swap(tensor, table);
    } else if (p.kind == abi::Kind::Scalar) {
      Spellings spellings = getSpellings(p.elementType);
      type = (spellings.scalar + " ").str();
      tensor = formatv("&scalar{0}", index);
      scalars += formatv("  const VortexTensor scalar{0} = {{\n"
                         "      sizeof(VortexTensor), &{1}, VORTEX_DEVICE_CPU, "
                         "0, {2}, 0, NULL, NULL};\n",
                         index, name, spellings.runtime);
    }
    declarations += formatv("    {0}{1}, // {2}: {3}\n", type, name,
                            quote(p.name), describe(p));
    operands +=
        formatv("      {{sizeof(VortexOperand), {0}, {1}},\n", tensor, table);
  }

  os << formatv("static inline VortexStatus {0}_run_{1}(\n"
                "    {0}_plan_{1} plan,\n{2}    void *stream) {{\n{3}",
                prefix, word, declarations, scalars);
  os << "  const VortexOperand operands[] = {\n" << operands << "  };\n";
  os << "  return vortexProfileExecute(plan.handle, operands, "
     << parameters.size() << ", stream);\n}\n";
}

std::string mlir::vortex::writeHeader(const abi::Module &module,
                                      const ObjectNames &names) {
  std::string text;
  raw_string_ostream os(text);
  os << formatv(kModuleText, names.prefix, names.image);

  ArrayRef functions(module.functions, module.numFunctions);
  SmallVector<std::string> words = makeDistinctWords(map_to_vector(
      functions, [](const abi::Function &f) { return StringRef(f.name); }));
  for (auto [index, function, word] : enumerate(functions, words)) {
    os << formatv(kProfileText, names.prefix, word, index,
                  quote(function.name));
    writeFunction(os, function, names.prefix, word);
  }
  os << "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
  return text;
}
