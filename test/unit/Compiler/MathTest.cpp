//===- MathTest.cpp - Polynomials, against the C library ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Kernel.h"

#include <cfloat>
#include <cmath>

using namespace vortex::test;

/// Expects `math.<name>` to be close to `reference` over all of f32's range.
static void check(const std::string &name, double (*reference)(double),
                  const char *target = "cpu") {
  std::vector<float> input = {0, INFINITY, -INFINITY, NAN};
  for (int step = -2000; step <= 2000; ++step) {
    input.push_back(static_cast<float>(step) / 16);
    for (float sign : {-1.0F, 1.0F})
      input.push_back(sign * std::exp2(static_cast<float>(step) / 16));
  }
  std::vector<float> output(input.size());
  Kernel{target, "f32", "f32", R"(
    %c1 = arith.constant 1 : index
    %size = memref.dim %in, %c0 : !in
    scf.for %i = %c0 to %size step %c1 {
      %x = memref.load %in[%i] : !in
      %y = math.)" + name + R"( %x : f32
      memref.store %y, %out[%i] : !out
    })"}
      .run(input, output);

  for (size_t i = 0; i < input.size(); ++i) {
    auto want = static_cast<float>(reference(input[i]));
    float got = output[i];
    bool close = std::isfinite(want)
                     ? std::abs(got - want) <= (1e-5 * std::abs(want)) + FLT_MIN
                     : got == want || (std::isnan(got) && std::isnan(want));
    ASSERT_TRUE(close) << name << "(" << input[i] << ") gave " << got
                       << ", not " << want;
  }
}

TEST(Math, Exponentials) {
  check("exp", std::exp);
  check("exp2", std::exp2);
  check("expm1", std::expm1);
}

TEST(Math, Logarithms) {
  check("log", std::log);
  check("log2", std::log2);
  check("log1p", std::log1p);
}

TEST(Math, Activations) {
  check("tanh", std::tanh);
  check("erf", std::erf);
  check("erfc", std::erfc);
}

TEST(Math, FormulasOfTheGpu) {
  check("exp", std::exp, "emulated");
  check("tanh", std::tanh, "emulated");
  check("erf", std::erf, "emulated");
}

TEST(Math, Others) {
  check("atan", std::atan);
  check("asin", std::asin);
  check("acos", std::acos);
  check("rsqrt", [](double x) { return 1 / std::sqrt(x); });
}
