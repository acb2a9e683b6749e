//===- CAPI.cpp - The C API of the runtime --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Profile.h"
#include "Support.h"

#include <algorithm>
#include <new>
#include <pthread.h>

using namespace vortex;

// The handles of buffers, tables and profiles are those objects' addresses.
// Contexts and modules are shared with what is made from them.
struct VortexContext : std::shared_ptr<Context> {};
struct VortexModule : std::shared_ptr<Module> {};

static Buffer &unwrap(const VortexBuffer *buffer) {
  return require(reinterpret_cast<Buffer *>(const_cast<VortexBuffer *>(buffer)),
                 "buffer");
}
static PageTable &unwrap(VortexPageTable *table) {
  return require(reinterpret_cast<PageTable *>(table), "table");
}
static Profile &unwrap(const VortexProfile *profile) {
  return require(
      reinterpret_cast<Profile *>(const_cast<VortexProfile *>(profile)),
      "profile");
}
static Context &unwrap(const VortexContext *context) {
  return *require(context, "context");
}
static Module &unwrap(const VortexModule *module) {
  return *require(module, "module");
}

static_assert(VORTEX_TYPE_I8 == static_cast<int>(abi::ElementType::I8));
static_assert(VORTEX_PARAMETER_SCALAR == static_cast<int>(abi::Kind::Scalar));
static_assert(VORTEX_MAX_RANK == abi::kMaxRank);
static_assert(VORTEX_ACCESS_RESULT == static_cast<int>(abi::Access::Result));

int32_t vortexRuntimeGetApiVersion(void) { return VORTEX_RUNTIME_API_VERSION; }

//===----------------------------------------------------------------------===//
// Errors
//===----------------------------------------------------------------------===//

/// Not a string, since a call may fail for lack of memory, or after the
/// thread's destructors have run.
static thread_local char lastError[4096];

static VortexStatus setError(VortexStatus status,
                             const char *message) noexcept {
  // A long message is cut between two characters of UTF-8.
  size_t length = strnlen(message, sizeof(lastError) - 1);
  while (length > 0 && (message[length] & 0xC0) == 0x80)
    --length;
  *std::copy_n(message, length, lastError) = '\0';
  return status;
}

namespace {
/// Until the end of the scope, postpones a cancellation of this thread, which
/// would unwind into a `noexcept` function and end the process.
class Uncancellable {
public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state); }
  Uncancellable(const Uncancellable &) = delete;
  Uncancellable &operator=(const Uncancellable &) = delete;
  ~Uncancellable() { pthread_setcancelstate(state, nullptr); }

private:
  int state = PTHREAD_CANCEL_ENABLE;
};
} // namespace

/// Runs `body`, and turns whatever it throws into a status.
template <typename Body>
static VortexStatus guard(const Body &body) noexcept {
  Uncancellable uncancellable;
  try {
    body();
    return VORTEX_SUCCESS;
  } catch (const Error &error) {
    return setError(error.status, error.what());
  } catch (const std::bad_alloc &) {
    return setError(VORTEX_ERROR_OUT_OF_MEMORY, "out of memory on the host");
  } catch (const std::exception &error) {
    return setError(VORTEX_ERROR_SYSTEM, error.what());
  } catch (...) {
    return setError(VORTEX_ERROR_SYSTEM, "an unknown exception was thrown");
  }
}

/// Stores the object that `make` allocates in `*handle`, or null on failure.
template <typename Handle, typename Make>
static VortexStatus create(Handle **handle, const Make &make) noexcept {
  return guard([&] {
    require(handle, "the place for the new handle") = nullptr;
    *handle = reinterpret_cast<Handle *>(make());
  });
}

template <typename Object, typename Handle>
static void destroy(Handle *handle) noexcept {
  Uncancellable uncancellable;
  delete reinterpret_cast<Object *>(handle);
}

const char *vortexGetLastError(void) { return lastError; }

//===----------------------------------------------------------------------===//
// Contexts
//===----------------------------------------------------------------------===//

VortexStatus vortexContextCreate(const VortexContextOptions *options,
                                 VortexContext **context) {
  return create(context, [&] {
    return new VortexContext{
        std::make_shared<Context>(requireStruct(options, "options"))};
  });
}

void vortexContextDestroy(VortexContext *context) {
  destroy<VortexContext>(context);
}

VortexStatus vortexContextGetInfo(const VortexContext *context,
                                  VortexContextInfo *info) {
  return guard([&] {
    const Device::Facts &facts = unwrap(context).getDevice().getFacts();
    requireStruct(info, "info");
    info->device = facts.place.kind;
    info->ordinal = facts.place.ordinal;
    info->name = facts.name.c_str();
    info->target = facts.target;
    info->processors = facts.processors;
    info->cacheBytes = facts.cacheBytes;
    info->heldBytes = unwrap(context).getHeldBytes();
  });
}

VortexStatus vortexContextCheck(VortexContext *context) {
  return guard([&] { unwrap(context).check(); });
}

VortexStatus vortexContextSynchronize(VortexContext *context, void *stream) {
  return guard([&] {
    unwrap(context).getDevice().synchronize(stream);
    unwrap(context).check();
  });
}

//===----------------------------------------------------------------------===//
// Buffers
//===----------------------------------------------------------------------===//

VortexStatus vortexBufferCreate(VortexContext *context, int64_t bytes,
                                VortexBuffer **buffer) {
  return create(buffer,
                [&] { return new Buffer(require(context, "context"), bytes); });
}

void vortexBufferDestroy(VortexBuffer *buffer) { destroy<Buffer>(buffer); }

void *vortexBufferGetData(const VortexBuffer *buffer) {
  return buffer ? unwrap(buffer).getData() : nullptr;
}

VortexStatus vortexBufferWrite(VortexBuffer *buffer, int64_t offset,
                               const void *source, int64_t bytes,
                               void *stream) {
  return guard([&] {
    unwrap(buffer).write(offset, source, bytes, stream);
    unwrap(buffer).getDevice().synchronize(stream);
  });
}

VortexStatus vortexBufferRead(const VortexBuffer *buffer, int64_t offset,
                              void *destination, int64_t bytes, void *stream) {
  return guard([&] {
    unwrap(buffer).read(offset, destination, bytes, stream);
    unwrap(buffer).getDevice().synchronize(stream);
  });
}

VortexStatus vortexContextUpload(VortexContext *context, void *destination,
                                 int64_t bytes, void (*fill)(void *, void *),
                                 void *userData, void *stream) {
  return guard([&] {
    Device &device = unwrap(context).getDevice();
    checkRange(bytes, 0, INT64_MAX, "the size of an upload");
    if (bytes == 0)
      return;
    if (!destination || !fill)
      refuse("'", fill ? "destination" : "fill", "' must not be null");
    if (device.getFacts().place.isHost())
      return fill(destination, userData);
    auto send = [&](void *memory) {
      fill(memory, userData);
      device.write(destination, memory, bytes, stream);
    };
    device.stage(bytes, send, stream);
  });
}

VortexStatus vortexContextStage(VortexContext *context, int64_t bytes,
                                void (*use)(void *, void *), void *userData,
                                void *stream) {
  return guard([&] {
    Device &device = unwrap(context).getDevice();
    checkRange(bytes, 1, INT64_MAX, "the size of staged memory");
    if (!use)
      refuse("'use' must not be null");
    device.stage(bytes, [&](void *memory) { use(memory, userData); }, stream);
  });
}

//===----------------------------------------------------------------------===//
// Page tables
//===----------------------------------------------------------------------===//

VortexStatus vortexPageTableCreate(VortexContext *context,
                                   const VortexPageTableData *data,
                                   int64_t pageSize, int64_t capacity,
                                   VortexPageTable **table) {
  return create(table, [&] {
    return new PageTable(require(context, "context"),
                         requireStruct(data, "data"), pageSize, capacity);
  });
}

VortexStatus vortexPageTableUpdate(VortexPageTable *table,
                                   const VortexPageTableData *data,
                                   void *stream) {
  return guard(
      [&] { unwrap(table).update(requireStruct(data, "data"), stream); });
}

VortexStatus vortexPageTableCreateView(VortexContext *context,
                                       const VortexTensor *indptr,
                                       const VortexTensor *indices,
                                       const VortexTensor *lastPageLen,
                                       VortexPageTable **table) {
  return create(table, [&] {
    if (lastPageLen)
      requireStruct(lastPageLen, "last_page_len");
    return new PageTable(unwrap(context), requireStruct(indptr, "indptr"),
                         requireStruct(indices, "indices"), lastPageLen);
  });
}

void vortexPageTableDestroy(VortexPageTable *table) {
  destroy<PageTable>(table);
}

//===----------------------------------------------------------------------===//
// Modules
//===----------------------------------------------------------------------===//

VortexStatus vortexModuleLoad(VortexContext *context,
                              const VortexModuleImage *image,
                              VortexModule **module) {
  return create(module, [&] {
    return new VortexModule{std::make_shared<Module>(
        require(context, "context"),
        require(reinterpret_cast<const abi::Module *>(image), "image"))};
  });
}

void vortexModuleDestroy(VortexModule *module) {
  destroy<VortexModule>(module);
}

int64_t vortexModuleGetNumFunctions(const VortexModule *module) {
  return module ? unwrap(module).getNumFunctions() : 0;
}

VortexStatus vortexModuleFindFunction(const VortexModule *module,
                                      const char *name, int64_t *function) {
  return guard([&] {
    require(function, "function") =
        unwrap(module).findFunction(&require(name, "name"));
  });
}

VortexStatus vortexModuleGetFunctionInfo(const VortexModule *module,
                                         int64_t function,
                                         VortexFunctionInfo *info) {
  return guard([&] {
    const abi::Function &found = unwrap(module).getFunction(function);
    VortexFunctionInfo whole = {};
    whole.name = found.name;
    whole.numArguments = getNumArguments(found);
    whole.numResults = found.numParameters - whole.numArguments;
    whole.numTables = found.numTables;
    whole.numSymbols = found.numSymbols;
    writeGrownStruct(whole, info, "info",
                     offsetof(VortexFunctionInfo, numSymbols));
  });
}

VortexStatus vortexModuleGetParameterInfo(const VortexModule *module,
                                          int64_t function, int64_t parameter,
                                          VortexParameterInfo *info) {
  return guard([&] {
    const abi::Function &owner = unwrap(module).getFunction(function);
    checkRange(parameter, 0, owner.numParameters - 1, "the parameter's index");
    const abi::Parameter &found = owner.parameters[parameter];
    VortexParameterInfo whole = {};
    whole.name = found.name;
    whole.kind = static_cast<VortexParameterKind>(found.kind);
    whole.access = static_cast<VortexAccess>(found.access);
    whole.elementType = static_cast<VortexElementType>(found.elementType);
    whole.alignment = static_cast<int32_t>(getAlignment(found));
    whole.lines = found.lines;
    whole.columns = found.columns;
    whole.heads = found.heads;
    std::copy(std::begin(found.strides), std::end(found.strides),
              whole.strides);
    whole.pageSize = found.pageSize;
    const std::vector<int64_t> &tables =
        unwrap(module).getTables(function, parameter);
    whole.numTables = static_cast<int64_t>(tables.size());
    whole.tables = tables.data();
    whole.partitionsSymbol = found.symbol;
    whole.rank = found.rank;
    for (int64_t axis = 0; axis < found.rank; ++axis) {
      whole.shape[axis] = found.shape[axis].size;
      whole.symbols[axis] = found.shape[axis].symbol;
      whole.divisors[axis] = found.shape[axis].divisor;
    }
    writeGrownStruct(whole, info, "info", offsetof(VortexParameterInfo, rank));
  });
}

VortexStatus vortexModuleGetTableInfo(const VortexModule *module,
                                      int64_t function, int64_t table,
                                      VortexTableInfo *info) {
  return guard([&] {
    const abi::Function &owner = unwrap(module).getFunction(function);
    checkRange(table, 0, owner.numTables - 1, "the table's index");
    const abi::Table &found = owner.tables[table];
    VortexTableInfo whole = {};
    whole.parameter = found.parameter;
    whole.pageSize = found.pageSize;
    whole.kvHeads = found.kvHeads;
    whole.isSelection = found.isSelection();
    writeGrownStruct(whole, info, "info",
                     offsetof(VortexTableInfo, isSelection));
  });
}

//===----------------------------------------------------------------------===//
// Profiles
//===----------------------------------------------------------------------===//

VortexStatus vortexProfileCreate(VortexModule *module, int64_t function,
                                 const VortexProfileOptions *options,
                                 VortexProfile **profile) {
  return create(profile, [&] {
    return new Profile(
        require(module, "module"), function,
        readGrownStruct(options, "options",
                        offsetof(VortexProfileOptions, numSymbols)));
  });
}

void vortexProfileDestroy(VortexProfile *profile) { destroy<Profile>(profile); }

int64_t vortexProfileGetWorkspaceBytes(const VortexProfile *profile) {
  return profile ? unwrap(profile).getWorkspaceBytes() : 0;
}

VortexStatus vortexProfileGetResultSize(const VortexProfile *profile,
                                        int64_t result,
                                        VortexResultSize *size) {
  return guard([&] {
    unwrap(profile).getResultSize(result, requireStruct(size, "size"));
  });
}

VortexStatus vortexProfileReadSelectedPages(const VortexProfile *profile,
                                            int64_t table, void *stream,
                                            int64_t *pages) {
  return guard([&] {
    require(pages, "pages") = unwrap(profile).readSelectedPages(table, stream);
  });
}

VortexStatus vortexProfileGetResultShape(const VortexProfile *profile,
                                         int64_t result,
                                         const VortexOperand *arguments,
                                         int64_t numArguments, int64_t *shape) {
  return guard([&] {
    std::optional<Operands> given;
    if (arguments)
      given.emplace(arguments, numArguments);
    unwrap(profile).getResultShape(result, given, shape);
  });
}

VortexStatus vortexProfileExecute(VortexProfile *profile,
                                  const VortexOperand *operands,
                                  int64_t numOperands, void *stream) {
  return guard(
      [&] { unwrap(profile).execute({operands, numOperands}, stream); });
}

VortexStatus vortexProfileTime(VortexProfile *profile,
                               const VortexOperand *operands,
                               int64_t numOperands, int64_t repeats,
                               double *samples, int64_t numSamples) {
  return vortexProfileTimeInTurn(profile, operands, numOperands, /*numSets=*/1,
                                 repeats, samples, numSamples);
}

VortexStatus vortexProfileTimeInTurn(VortexProfile *profile,
                                     const VortexOperand *operands,
                                     int64_t numOperands, int64_t numSets,
                                     int64_t repeats, double *samples,
                                     int64_t numSamples) {
  return guard([&] {
    Profile &timed = unwrap(profile);
    checkRange(numSets, 1, INT32_MAX, "the number of sets of operands");
    Operands first(operands, numOperands);
    checkRange(repeats, 1, INT32_MAX, "the number of repeats");
    checkRange(numSamples, 1, INT32_MAX, "the number of samples");
    timed.getContext().getDevice().time(
        [&](Stream stream) {
          for (int64_t i = 0; i < repeats; ++i)
            timed.execute(first.getSet(i % numSets), stream);
        },
        &require(samples, "samples"), numSamples);
    for (int64_t i = 0; i < numSamples; ++i)
      samples[i] /= static_cast<double>(repeats);
    timed.getContext().check();
  });
}
