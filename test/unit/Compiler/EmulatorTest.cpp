//===- EmulatorTest.cpp - What the lane emulator does, and catches --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernel.h"

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace vortex::test;

/// Runs `body` on two warps whose input is 0, 1, 2 and so on. `%x` is the
/// thread's input, and `%y` must be its output.
static std::vector<float> emulate(const std::string &body) {
  constexpr int kThreads = 64;
  std::vector<float> input(kThreads), output(kThreads);
  std::iota(input.begin(), input.end(), 0.0F);
  std::string prologue = R"(
    %c1 = arith.constant 1 : index
    %one = arith.constant 1 : i32
    %width = arith.constant 32 : i32
    %all = arith.constant -1 : i32
    %thread = gpu.thread_id x
    %neighbour = arith.xori %thread, %c1 : index
    %shared = gpu.dynamic_shared_memory : !shared
    %ring = memref.view %shared[%c0][] : !shared to memref<128xf32, #gpu.address_space<workgroup>>
    %x = memref.load %in[%thread] : !in
  )";
  std::string text =
      prologue + body + "\nmemref.store %y, %out[%thread] : !out";
  for (size_t at = 0; (at = text.find("!ring")) != std::string::npos;)
    text.replace(at, 5, "memref<128xf32, #gpu.address_space<workgroup>>");
  Kernel{"emulated", "f32", "f32", text, kThreads, 256}.run(input, output);
  return output;
}

static int64_t countNaN(const std::vector<float> &values) {
  return std::count_if(values.begin(), values.end(),
                       [](float value) { return std::isnan(value); });
}

TEST(Emulator, Shuffles) {
  auto shuffle = [](const std::string &mode) {
    return emulate("%y, %valid = gpu.shuffle " + mode +
                   " %x, %one, %width : f32");
  };
  std::vector<float> swapped = shuffle("xor"), up = shuffle("up"),
                     down = shuffle("down"), second = shuffle("idx");
  for (int i = 0; i < 64; ++i) {
    EXPECT_EQ(swapped[i], i ^ 1);
    EXPECT_EQ(up[i], i % 32 == 0 ? i : i - 1);
    EXPECT_EQ(down[i], i % 32 == 31 ? i : i + 1);
    EXPECT_EQ(second[i], i - (i % 32) + 1);
  }
}

TEST(Emulator, VotesWithinEachWarp) {
  std::vector<float> ballots = emulate(R"(
    %c5 = arith.constant 5 : index
    %low = arith.cmpi ult, %thread, %c5 : index
    %ballot = nvvm.vote.sync ballot %all, %low -> i32
    %y = arith.uitofp %ballot : i32 to f32)");
  EXPECT_EQ(ballots[31], 0b11111);
  EXPECT_EQ(ballots[32], 0);
}

TEST(Emulator, LoadsMatrices) {
  // Shared memory is a 32x8 matrix of 0, 1, 2 and so on, and lane i gives row
  // i.
  auto load = [](const std::string &transpose, const std::string &position) {
    std::vector<float> input(256), output(32);
    std::iota(input.begin(), input.end(), 0.0F);
    std::string tile = "memref<32x8xf16, #gpu.address_space<workgroup>>";
    Kernel{"emulated",
           "f32",
           "f32",
           R"(
      %lane = gpu.thread_id x
      %shared = gpu.dynamic_shared_memory : !shared
      %tile = memref.view %shared[%c0][] : !shared to )" +
               tile + R"(
      %c8 = arith.constant 8 : index
      %first = arith.muli %lane, %c8 : index
      %floats = vector.load %in[%first] : !in, vector<8xf32>
      %row = arith.truncf %floats : vector<8xf32> to vector<8xf16>
      vector.store %row, %tile[%lane, %c0] : )" +
               tile + R"(, vector<8xf16>
      gpu.barrier
      %pairs = nvgpu.ldmatrix %tile[%lane, %c0] {numTiles = 4 : i32, transpose = )" +
               transpose + "} : " + tile + R"( -> vector<4x2xf16>
      %half = vector.extract %pairs)" +
               position + R"( : f16 from vector<4x2xf16>
      %y = arith.extf %half : f16 to f32
      memref.store %y, %out[%lane] : !out)",
           32,
           512}
        .run(input, output);
    return output;
  };
  std::vector<float> plain = load("false", "[2, 1]"),
                     transposed = load("true", "[3, 1]");
  for (int lane = 0; lane < 32; ++lane) {
    int group = lane / 4, second = (2 * (lane % 4)) + 1;
    EXPECT_EQ(plain[lane], 128 + (8 * group) + second);
    EXPECT_EQ(transposed[lane], 192 + (8 * second) + group);
  }
}

TEST(Emulator, ShowsAMissingBarrier) {
  auto exchange = [](const std::string &barrier) {
    return emulate("memref.store %x, %ring[%thread] : !ring\n" + barrier +
                   "\n%y = memref.load %ring[%neighbour] : !ring");
  };
  for (const char *barrier : {"nvvm.bar.warp.sync %all : i32", "gpu.barrier"}) {
    std::vector<float> swapped = exchange(barrier);
    for (int i = 0; i < 64; ++i)
      EXPECT_EQ(swapped[i], i ^ 1);
  }
  // The two warps run in opposite orders.
  std::vector<float> raced = exchange("");
  EXPECT_TRUE(std::isnan(raced[0]));
  EXPECT_TRUE(std::isnan(raced[33]));
}

TEST(Emulator, CopiesArriveAtTheirWait) {
  auto copy = [](const std::string &count, const std::string &pending) {
    return emulate("memref.store %x, %ring[%thread] : !ring\n"
                   "%copy = nvgpu.device_async_copy %in[%neighbour], "
                   "%ring[%thread], 1, " +
                   count + R"( : !in to !ring
      %group = nvgpu.device_async_create_group %copy
      nvgpu.device_async_wait %group {numGroups = )" +
                   pending + R"( : i32}
      %y = memref.load %ring[%thread] : !ring)");
  };
  EXPECT_EQ(copy("%c1", "0")[6], 7);
  EXPECT_EQ(copy("%c0", "0"), std::vector<float>(64, 0));
  EXPECT_EQ(countNaN(copy("%c1", "1")), 64);
}

TEST(Emulator, MultipliesFragments) {
  for (const char *type : {"f16", "bf16"}) {
    // Small integers keep every sum exact.
    auto a = [](int row, int k) { return (((row * 5) + (k * 3)) % 7) - 3; };
    auto b = [](int k, int column) { return ((k * k) + column) % 5; };
    std::vector<float> input, output(128), want;
    for (int lane = 0; lane < 32; ++lane) {
      int g = lane / 4, t = 2 * (lane % 4);
      for (int value :
           {a(g, t), a(g, t + 1), a(g + 8, t), a(g + 8, t + 1), a(g, t + 8),
            a(g, t + 9), a(g + 8, t + 8), a(g + 8, t + 9), b(t, g), b(t + 1, g),
            b(t + 8, g), b(t + 9, g)})
        input.push_back(static_cast<float>(value));
      for (int row : {g, g + 8}) {
        for (int column : {t, t + 1}) {
          int sum = 100;
          for (int k = 0; k < 16; ++k)
            sum += a(row, k) * b(k, column);
          want.push_back(static_cast<float>(sum));
        }
      }
    }
    std::string body = R"(
      %lane = gpu.lane_id
      %from = affine.apply affine_map<(i) -> (i * 12)>(%lane)
      %to = affine.apply affine_map<(i) -> (i * 4)>(%lane)
      %wide = vector.load %in[%from] : !in, vector<12xf32>
      %flat = arith.truncf %wide : vector<12xf32> to vector<12xT>
      %pairs = vector.shape_cast %flat : vector<12xT> to vector<6x2xT>
      %a = vector.extract_strided_slice %pairs {offsets = [0], sizes = [4], strides = [1]} : vector<6x2xT> to vector<4x2xT>
      %b = vector.extract_strided_slice %pairs {offsets = [4], sizes = [2], strides = [1]} : vector<6x2xT> to vector<2x2xT>
      %c = arith.constant dense<100.0> : vector<2x2xf32>
      %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]} : (vector<4x2xT>, vector<2x2xT>, vector<2x2xf32>) -> vector<2x2xf32>
      %sums = vector.shape_cast %d : vector<2x2xf32> to vector<4xf32>
      vector.store %sums, %out[%to] : !out, vector<4xf32>)";
    for (size_t at = 0; (at = body.find('T')) != std::string::npos;)
      body.replace(at, 1, type);
    Kernel{"emulated", "f32", "f32", body, 32}.run(input, output);
    EXPECT_EQ(output, want) << type;
  }
}

static void expectFailure(const std::string &body, const char *message) {
  EXPECT_EXIT(emulate(body), testing::ExitedWithCode(1), message);
}

TEST(EmulatorDeathTest, ReportsACollectiveThatSomeLanesSkip) {
  expectFailure(R"(
    %first = arith.cmpi eq, %thread, %c0 : index
    scf.if %first { nvvm.bar.warp.sync %all : i32 }
    %y = arith.negf %x : f32)",
                "block 0, thread 1: reached the end of the kernel, but thread "
                "0 reached collective 0 .warp barrier.");
}

TEST(EmulatorDeathTest, ReportsBadAccesses) {
  expectFailure(R"(
    %next = arith.addi %thread, %c1 : index
    %y = memref.load %in[%next] : !in)",
                "thread 63: an access of 4 bytes at offset 256 is outside its "
                "buffer of 256 bytes");
  expectFailure(R"(
    %next = arith.addi %thread, %c1 : index
    %copy = nvgpu.device_async_copy %in[%c0], %ring[%next], 1 : !in to !ring
    %y = arith.negf %x : f32)",
                "offset 256 is outside shared memory of 256 bytes");
  expectFailure(R"(
    %v = vector.load %in[%c1] {alignment = 16} : !in, vector<4xf32>
    %y = vector.reduction <add>, %v : vector<4xf32> into f32)",
                "offset 4 of its buffer is not aligned to 16 bytes");
}
