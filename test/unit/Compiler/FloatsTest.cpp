//===- FloatsTest.cpp - Conversions of narrow floats, against APFloat -----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernel.h"

#include "llvm/ADT/APFloat.h"

#include <numeric>

using namespace vortex::test;
using llvm::APFloat;

namespace {
struct Format {
  std::string name;
  const llvm::fltSemantics &semantics;
};

const Format kF32 = {"f32", APFloat::IEEEsingle()};
const Format kF16 = {"f16", APFloat::IEEEhalf()};
const Format kBF16 = {"bf16", APFloat::BFloat()};
const Format kE4M3 = {"f8E4M3FN", APFloat::Float8E4M3FN()};
const Format kE5M2 = {"f8E5M2", APFloat::Float8E5M2()};

/// The parameters are the target, and the length of the vectors.
struct Floats : testing::TestWithParam<std::tuple<std::string, int>> {
  /// Converts `input` with `op`, and expects the nearest even values.
  template <typename In, typename Out>
  void check(const std::string &op, const Format &from, const Format &to,
             std::vector<In> input) {
    auto [target, length] = GetParam();
    input.resize(llvm::alignTo(input.size(), length));
    std::string step = std::to_string(length);
    std::string x = "vector<" + step + "x" + from.name + ">";
    std::string y = "vector<" + step + "x" + to.name + ">";
    std::string body = "%size = memref.dim %in, %c0 : !in\n"
                       "%step = arith.constant " +
                       step + " : index\n";
    body += "scf.for %i = %c0 to %size step %step {\n";
    body += "%x = vector.load %in[%i] : !in, " + x + "\n";
    body += "%y = " + op + " %x : " + x + " to " + y + "\n";
    body += "vector.store %y, %out[%i] : !out, " + y + "}";
    std::vector<Out> output(input.size());
    Kernel{target, from.name, to.name, body}.run(input, output);

    for (auto [in, out] : llvm::zip(input, output)) {
      APFloat value(from.semantics, llvm::APInt(8 * sizeof(In), in));
      APFloat got(to.semantics, llvm::APInt(8 * sizeof(Out), out));
      APFloat want = value;
      bool inexact = false;
      want.convert(to.semantics, APFloat::rmNearestTiesToEven, &inexact);
      if (sizeof(Out) == 1 && !value.isNaN() && !want.isFinite())
        want = APFloat::getLargest(to.semantics, value.isNegative());
      ASSERT_TRUE(value.isNaN() ? got.isNaN() : got.bitwiseIsEqual(want))
          << from.name << " " << std::hex << uint32_t{in} << " became "
          << to.name << " " << uint32_t{out};
    }
  }
};
} // namespace

template <typename T>
static std::vector<T> everyValue() {
  std::vector<T> values(size_t{1} << (8 * sizeof(T)));
  std::iota(values.begin(), values.end(), 0);
  return values;
}

/// Every bf16, and f32 values just above, below and halfway between them. That
/// takes in each tie of fp8 and its neighbours too.
static std::vector<uint32_t> aroundEveryTie() {
  std::vector<uint32_t> values;
  for (uint32_t high : everyValue<uint16_t>())
    for (uint32_t low : {0, 1, 0x7fff, 0x8000, 0x8001, 0xffff})
      values.push_back(high << 16 | low);
  return values;
}

TEST_P(Floats, WidensFp8) {
  for (const Format &fp8 : {kE4M3, kE5M2}) {
    check<uint8_t, uint32_t>("arith.extf", fp8, kF32, everyValue<uint8_t>());
    check<uint8_t, uint16_t>("arith.extf", fp8, kF16, everyValue<uint8_t>());
    check<uint8_t, uint16_t>("arith.extf", fp8, kBF16, everyValue<uint8_t>());
  }
}

TEST_P(Floats, WidensBF16) {
  check<uint16_t, uint32_t>("arith.extf", kBF16, kF32, everyValue<uint16_t>());
}

TEST_P(Floats, NarrowsF32) {
  check<uint32_t, uint16_t>("arith.truncf", kF32, kBF16, aroundEveryTie());
  check<uint32_t, uint8_t>("arith.truncf", kF32, kE4M3, aroundEveryTie());
  check<uint32_t, uint8_t>("arith.truncf", kF32, kE5M2, aroundEveryTie());
}

INSTANTIATE_TEST_SUITE_P(Targets, Floats,
                         testing::Combine(testing::Values("cpu", "emulated"),
                                          testing::Values(3, 16)));
