//===- vortex-run.cpp - Compiles a function and runs it -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Compare.h"
#include "Invocation.h"
#include "RandomInputs.h"
#include "Safetensors.h"
#include "Tuner.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/WithColor.h"
#include "llvm/Support/raw_ostream.h"

using namespace llvm;
using namespace vortex::tools;

namespace {
enum class DeviceChoice : uint8_t { Auto, Cpu, Cuda, Emulated };

struct Options {
  cl::OptionCategory category{"vortex-run options"};

  cl::opt<std::string> source{cl::Positional, cl::Required,
                              cl::desc("<input.mlir>"), cl::cat(category)};
  cl::opt<std::string> function{
      "function", cl::value_desc("name"),
      cl::desc("The function to run, if the file has several"),
      cl::cat(category)};
  cl::opt<DeviceChoice> device{
      "device", cl::desc("Where to run"), cl::init(DeviceChoice::Auto),
      cl::values(
          clEnumValN(DeviceChoice::Auto, "auto",
                     "CUDA if it is usable, else the CPU (default)"),
          clEnumValN(DeviceChoice::Cpu, "cpu", "The CPU"),
          clEnumValN(DeviceChoice::Cuda, "cuda", "The first CUDA device"),
          clEnumValN(DeviceChoice::Emulated, "emulated",
                     "GPU code on host threads, for Vortex's own tests")),
      cl::cat(category)};
  cl::opt<std::string> target{
      "target", cl::value_desc("name"),
      cl::desc("Compile for this target instead of the device's best"),
      cl::cat(category)};
  cl::opt<std::string> inputs{
      "inputs", cl::value_desc("file"),
      cl::desc("The arguments, as safetensors (default: random ones)"),
      cl::cat(category)};
  cl::opt<std::string> outputs{
      "outputs", cl::value_desc("file"),
      cl::desc("Write the results and the written pools, as safetensors"),
      cl::cat(category)};
  cl::opt<std::string> expect{
      "expect", cl::value_desc("file"),
      cl::desc("Compare the outputs with these safetensors"),
      cl::cat(category)};
  cl::opt<bool> benchmark{"benchmark",
                          cl::desc("Print the median time of an execution"),
                          cl::cat(category)};
  cl::opt<bool> lineInfo{
      "line-info", cl::desc("Tie GPU code to source lines, for profilers"),
      cl::cat(category)};
  cl::opt<bool> remarks{"remarks",
                        cl::desc("Say why any code misses a fast path"),
                        cl::cat(category)};

  cl::opt<std::string> tuning{
      "tuning", cl::value_desc("file"),
      cl::desc("Take schedules and configs from this tuning file"),
      cl::cat(category)};
  cl::opt<bool> tune{
      "tune", cl::desc("First search for the fastest, and save them there"),
      cl::cat(category)};
  cl::opt<double> seconds{"tune-seconds", cl::init(60),
                          cl::desc("The search's time budget (default 60)"),
                          cl::cat(category)};
  cl::opt<unsigned> jobs{
      "tune-jobs", cl::desc("The threads that compile (default: one a core)"),
      cl::cat(category)};

  cl::opt<uint64_t> seed{"seed", cl::init(0),
                         cl::desc("Random inputs: the seed (default 0)"),
                         cl::cat(category)};
  cl::opt<int64_t> rows{
      "rows", cl::init(8),
      cl::desc("Random inputs: the rows of each table (default 8)"),
      cl::cat(category)};
  cl::opt<int64_t> pages{
      "pages", cl::init(1024),
      cl::desc("Random inputs: the pages of each table, in all (default 1024)"),
      cl::cat(category)};
  cl::opt<bool> evenRows{"even-rows",
                         cl::desc("Random inputs: rows have one length, full "
                                  "last pages and no limiting budgets"),
                         cl::cat(category)};
  cl::opt<int64_t> tokens{
      "tokens", cl::init(64),
      cl::desc("Random inputs: the number of slots (default 64)"),
      cl::cat(category)};
  cl::list<int64_t> sizes{
      "sizes", cl::CommaSeparated, cl::value_desc("n,..."),
      cl::desc(
          "Random inputs: the dynamic sizes of dense tensors (default 128)"),
      cl::cat(category)};
};
} // namespace

static Error checkTuneOptions(const Options &options) {
  constexpr unsigned kMostJobs = 1024;
  if (!options.tune)
    return options.seconds.getNumOccurrences() ||
                   options.jobs.getNumOccurrences()
               ? createStringError("--tune-seconds and --tune-jobs need --tune")
               : Error::success();
  if (options.tuning.empty())
    return createStringError("--tune needs --tuning=FILE, for its results");
  if (!(options.seconds > 0))
    return createStringError(formatv(
        "--tune-seconds must be positive, but is {0}", options.seconds + 0));
  if (options.jobs > kMostJobs)
    return createStringError("--tune-jobs must be at most " + Twine(kMostJobs) +
                             ", but is " + Twine(options.jobs));
  return checkTuningPath(options.tuning);
}

static Error checkOptions(const Options &options) {
  for (const cl::opt<std::string> *path :
       {&options.inputs, &options.outputs, &options.expect, &options.tuning})
    if (path->getNumOccurrences() && path->empty())
      return createStringError("--" + path->ArgStr + " needs a file name");
  if (count(ArrayRef<StringRef>{options.source, options.inputs, options.expect,
                                options.tuning},
            "-") > 1)
    return createStringError("only one file can be standard input");
  if (Error error = checkTuneOptions(options))
    return error;
  if (options.inputs.empty())
    return Error::success();
  const cl::Option *randomFlags[] = {
      &options.seed,     &options.rows,   &options.pages,
      &options.evenRows, &options.tokens, std::addressof(options.sizes)};
  for (const cl::Option *flag : randomFlags)
    if (flag->getNumOccurrences())
      return createStringError("--" + flag->ArgStr +
                               " is for random inputs, but --inputs is given");
  return Error::success();
}

static Expected<Handle<VortexContext>> createContext(const Options &options) {
  DeviceChoice choice = options.device;
  if (choice == DeviceChoice::Emulated && !options.target.empty())
    return createStringError("--device=emulated takes no --target");
  if (choice == DeviceChoice::Auto && !options.target.empty())
    choice = StringRef(options.target).starts_with("sm_") ? DeviceChoice::Cuda
                                                          : DeviceChoice::Cpu;

  VortexContext *context = nullptr;
  auto request = makeStruct<VortexContextOptions>();
  if (choice == DeviceChoice::Auto || choice == DeviceChoice::Cuda) {
    request.device = VORTEX_DEVICE_CUDA;
    VortexStatus status = vortexContextCreate(&request, &context);
    if (status != VORTEX_SUCCESS && choice == DeviceChoice::Cuda)
      return toError(status);
    if (status != VORTEX_SUCCESS && status != VORTEX_ERROR_UNAVAILABLE)
      WithColor::warning(errs(), "vortex-run")
          << "not using CUDA: " << vortexGetLastError() << "\n";
  }
  if (!context) {
    request.device = VORTEX_DEVICE_CPU;
    if (Error error = toError(vortexContextCreate(&request, &context)))
      return error;
  }
  return Handle<VortexContext>(context, vortexContextDestroy);
}

static void printDevice(raw_ostream &os, const VortexContextInfo &device,
                        StringRef target) {
  os << "device: ";
  if (device.device == VORTEX_DEVICE_CUDA)
    os << "cuda (" << device.name << ", " << target << ")\n";
  else
    os << (target == "emulated" ? "emulated" : "cpu") << " (" << device.name
       << ", " << device.processors
       << (device.processors == 1 ? " thread)\n" : " threads)\n");
  os.flush();
}

static Expected<TensorMap> readTensors(StringRef path) {
  Expected<std::unique_ptr<MemoryBuffer>> file =
      readFile(path, /*isText=*/false);
  if (!file)
    return file.takeError();
  Expected<TensorMap> tensors = parseSafetensors((*file)->getBuffer());
  if (!tensors)
    return createFileError(path, tensors.takeError());
  return tensors;
}

static Error writeTensors(StringRef path, const TensorMap &tensors) {
  Expected<SafetensorsParts> parts = serializeSafetensors(tensors);
  if (!parts)
    return parts.takeError();
  parts->data.insert(parts->data.begin(), parts->header);
  return writeFile(path, parts->data);
}

/// Prints a line for each tensor, and fails unless both sides have the same
/// keys and all match.
static Error checkOutputs(raw_ostream &os, const Outputs &outputs,
                          const TensorMap &expected, StringRef path,
                          const Roundings &roundings) {
  Error failures = Error::success();
  auto fail = [&](const Twine &message) {
    failures = joinErrors(std::move(failures), createStringError(message));
  };
  for (const auto &[key, got] : outputs.tensors) {
    auto want = expected.find(key);
    if (want == expected.end()) {
      fail("'" + path + "' has no tensor '" + key + "'");
      continue;
    }
    bool isPool = outputs.pools.count(key);
    double limit = roundings.attends && outputs.batched.count(key)
                       ? kAttentionLimit
                       : kPagedLimit;
    if (outputs.dense.count(key))
      limit = outputs.hasFp8Argument || roundings.usesTF32 ? kDenseCoarseLimit
                                                           : kDenseLimit;
    Comparison result = compareTensors(
        got, want->second, isPool && !roundings.computesPools, limit);
    os << key << ": " << result.report
       << (result.passed ? ": ok\n" : ": FAILED\n");
    if (!result.passed)
      fail("'" + key + "' does not match '" + path + "': " + result.report);
  }
  for (const std::string &key : make_first_range(expected))
    if (!outputs.tensors.count(key))
      fail("'" + path + "' expects '" + key + "', which is not an output");
  return failures;
}

static Error printBenchmark(raw_ostream &os, Invocation &invocation,
                            const VortexContextInfo &device) {
  Expected<double> seconds = invocation.measure();
  if (!seconds)
    return seconds.takeError();
  auto formatBytes = [](int64_t bytes) {
    auto size = static_cast<double>(bytes);
    return size < 1e6 ? format("%.1f kB", size / 1e3)
                      : format("%.1f MB", size / 1e6);
  };
  int64_t bytes = invocation.getLiveBytes();
  os << format("time: %.2f us (median)\n", *seconds * 1e6)
     << "data: " << formatBytes(bytes);
  if (device.cacheBytes == 0)
    os << "; the size of the cache is unknown\n";
  else
    os << (bytes <= device.cacheBytes ? ", which fits" : ", which does not fit")
       << " in the cache of " << formatBytes(device.cacheBytes) << "\n";
  os << "workspace: " << invocation.getWorkspaceBytes() << " bytes\n";
  return Error::success();
}

/// Runs a loaded function and does what the options ask with its outputs.
static Error runFunction(const Options &options, raw_ostream &os,
                         Invocation &invocation, const Roundings &roundings) {
  TensorMap expected;
  if (!options.expect.empty())
    if (Error error = readTensors(options.expect).moveInto(expected))
      return error;
  if (Error error = invocation.run())
    return error;

  Expected<Outputs> outputs = invocation.readOutputs();
  if (!outputs)
    return outputs.takeError();
  if (!options.outputs.empty())
    if (Error error = writeTensors(options.outputs, outputs->tensors))
      return error;
  if (!options.expect.empty())
    return checkOutputs(os, *outputs, expected, options.expect, roundings);
  for (const auto &[key, tensor] : outputs->tensors)
    os << key << ": " << tensor.describe() << "\n";
  return Error::success();
}

/// Says what the inputs are, for whoever reads a tuning file.
static std::string describeInputs(const Options &options,
                                  const Signature &signature) {
  if (!options.inputs.empty())
    return "the inputs in " + options.inputs;
  std::string text = "random inputs";
  if (!signature.tables.empty())
    text += signature.isOverSlots(signature.tables.front())
                ? formatv(" of {0} tokens", options.tokens + 0).str()
                : formatv(" of {0} pages in {1} {2}rows", options.pages + 0,
                          options.rows + 0, options.evenRows ? "even " : "")
                      .str();
  if (!options.sizes.empty())
    text += formatv(" with sizes {0}",
                    make_range(options.sizes.begin(), options.sizes.end()));
  return text;
}

static Error run(const Options &options) {
  auto start = std::chrono::steady_clock::now();
  if (Error error = checkOptions(options))
    return error;
  Expected<Handle<VortexContext>> context = createContext(options);
  if (!context)
    return context.takeError();
  auto device = makeStruct<VortexContextInfo>();
  if (Error error = toError(vortexContextGetInfo(context->get(), &device)))
    return error;
  StringRef target = device.target;
  if (options.device == DeviceChoice::Emulated)
    target = "emulated";
  else if (!options.target.empty())
    target = options.target;

  Expected<std::unique_ptr<MemoryBuffer>> source = readFile(options.source);
  if (!source)
    return source.takeError();
  CompileOptions request;
  request.target = target;
  request.chip = device.name;
  request.remarks = options.remarks;
  request.flags = options.lineInfo ? VORTEX_COMPILE_LINE_INFO : 0;
  Expected<LoadedProgram> loaded = LoadedProgram::get(
      context->get(),
      compile(**source, request, options.tune ? "" : options.tuning.c_str()));
  if (!loaded)
    return loaded.takeError();
  Expected<Signature> signature =
      Signature::get(loaded->module.get(), options.function);
  if (!signature)
    return signature.takeError();

  // The report must not mix with an output file on standard output.
  raw_ostream &os = options.outputs == "-" ? errs() : outs();
  printDevice(os, device, target);

  Expected<TensorMap> inputs =
      options.inputs.empty()
          ? makeRandomInputs(*signature,
                             {options.seed, options.rows, options.pages,
                              options.tokens, options.sizes, options.evenRows})
          : readTensors(options.inputs);
  if (!inputs)
    return inputs.takeError();
  const char *text = vortexProgramGetDisassembly(loaded->program.get());
  Roundings roundings(text ? text : (*source)->getBuffer());

  LoadedProgram tuned;
  if (options.tune) {
    auto check = [&](const Outputs &outputs, const TensorMap &untuned) {
      return checkOutputs(nulls(), outputs, untuned, "untuned", roundings);
    };
    Stopwatch stopwatch(context->get(), device, *signature, *inputs);
    if (Error error = tune({**source, signature->name, request, options.tuning,
                            describeInputs(options, *signature), start,
                            options.seconds, options.jobs, check},
                           context->get(), loaded->module.get(), stopwatch))
      return error;
    if (Error error =
            LoadedProgram::get(context->get(),
                               compile(**source, request, options.tuning))
                .moveInto(tuned))
      return error;
  }

  Invocation invocation(context->get(), device, *signature);
  if (Error error = invocation.prepare(
          (options.tune ? tuned : *loaded).module.get(), *inputs))
    return error;
  if (Error error = runFunction(options, os, invocation, roundings))
    return error;
  return options.benchmark ? printBenchmark(os, invocation, device)
                           : Error::success();
}

int main(int argc, char **argv) {
  Options options;
  return runTool(argc, argv, "Compiles a Vortex function and runs it\n",
                 options.category, [&] { return run(options); });
}
