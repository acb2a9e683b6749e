//===- Tuning.cpp - Tuning files as the compiler's input ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Tuning.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Support/DebugStringHelper.h"
#include "vortex/Dialect/Tile/Transforms/Tuning/Passes.h"
#include "vortex/Dialect/Vortex/IR/VortexAttrs.h"
#include "vortex/Dialect/Vortex/IR/VortexOps.h"
#include "vortex/Pipelines/Pipelines.h"
#include "vortex/Support/TuningFile.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
using namespace mlir::vortex;
namespace tuning = ::vortex::tuning;

static StringRef getTargetName(const VortexCompileOptions &options) {
  return options.target ? options.target : "cpu";
}

/// Gives each batched argument that has strides the type of a packed one.
static void dropStrides(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<VTensorType>(argument.getType());
    if (!type || !type.isBatched() || type.isPacked())
      continue;
    int64_t columns = type.getColumns();
    Type element = type.getElementType();
    if (llvm::any_of(argument.getUsers(), llvm::IsaPred<AppendOp>))
      argument.setType(RankedTensorType::get(
          {ShapedType::kDynamic, type.getHeads(), columns}, element));
    else
      argument.setType(
          VTensorType::get(type.getLines(), columns, element, Format::Batched));
    function.setType(function.getFunctionType().clone(
        function.front().getArgumentTypes(), function.getResultTypes()));
  }
}

/// An entry with no choices. Its key depends on neither locations, comments,
/// the names of values nor whether batched arguments have strides.
static tuning::Entry getKey(func::FuncOp original,
                            const VortexCompileOptions &options) {
  OwningOpRef<func::FuncOp> copy = original.clone();
  func::FuncOp function = *copy;
  dropStrides(function);
  tuning::Entry key;
  llvm::raw_string_ostream(key.function)
      << FlatSymbolRefAttr::get(function) << function.getFunctionType();
  std::string text;
  llvm::raw_string_ostream os(text);
  function->print(os,
                  OpPrintingFlags().useLocalScope().elideLargeElementsAttrs());
  auto hash = llvm::SHA256::hash(llvm::arrayRefFromStringRef(text));
  key.body = llvm::toHex(ArrayRef(hash).take_front(8), /*LowerCase=*/true);
  key.target = getTargetName(options);
  key.chip = StringRef(options.chip).trim();
  return key;
}

namespace {
class Reader {
public:
  Reader(MLIRContext *context, const VortexCompileOptions &options)
      : context(context), options(options) {}

  void read();
  void attach(func::FuncOp function);

private:
  Location getLoc(unsigned line) const {
    return FileLineColLoc::get(
        context, options.tuningName ? options.tuningName : "<tuning>", line, 1);
  }
  InFlightDiagnostic reportDamage(unsigned line) const {
    return emitWarning(getLoc(line), "skipping a damaged tuning entry: ");
  }
  FailureOr<SmallVector<tile::TuningChoice>>
  parseChoices(const tuning::Entry &entry) const;

  MLIRContext *context;
  const VortexCompileOptions &options;
  tuning::File file;
};
} // namespace

void Reader::read() {
  StringRef text(options.tuning, options.tuningLength);
  if (llvm::Error error = tuning::File::parse(text).moveInto(file))
    emitWarning(getLoc(1)) << "skipping the tuning file: "
                           << toString(std::move(error));
  for (const tuning::Damage &damage : file.damage)
    reportDamage(damage.line) << damage.reason;
}

/// Gives null and a reason, unless the text is a schedule or a config.
static Attribute parseChoice(StringRef text, MLIRContext *context,
                             std::string &reason) {
  // Nothing this short nests deep enough to trouble the parser.
  constexpr size_t kLongest = 512;
  reason = "expected a #vortex.schedule or a #vortex.matmul_config";
  if (text.size() > kLongest || (!text.starts_with("#vortex.schedule<") &&
                                 !text.starts_with("#vortex.matmul_config<")))
    return {};
  ScopedDiagnosticHandler handler(
      context, [&](Diagnostic &diagnostic) { reason = diagnostic.str(); });
  return parseAttribute(text, context);
}

FailureOr<SmallVector<tile::TuningChoice>>
Reader::parseChoices(const tuning::Entry &entry) const {
  SmallVector<tile::TuningChoice> choices;
  DenseSet<uint64_t> kernels;
  for (const tuning::Choice &choice : entry.choices) {
    std::string reason;
    Attribute attribute = parseChoice(choice.attribute, context, reason);
    if (!attribute)
      return reportDamage(choice.line) << reason;
    if (!kernels.insert(choice.kernel).second)
      return reportDamage(choice.line)
             << "it names kernel " << choice.kernel << " twice";
    choices.push_back(
        {choice.kernel, choice.kind, attribute, getLoc(choice.line)});
  }
  return choices;
}

void Reader::attach(func::FuncOp function) {
  tuning::Entry key = getKey(function, options);
  const tuning::Entry *changed = nullptr;
  for (const tuning::Entry &entry : llvm::reverse(file.entries)) {
    if (entry.function != key.function || entry.target != key.target ||
        (!key.chip.empty() && entry.chip != key.chip))
      continue;
    if (entry.body != key.body) {
      changed = changed ? changed : &entry;
    } else if (std::optional<SmallVector<tile::TuningChoice>> choices =
                   parseChoices(entry)) {
      return tile::setTuning(function, *choices);
    }
  }
  if (changed)
    emitWarning(getLoc(changed->line))
        << "skipping a stale tuning entry: it is for body " << changed->body
        << ", but the body of " << FlatSymbolRefAttr::get(function) << " is "
        << key.body;
}

void mlir::vortex::attachTuning(ModuleOp module,
                                const VortexCompileOptions &options) {
  if (!options.tuning)
    return;
  Reader reader(module.getContext(), options);
  reader.read();
  for (auto function : module.getOps<func::FuncOp>())
    reader.attach(function);
}

std::string mlir::vortex::describeTuning(const VortexCompileOptions &options) {
  if (!options.tuning)
    return "";
  return llvm::join_items('\0', StringRef(options.chip),
                          StringRef(options.tuningName),
                          StringRef(options.tuning, options.tuningLength));
}

LogicalResult mlir::vortex::listProposals(ModuleOp module, const Target &target,
                                          const VortexCompileOptions &options,
                                          std::string &text) {
  auto function = module.lookupSymbol<func::FuncOp>(options.proposeFor);
  if (!function)
    return emitError(module.getLoc())
           << "there is no function '" << options.proposeFor << "' to tune";
  tuning::Entry entry = getKey(function, options);
  attachTuning(module, options);

  PassManager pm(module.getContext());
  buildFormKernelsPipeline(pm);
  if (failed(pm.run(module)))
    return failure();
  function = module.lookupSymbol<func::FuncOp>(options.proposeFor);
  if (function)
    for (const tile::TuningChoice &choice :
         tile::proposeTuning(function, target))
      entry.choices.push_back(
          {choice.kernel, choice.kind.str(), debugString(choice.attribute)});
  text = tuning::printFile(entry);
  return success();
}
