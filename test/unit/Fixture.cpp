//===- Fixture.cpp - What the runtime's tests share -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fixture.h"

#include <atomic>
#include <cstdlib>
#include <dlfcn.h>

using namespace vortex;
using namespace vortex::test;

static std::atomic<int64_t> numAllocations, failingAllocation;

void *operator new(size_t bytes) {
  return operator new(bytes, std::align_val_t{alignof(std::max_align_t)});
}
void *operator new(size_t bytes, std::align_val_t alignment) {
  void *memory = nullptr;
  if (++numAllocations == failingAllocation ||
      posix_memalign(&memory, static_cast<size_t>(alignment), bytes))
    throw std::bad_alloc();
  return memory;
}
void operator delete(void *memory, std::align_val_t) noexcept {
  std::free(memory);
}
void operator delete(void *memory, size_t, std::align_val_t) noexcept {
  std::free(memory);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

int64_t test::getNumAllocations() { return numAllocations; }

void test::failAllocation(int64_t number) { failingAllocation = number; }

std::string test::describe(VortexStatus status) {
  const char *names[] = {"ok",        "invalid",     "bad data",
                         "no memory", "unavailable", "system"};
  if (status == VORTEX_SUCCESS)
    return names[status];
  return std::string(names[status]) + ": " + vortexGetLastError();
}

//===----------------------------------------------------------------------===//
// The image
//===----------------------------------------------------------------------===//

Trace test::trace;

/// Each block copies one float, and stores the fault's word unless it is zero.
static constexpr const char *kPtx = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .entry copy(.param .u64 from, .param .u64 to, .param .u64 status,
                     .param .u64 word) {
  .reg .pred %p;
  .reg .b32 %r;
  .reg .b64 %a, %b, %offset;
  mov.u32 %r, %ctaid.x;
  mul.wide.u32 %offset, %r, 4;
  ld.param.u64 %a, [from];
  ld.param.u64 %b, [to];
  add.u64 %a, %a, %offset;
  add.u64 %b, %b, %offset;
  ld.global.u32 %r, [%a];
  st.global.u32 [%b], %r;
  ld.param.u64 %a, [status];
  ld.param.u64 %b, [word];
  setp.ne.u64 %p, %b, 0;
  @%p st.global.u64 [%a], %b;
  ret;
}
)";

static void runCopy(void **arguments, int64_t block, int64_t) {
  const float *from = *static_cast<float **>(arguments[0]);
  float *to = *static_cast<float **>(arguments[1]);
  to[block] = from[block];
  if (int64_t word = *static_cast<int64_t *>(arguments[3]))
    __atomic_store_n(*static_cast<int64_t **>(arguments[2]), word,
                     __ATOMIC_RELAXED);
}

static void record(const vortex::abi::Call *call, int numBuffers) {
  ++trace.calls;
  trace.processors = call->processors;
  std::copy_n(call->buffers, numBuffers, trace.buffers);
}

static void enterScore(vortex::abi::Call *call) {
  record(call, 10);
  void *from = call->buffers[3].data, *to = call->buffers[6].data;
  int64_t *status = static_cast<int64_t *>(call->buffers[9].data) +
                    static_cast<int64_t>(trace.fault);
  void *arguments[] = {&from, &to, &status, &trace.faultWord};
  for (int i = 0; i < trace.launches; ++i)
    call->launch(call, 0, (call->buffers[0].size - 1) * 64, trace.cluster,
                 arguments);
}

static void enterReset(vortex::abi::Call *call) { record(call, 7); }

Image::Image() {
  using abi::Access, abi::Kind, abi::ElementType;
  constexpr ElementType kF32 = ElementType::F32, kI32 = ElementType::I32;
  kernel = {"copy", runCopy, 32, 0, 0};

  // clang-format off
  scoreParameters = {
    {"kv",     Kind::Table,   Access::Read,   kI32, 1,  1, 0, {},  4, 4, 0, {}},
    {"q",      Kind::Batched, Access::Read,   kF32, 2, 32, 0, {}, 16, 0, 0, {}},
    {"pool",   Kind::Paged,   Access::Read,   kF32, 2,  4, 0, {}, 16, 0, 0, {}},
    {"bias",   Kind::Ragged,  Access::Read,   kF32, 1,  1, 0, {},  4, 0, 0, {}},
    {"out",    Kind::Batched, Access::Result, kF32, 2, 32, 0, {}, 16, 0, 0, {}},
    {"scores", Kind::Ragged,  Access::Result, kF32, 1,  3, 0, {},  4, 0, 0, {}}};
  resetParameters = {
    {"loc",   Kind::Slots, Access::Read, ElementType::I64, 1, 1, 0, {}, 8, 0, 0, {}},
    {"state", Kind::Paged, Access::ReadWrite, kF32, 4, 3, 2, {24, 3, 6}, 4, 0, 0, {}},
    {"done",  Kind::Table, Access::Result, kI32, 1, 1, 0, {}, 4, 4, 0, {}}};
  // clang-format on
  static constexpr abi::Table kScoreTable = {Kv, 4, 0},
                              kResetTable = {Loc, 4, 2};
  static constexpr abi::Use kScoreUses[] = {
      {Q, 0}, {Pool, 0}, {Bias, 0}, {Out, 0}, {Scores, 0}};
  static constexpr abi::Use kResetUses[] = {{State, 0}, {Done, 0}};
  static constexpr abi::Temporary kTemporaries[] = {{0, 0, 1, 0, 0, 100},
                                                    {0, 0, 0, 1, 0, 4}};

  functions[0] = {"score", enterScore,   6, scoreParameters.data(),
                  1,       &kScoreTable, 5, kScoreUses,
                  2,       kTemporaries, 0, 0,
                  nullptr};
  functions[1] = {"reset", enterReset,   3, resetParameters.data(),
                  1,       &kResetTable, 2, kResetUses,
                  0,       nullptr,      0, 0,
                  nullptr};
  module = {abi::kVersion, "cpu", nullptr, 1, &kernel, 2, functions};

  trace = {};
  *getMockCuda() = {};
  MockCuda::depth = 0;
  getMockCuda()->runKernel = runCopy;
}

//===----------------------------------------------------------------------===//
// Fixtures
//===----------------------------------------------------------------------===//

VortexPageTableData TableData::get() const {
  auto data = makeStruct<VortexPageTableData>();
  data.rows = indptr.size() - 1;
  data.indptr = indptr.data();
  data.numIndices = indices.size();
  data.indices = indices.data();
  data.lastPageLen = lastPageLen.empty() ? nullptr : lastPageLen.data();
  return data;
}

VortexStatus RuntimeTest::open(Backend backend, int32_t ordinal) {
  return createContext(backend, &context, ordinal);
}

VortexStatus RuntimeTest::createContext(Backend backend, VortexContext **made,
                                        int32_t ordinal) {
  auto options = makeStruct<VortexContextOptions>();
  options.threads = 3;
  options.ordinal = ordinal;
  if (backend != Backend::Cpu) {
    options.device = VORTEX_DEVICE_CUDA;
    image.module.target = "sm_80";
    image.module.ptx = kPtx;
  }
  Dl_info library = {};
  if (backend == Backend::Mock && dladdr(&mock, &library))
    setenv("VORTEX_CUDA_DRIVER", library.dli_fname, 1);
  VortexStatus status = vortexContextCreate(&options, made);
  unsetenv("VORTEX_CUDA_DRIVER");
  return status;
}

void RuntimeTest::TearDown() {
  // Parents go first, which the API allows.
  int depth = MockCuda::depth;
  vortexContextDestroy(context);
  vortexModuleDestroy(module);
  vortexProfileDestroy(profile);
  for (VortexPageTable *made : tables)
    vortexPageTableDestroy(made);
  for (Storage &made : storage)
    vortexBufferDestroy(made.buffer);
  EXPECT_EQ(mock.liveResources, 0);
  EXPECT_EQ(MockCuda::depth, depth);
}

VortexStatus RuntimeTest::load() {
  vortexModuleDestroy(module);
  return vortexModuleLoad(
      context, reinterpret_cast<const VortexModuleImage *>(&image.module),
      &module);
}

VortexContextInfo RuntimeTest::getInfo() const {
  auto info = makeStruct<VortexContextInfo>();
  EXPECT_OK(vortexContextGetInfo(context, &info));
  return info;
}

VortexStatus RuntimeTest::createProfile(int64_t function, int64_t rows,
                                        int64_t pages, int64_t tokens,
                                        uint64_t flags) {
  if (VortexStatus status = load())
    return status;
  VortexProfileOptions options = {sizeof(options), rows, pages,  tokens,
                                  flags,           0,    nullptr};
  vortexProfileDestroy(profile);
  return vortexProfileCreate(module, function, &options, &profile);
}

void RuntimeTest::prepareScore(uint64_t flags) {
  ASSERT_OK(createProfile(0, 4, 8, 0, flags));
  ASSERT_OK(createTable({{0, 2, 5}, {5, 0, 3, 1, 2}, {4, 1}}, 16));
  operands.assign(6, makeStruct<VortexOperand>());
  operands[Kv].table = table;
  operands[Q].tensor = makeTensor({2, 2, 32});
  operands[Pool].tensor = makeTensor({6, 2, 4});
  operands[Bias].tensor = makeTensor({16, 1, 1});
  operands[Out].tensor = makeTensor({4, 2, 32});
  operands[Scores].tensor = makeTensor({16, 1, 3});
}

void RuntimeTest::prepareReset(const std::vector<int64_t> &slots,
                               uint64_t flags) {
  ASSERT_OK(createProfile(1, 0, 0, 4, flags));
  operands.assign(3, makeStruct<VortexOperand>());
  operands[Loc].tensor = upload(slots, VORTEX_TYPE_I64);
  operands[State].tensor = makeTensor({120});
  std::vector<int32_t> eight(8);
  operands[Done].table = makeTableView({std::vector<int32_t>(9), eight, eight});
}

VortexStatus RuntimeTest::execute(void *stream) {
  return vortexProfileExecute(profile, operands.data(), operands.size(),
                              stream);
}

VortexTensor *RuntimeTest::makeTensor(const std::vector<int64_t> &shape,
                                      VortexElementType type) {
  int64_t bytes = type == VORTEX_TYPE_I64 ? 8 : 4;
  for (int64_t size : shape)
    bytes *= size;
  Storage &made = storage.emplace_back();
  EXPECT_OK(vortexBufferCreate(context, bytes, &made.buffer));
  made.shape = shape;
  made.tensor = {sizeof(VortexTensor),
                 vortexBufferGetData(made.buffer),
                 getInfo().device,
                 getInfo().ordinal,
                 type,
                 int32_t(shape.size()),
                 made.shape.data(),
                 nullptr};
  return &made.tensor;
}

VortexTensor *RuntimeTest::makeView(const VortexTensor *base, int64_t offset,
                                    const std::vector<int64_t> &shape,
                                    const std::vector<int64_t> &strides) {
  Storage &made = storage.emplace_back(Storage{*base, shape, strides, nullptr});
  made.tensor.data = static_cast<float *>(base->data) + offset;
  made.tensor.rank = shape.size();
  made.tensor.shape = made.shape.data();
  made.tensor.strides = strides.empty() ? nullptr : made.strides.data();
  return &made.tensor;
}

VortexBuffer *RuntimeTest::getBuffer(const VortexTensor *tensor) const {
  for (const Storage &made : storage)
    if (&made.tensor == tensor)
      return made.buffer;
  return nullptr;
}

std::vector<float> RuntimeTest::download(const VortexTensor *tensor,
                                         size_t count) {
  std::vector<float> values(count);
  EXPECT_OK(vortexBufferRead(getBuffer(tensor), 0, values.data(),
                             count * sizeof(float), nullptr));
  return values;
}

VortexStatus RuntimeTest::createTable(const TableData &data, int64_t capacity,
                                      int64_t pageSize) {
  VortexPageTableData arrays = data.get();
  VortexStatus status =
      vortexPageTableCreate(context, &arrays, pageSize, capacity, &table);
  tables.push_back(table);
  return status;
}

VortexPageTable *RuntimeTest::makeTableView(const TableData &data) {
  EXPECT_OK(vortexPageTableCreateView(
      context, upload(data.indptr, VORTEX_TYPE_I32),
      upload(data.indices, VORTEX_TYPE_I32),
      data.lastPageLen.empty() ? nullptr
                               : upload(data.lastPageLen, VORTEX_TYPE_I32),
      &tables.emplace_back()));
  return tables.back();
}

void DeviceTest::SetUp() {
  VortexStatus status = open(GetParam());
  if (GetParam() == Backend::Gpu && status == VORTEX_ERROR_UNAVAILABLE)
    GTEST_SKIP() << vortexGetLastError();
  ASSERT_OK(status);
}

static std::string getName(const testing::TestParamInfo<Backend> &info) {
  const char *names[] = {"Cpu", "Mock", "Gpu"};
  return names[info.index];
}

INSTANTIATE_TEST_SUITE_P(, DeviceTest,
                         testing::Values(Backend::Cpu, Backend::Mock,
                                         Backend::Gpu),
                         getName);
