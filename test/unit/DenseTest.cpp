//===- DenseTest.cpp - Dense tensors and tensor maps ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CudaDriver.h"
#include "Fixture.h"

#include <algorithm>
#include <numeric>

using namespace vortex;
using namespace vortex::test;

using Shape = std::vector<int64_t>;

namespace {
enum DenseOperand { A, B, C, Scales };

/// What the function has seen.
struct Seen {
  int64_t symbols[3];
  vortex::abi::Buffer buffers[7];
} seen;

/// Puts this function in the place of `score`:
///
///   product(a: [M, K], b: [K, N]) -> (c: [M, N], scales: [M, ceil(N / 128)])
///
/// It has scratch of [2, M, N]. On CUDA it encodes a map of `a`, and launches.
class DenseTest : public RuntimeTest {
protected:
  void prepare(Backend backend, uint64_t flags = 0) {
    using vortex::abi::Access, vortex::abi::Dimension, vortex::abi::kNone;
    static constexpr Dimension kM = {kNone, 0, 1}, kK = {kNone, 1, 1},
                               kN = {kNone, 2, 1};
    static constexpr Dimension kShapes[][2] = {
        {kM, kK}, {kK, kN}, {kM, kN}, {kM, {kNone, 2, 128}}};
    static constexpr Dimension kSums[] = {{2, kNone, 1}, kM, kN};
    static constexpr vortex::abi::Scratch kScratch = {4, 3, kSums};
    const char *names[] = {"a", "b", "c", "scales"};
    for (int i = 0; i < 4; ++i) {
      std::copy_n(kShapes[i], 2, shapes[i]);
      parameters[i] = {names[i],
                       vortex::abi::Kind::Dense,
                       i < C ? Access::Read : Access::Result,
                       vortex::abi::ElementType::F32,
                       1,
                       1,
                       0,
                       {},
                       16,
                       0,
                       2,
                       shapes[i]};
    }
    vortex::abi::Function &function = image.functions[0] = {};
    function.name = "product";
    function.entry = backend == Backend::Cpu ? enter : enterWithMap;
    function.numParameters = 4;
    function.parameters = parameters;
    function.numSymbols = 3;
    function.numScratch = 1;
    function.scratch = &kScratch;

    ASSERT_OK(open(backend));
    ASSERT_OK(load());
    ASSERT_OK(plan({8, 16, 200}, flags));
    give(3, 4, 130);
  }

  VortexStatus plan(const Shape &capacities, uint64_t flags = 0) {
    auto options = makeStruct<VortexProfileOptions>();
    options.flags = flags;
    options.numSymbols = capacities.size();
    options.symbols = capacities.data();
    vortexProfileDestroy(profile);
    return vortexProfileCreate(module, 0, &options, &profile);
  }

  void give(int64_t m, int64_t k, int64_t n) {
    operands.assign(4, makeStruct<VortexOperand>());
    operands[A].tensor = makeTensor({m, k});
    operands[B].tensor = makeTensor({k, n});
    operands[C].tensor = makeTensor({m, n});
    operands[Scales].tensor = makeTensor({m, (n + 127) / 128});
  }

  static void enter(vortex::abi::Call *call) {
    std::copy_n(call->symbols, 3, seen.symbols);
    std::copy_n(call->buffers, 7, seen.buffers);
  }

  static void enterWithMap(vortex::abi::Call *call) {
    vortex::abi::TensorMapRequest request = {
        call->buffers[A].data,
        4,
        2,
        {call->symbols[0], call->symbols[1]},
        {64, 32},
        3,
        0,
        /*roundsToTF32=*/1};
    alignas(
        vortex::abi::kTensorMapBytes) char map[vortex::abi::kTensorMapBytes];
    call->encodeTensorMap(call, &request, map);
    getMockCuda()->runKernel = [](void **, int64_t, int64_t) {};
    call->launch(call, 0, 1, 1, nullptr);
  }

  vortex::abi::Dimension shapes[4][2] = {};
  vortex::abi::Parameter parameters[4] = {};
};
} // namespace

TEST_F(DenseTest, BindsSymbolsAndPlansScratch) {
  prepare(Backend::Cpu);
  EXPECT_EQ(vortexProfileGetWorkspaceBytes(profile), 2 * 8 * 200 * 4);
  int64_t allocations = getNumAllocations();
  VortexStatus status = execute();
  EXPECT_EQ(getNumAllocations(), allocations);
  ASSERT_OK(status);
  EXPECT_EQ(Shape(seen.symbols, seen.symbols + 3), (Shape{3, 4, 130}));
  EXPECT_EQ(seen.buffers[C].data, operands[C].tensor->data);
  EXPECT_NE(seen.buffers[4].data, nullptr);
  EXPECT_EQ(seen.buffers[6].size, vortex::abi::kNumFaults);

  give(5, 0, 0);
  ASSERT_OK(execute());
  EXPECT_EQ(Shape(seen.symbols, seen.symbols + 3), (Shape{5, 0, 0}));
}

TEST_F(DenseTest, GivesResultShapes) {
  prepare(Backend::Cpu);
  Shape shape(2);
  ASSERT_OK(vortexProfileGetResultShape(profile, 1, operands.data(), 2,
                                        shape.data()));
  EXPECT_EQ(shape, (Shape{3, 2}));
  ASSERT_OK(vortexProfileGetResultShape(profile, 0, nullptr, 0, shape.data()));
  EXPECT_EQ(shape, (Shape{8, 200}));
  auto size = makeStruct<VortexResultSize>();
  ASSERT_OK(vortexProfileGetResultSize(profile, 0, &size));
  EXPECT_EQ(size.bytes, 8 * 200 * 4);
  EXPECT_EQ(describe(vortexProfileGetResultShape(profile, 0, operands.data(), 1,
                                                 shape.data())),
            "invalid: 'product' has 2 arguments, but was given 1");
}

TEST_F(DenseTest, RefusesShapesThatDisagree) {
  prepare(Backend::Cpu);
  operands[B].tensor = makeTensor({5, 130});
  EXPECT_EQ(describe(execute()), "invalid: axis 0 of 'b' has size 5, but must "
                                 "match axis 1 of 'a', which has size 4");
  give(3, 4, 130);
  operands[Scales].tensor = makeTensor({3, 1});
  EXPECT_EQ(describe(execute()),
            "invalid: axis 1 of 'scales' has size 1, but must match axis 1 of "
            "'b', which has size 130 and so 2 groups of 128");
  operands[A].tensor = makeTensor({12});
  EXPECT_EQ(describe(execute()),
            "invalid: 'a' must have shape [?, ?], but has [12]");
}

TEST_F(DenseTest, LetsAStaticAxisFixItsSymbol) {
  prepare(Backend::Cpu);
  shapes[B][0].size = 4;
  ASSERT_OK(plan({8, 0, 200}));
  EXPECT_OK(execute());
  operands[A].tensor = makeTensor({3, 2});
  EXPECT_EQ(describe(execute()), "invalid: axis 1 of 'a' has size 2, but must "
                                 "match axis 0 of 'b', which has size 4");
}

TEST_F(DenseTest, KeepsToItsCapacities) {
  prepare(Backend::Cpu);
  give(9, 4, 1);
  EXPECT_EQ(describe(execute()), "invalid: axis 0 of 'a' has size 9, but the "
                                 "profiled capacity is 8");
  EXPECT_EQ(describe(plan({1})), "invalid: 'product' has 3 size symbols, but "
                                 "was given capacities for 1");
  EXPECT_EQ(plan({1, -1, 1}), VORTEX_ERROR_INVALID_ARGUMENT);
  EXPECT_EQ(plan({INT32_MAX, 1, INT32_MAX}), VORTEX_ERROR_INVALID_ARGUMENT);
}

TEST_F(DenseTest, RefusesMisalignedAndOverlappingTensors) {
  prepare(Backend::Cpu);
  operands[A].tensor = makeView(operands[C].tensor, 1, {3, 4}, {});
  EXPECT_EQ(describe(execute()).find("invalid: 'a' must be aligned to 16"), 0U);
  operands[A].tensor = makeView(operands[C].tensor, 4, {3, 4}, {});
  EXPECT_EQ(describe(execute()),
            "invalid: 'c' is written, so it must not overlap 'a'");
}

TEST_F(DenseTest, PacksAStridedArgument) {
  prepare(Backend::Cpu, VORTEX_PROFILE_STRIDED_INPUTS);
  give(3, 2, 1);
  std::vector<float> values(6);
  std::iota(values.begin(), values.end(), 0.0F);
  operands[A].tensor =
      makeView(upload(values, VORTEX_TYPE_F32), 0, {3, 2}, {1, 3});
  ASSERT_OK(execute());
  const auto *packed = static_cast<float *>(seen.buffers[A].data);
  EXPECT_EQ(std::vector(packed, packed + 6),
            (std::vector<float>{0, 3, 1, 4, 2, 5}));
}

TEST_F(DenseTest, EncodesTensorMaps) {
  prepare(Backend::Mock);
  ASSERT_OK(execute());
  const MockCuda::TensorMap &map = mock.lastTensorMap;
  EXPECT_EQ(map.data, operands[A].tensor->data);
  EXPECT_EQ(map.swizzle, 3);
  EXPECT_EQ(Shape(map.shape, map.shape + 2), (Shape{4, 3}));
  EXPECT_EQ(Shape(map.box, map.box + 2), (Shape{32, 64}));
  EXPECT_EQ(map.pitches[0], 16U);

  give(3, 0, 1);
  ASSERT_OK(execute());
  EXPECT_NE(map.data, operands[A].tensor->data);
  EXPECT_EQ(Shape(map.shape, map.shape + 2), (Shape{4, 1}));
}

TEST_F(DenseTest, ATensorMapRoundsOnlyInANewModule) {
  prepare(Backend::Mock);
  ASSERT_OK(execute());
  EXPECT_EQ(mock.lastTensorMap.type, vortex::cuda::kTensorMapTFloat32);
  image.module.version = 6;
  ASSERT_OK(execute());
  EXPECT_EQ(mock.lastTensorMap.type, vortex::cuda::kTensorMapUInt32);
}

TEST_F(DenseTest, LaunchesNothingAfterABadTensorMap) {
  prepare(Backend::Mock);
  give(3, 5, 1);
  EXPECT_EQ(describe(execute()),
            "invalid: the rows of a tensor map must be a multiple of 16 bytes, "
            "but have 5 elements of 4");
  EXPECT_EQ(mock.lastLaunch.blocks, 0U);
}
