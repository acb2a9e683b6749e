//===- CudaDevice.cpp - A GPU as a device ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CudaStaging.h"
#include "Device.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <string_view>
#include <vector>

using namespace vortex;
using namespace vortex::cuda;

/// Returns the best target for a chip, or null if it is too old. Code for
/// sm_90a runs on Hopper alone; sm_89 code runs on every later chip, and fits
/// in its shared memory.
static const char *getBestTarget(int capability) {
  if (capability == 90)
    return "sm_90a";
  if (capability >= 89)
    return "sm_89";
  if (capability >= 86)
    return "sm_86";
  return capability >= 80 ? "sm_80" : nullptr;
}

static bool runsOn(std::string_view target, int capability) {
  constexpr std::string_view kPrefix = "sm_";
  if (target.substr(0, kPrefix.size()) != kPrefix)
    return false;
  int needed = 0;
  std::from_chars(target.data() + kPrefix.size(), target.data() + target.size(),
                  needed);
  return target.back() == 'a' ? capability == needed : capability >= needed;
}

static std::string_view getPtxVersion(std::string_view ptx) {
  constexpr std::string_view kDirective = ".version ";
  size_t start = ptx.find(kDirective);
  if (start == std::string_view::npos)
    return "(unknown)";
  ptx.remove_prefix(start + kDirective.size());
  return ptx.substr(0, ptx.find_first_not_of("0123456789."));
}

/// Unless they round, loads and stores only move bits, so the width of an
/// element is all that a tensor map needs to know of it.
static int getTensorMapType(const abi::TensorMapRequest &request) {
  if (request.roundsToTF32)
    return kTensorMapTFloat32;
  switch (request.elementBytes) {
  case 1:
    return kTensorMapUInt8;
  case 2:
    return kTensorMapUInt16;
  case 4:
    return kTensorMapUInt32;
  default:
    return kTensorMapUInt64;
  }
}

namespace {
class CudaKernels final : public Kernels {
public:
  CudaKernels(const PrimaryContext &context, const abi::Module &image)
      : context(context), driver(context.driver), image(image),
        module(context, driver.cuModuleUnload) {
    if (image.numKernels == 0)
      return;
    CurrentContext current(context);
    RelaxedCapture relaxed(driver);
    loadModule();
    for (int64_t i = 0; i < image.numKernels; ++i)
      functions.push_back(loadFunction(image.kernels[i]));
  }

  void launch(int64_t index, int64_t blocks, int64_t cluster, void **arguments,
              bool mayOverlap, Stream stream) override {
    const abi::Kernel &kernel = image.kernels[index];
    checkRange(blocks, 1, INT32_MAX, "the number of blocks in a launch");
    auto grid = static_cast<unsigned>(blocks);
    auto threads = static_cast<unsigned>(kernel.threads);
    auto sharedBytes = static_cast<unsigned>(kernel.sharedBytes);

    LaunchAttribute attributes[2];
    unsigned count = 0;
    if (kernel.dependent && mayOverlap)
      attributes[count++] = {kLaunchProgrammaticStreamSerialization, {1}, {}};
    if (cluster > 1)
      attributes[count++] = {
          kLaunchClusterDimension, {static_cast<int>(cluster), 1, 1}, {}};

    CurrentContext current(context);
    if (count == 0 || !driver.cuLaunchKernelEx.unchecked) {
      driver.cuLaunchKernel(functions[index], grid, 1, 1, threads, 1, 1,
                            sharedBytes, stream, arguments, nullptr);
      return;
    }
    LaunchConfig config = {{grid, 1, 1}, {threads, 1, 1}, sharedBytes,
                           stream,       attributes,      count};
    driver.cuLaunchKernelEx(&config, functions[index], arguments, nullptr);
  }

private:
  void loadModule() {
    std::vector<char> log(16384);
    int options[] = {kJitErrorLogBuffer, kJitErrorLogBufferSize};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes it so.
    void *values[] = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
    void *handle = nullptr;
    Result result = driver.cuModuleLoadDataEx.unchecked(&handle, image.ptx, 2,
                                                        options, values);
    if (result == kSuccess) {
      module.handle = handle;
      return;
    }
    if (result == kErrorUnsupportedPtxVersion)
      fail(VORTEX_ERROR_UNAVAILABLE, "the module needs PTX ",
           getPtxVersion(image.ptx), ", which is too new for a CUDA ",
           driver.getVersion(),
           " driver: ", driver.describe("cuModuleLoadDataEx", result));
    driver.fail("cuModuleLoadDataEx", result, log.data());
  }

  /// Asking for a function also loads it, so that no launch has to.
  void *loadFunction(const abi::Kernel &kernel) {
    void *function = nullptr;
    driver.cuModuleGetFunction(&function, module.handle, kernel.name);
    if (kernel.sharedBytes == 0)
      return function;
    int limit = context.getAttribute(kDeviceMaxSharedMemoryPerBlockOptIn);
    if (kernel.sharedBytes > limit)
      refuse("kernel '", kernel.name, "', compiled for ", image.target,
             ", needs ", kernel.sharedBytes,
             " bytes of shared memory, but the device allows ", limit);
    driver.cuFuncSetAttribute(function, kFunctionMaxDynamicSharedBytes,
                              static_cast<int>(kernel.sharedBytes));
    driver.cuFuncSetAttribute(function, kFunctionPreferredSharedCarveOut,
                              kCarveOutMaxShared);
    return function;
  }

  const PrimaryContext &context;
  const Driver &driver;
  const abi::Module &image;
  Resource module;
  std::vector<void *> functions;
};

class CudaDevice final : public Device {
public:
  explicit CudaDevice(int32_t ordinal)
      : context(ordinal), driver(context.driver),
        capability(context.getAttribute(kDeviceComputeCapabilityMajor) * 10 +
                   context.getAttribute(kDeviceComputeCapabilityMinor)),
        status(context, driver.cuMemFreeHost),
        ownStream(context, driver.cuStreamDestroy),
        spare(context, driver.cuMemFree), staging(context) {
    char name[256] = {};
    driver.cuDeviceGetName(name, static_cast<int>(sizeof(name) - 1),
                           context.device);
    facts.place = {VORTEX_DEVICE_CUDA, ordinal};
    facts.name = name;
    facts.target = getBestTarget(capability);
    if (!facts.target)
      fail(VORTEX_ERROR_UNAVAILABLE, name, " is sm_", capability,
           ", but sm_80 or later is needed");
    facts.processors = context.getAttribute(kDeviceMultiprocessorCount);
    facts.cacheBytes = context.getAttribute(kDeviceL2CacheSize);

    CurrentContext current(context);
    RelaxedCapture relaxed(driver);
    driver.cuStreamCreate(&ownStream.handle, kStreamNonBlocking);
    facts.ownStream = ownStream.handle;
    constexpr size_t kStatusBytes = abi::kNumFaults * sizeof(int64_t);
    driver.cuMemHostAlloc(&status.handle, kStatusBytes, kHostAllocDeviceMap);
    std::memset(status.handle, 0, kStatusBytes);
    facts.hostStatus = static_cast<int64_t *>(status.handle);
    driver.cuMemHostGetDevicePointer(&facts.deviceStatus, status.handle, 0);
    spare.handle = CudaDevice::allocate(kPitchAlignment);
  }

  void *allocate(int64_t bytes) override {
    CurrentContext current(context);
    RelaxedCapture relaxed(driver);
    void *data = nullptr;
    Result result = driver.cuMemAlloc.unchecked(&data, bytes);
    if (result == kErrorOutOfMemory)
      fail(VORTEX_ERROR_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes on ",
           facts.place.str(), ": ", driver.describe("cuMemAlloc", result));
    if (result != kSuccess)
      driver.fail("cuMemAlloc", result);

    Resource memory(context, driver.cuMemFree);
    memory.handle = data;
    driver.cuMemsetD8Async(data, 0, bytes, ownStream.handle);
    driver.cuStreamSynchronize(ownStream.handle);
    memory.handle = nullptr;
    return data;
  }

  void deallocate(void *data, int64_t) noexcept override {
    context.release(driver.cuMemFree, data);
  }

  void write(void *destination, const void *host, int64_t bytes,
             Stream stream) override {
    CurrentContext current(context);
    RelaxedCapture relaxed(driver);
    driver.cuMemcpyHtoDAsync(destination, host, bytes, stream);
  }

  void stage(int64_t bytes, const std::function<void(void *)> &use,
             Stream stream) override {
    CurrentContext current(context);
    RelaxedCapture relaxed(driver);
    int captureStatus = 0;
    driver.cuStreamIsCapturing(stream, &captureStatus);
    if (captureStatus != 0)
      refuse("a CUDA graph cannot capture data that comes from the host");
    staging.lend(bytes, use, stream);
  }

  void read(void *host, const void *source, int64_t bytes,
            Stream stream) override {
    CurrentContext current(context);
    RelaxedCapture relaxed(driver);
    driver.cuMemcpyDtoHAsync(host, source, bytes, stream);
  }

  void copy(const PitchedCopy &copy, Stream stream) override {
    CurrentContext current(context);
    if (copy.height > 1 && tryCopy2D(copy, stream))
      return;
    for (int64_t run = 0; run < copy.height; ++run)
      driver.cuMemcpyDtoDAsync(copy.destination + run * copy.destinationPitch,
                               copy.source + run * copy.sourcePitch, copy.width,
                               stream);
  }

  void synchronize(Stream stream) override {
    CurrentContext current(context);
    RelaxedCapture relaxed(driver);
    driver.cuStreamSynchronize(stream);
  }

  void encodeTensorMap(const abi::TensorMapRequest &request,
                       void *map) override {
    if (!driver.cuTensorMapEncodeTiled.unchecked)
      fail(VORTEX_ERROR_UNAVAILABLE,
           "tensor maps need a CUDA 12.0 driver, but this is CUDA ",
           driver.getVersion());
    // A map cannot be empty. One of an empty tensor covers `spare` instead,
    // from which every load gives zeros.
    int64_t rank = request.rank;
    bool isEmpty = std::count(request.shape, request.shape + rank, 0) != 0;

    // The driver lists axes innermost first.
    uint64_t shape[abi::kMaxTensorMapRank], pitches[abi::kMaxTensorMapRank];
    unsigned box[abi::kMaxTensorMapRank], steps[abi::kMaxTensorMapRank];
    int64_t pitch = request.elementBytes;
    for (int64_t i = 0; i < rank; ++i) {
      int64_t size = request.shape[rank - 1 - i];
      if (isEmpty)
        size = i == 0 ? kPitchAlignment / request.elementBytes : 1;
      checkRange(size, 1, INT32_MAX, "a size in a tensor map");
      pitch = checkedMul(pitch, size, "tensor map");
      if (i + 1 < rank && pitch % kPitchAlignment != 0)
        refuse("the rows of a tensor map must be a multiple of ",
               kPitchAlignment, " bytes, but have ", size, " elements of ",
               request.elementBytes);
      shape[i] = size;
      pitches[i] = pitch;
      checkRange(request.box[rank - 1 - i], 1, abi::kMaxTensorMapBoxSize,
                 "a size of a tensor map's box");
      box[i] = static_cast<unsigned>(request.box[rank - 1 - i]);
      steps[i] = 1;
    }
    CurrentContext current(context);
    driver.cuTensorMapEncodeTiled(
        map, getTensorMapType(request), static_cast<unsigned>(rank),
        isEmpty ? spare.handle : request.data, shape, pitches, box, steps,
        kTensorMapNoInterleave, static_cast<int>(request.swizzle),
        static_cast<int>(request.l2Promotion), kTensorMapZeroFill);
  }

  std::unique_ptr<Kernels> load(const abi::Module &image) override {
    if (!image.ptx || !runsOn(image.target, capability))
      refuse("the module was compiled for ", image.target, ", but ", facts.name,
             " is sm_", capability, "; compile it for ", facts.target);
    return std::make_unique<CudaKernels>(context, image);
  }

  void time(const std::function<void(Stream)> &enqueue, double *samples,
            int64_t numSamples) override {
    CurrentContext current(context);
    driver.cuCtxSynchronize();
    Resource stream(context, driver.cuStreamDestroy);
    driver.cuStreamCreate(&stream.handle, kStreamNonBlocking);

    Resource graph(context, driver.cuGraphDestroy);
    driver.cuStreamBeginCapture(stream.handle, kCaptureModeThreadLocal);
    try {
      enqueue(stream.handle);
    } catch (...) {
      driver.cuStreamEndCapture.unchecked(stream.handle, &graph.handle);
      throw;
    }
    driver.cuStreamEndCapture(stream.handle, &graph.handle);
    Resource replay(context, driver.cuGraphExecDestroy);
    driver.cuGraphInstantiateWithFlags(&replay.handle, graph.handle, 0);

    Resource start(context, driver.cuEventDestroy);
    Resource stop(context, driver.cuEventDestroy);
    driver.cuEventCreate(&start.handle, 0);
    driver.cuEventCreate(&stop.handle, 0);
    for (int64_t i = 0; i < numSamples; ++i) {
      // An untimed replay keeps the device busy while the host enqueues the
      // timed one.
      driver.cuGraphLaunch(replay.handle, stream.handle);
      driver.cuEventRecord(start.handle, stream.handle);
      driver.cuGraphLaunch(replay.handle, stream.handle);
      driver.cuEventRecord(stop.handle, stream.handle);
      driver.cuStreamSynchronize(stream.handle);
      float milliseconds = 0;
      driver.cuEventElapsedTime(&milliseconds, start.handle, stop.handle);
      samples[i] = milliseconds * 1e-3;
    }
  }

private:
  static constexpr int64_t kPitchAlignment = 16;

  /// The driver may refuse any pitch that did not come from `cuMemAllocPitch`.
  bool tryCopy2D(const PitchedCopy &copy, Stream stream) {
    Memcpy2D request = {};
    request.source.memoryType = kMemoryTypeDevice;
    request.source.device = copy.source;
    request.source.pitch = copy.sourcePitch;
    request.destination.memoryType = kMemoryTypeDevice;
    request.destination.device = copy.destination;
    request.destination.pitch = copy.destinationPitch;
    request.width = copy.width;
    request.height = copy.height;
    Result result = driver.cuMemcpy2DAsync.unchecked(&request, stream);
    if (result != kSuccess && result != kErrorInvalidValue)
      driver.fail("cuMemcpy2DAsync", result);
    return result == kSuccess;
  }

  PrimaryContext context;
  const Driver &driver;
  int capability;
  Resource status;
  Resource ownStream;
  /// Zeros, which stand in for an empty tensor.
  Resource spare;
  Staging staging;
};
} // namespace

std::unique_ptr<Device> vortex::createCudaDevice(int32_t ordinal) {
  return std::make_unique<CudaDevice>(ordinal);
}
