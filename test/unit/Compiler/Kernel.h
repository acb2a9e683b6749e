//===- Kernel.h - Runs a kernel written at level 6 ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_TEST_UNIT_COMPILER_KERNEL_H
#define VORTEX_TEST_UNIT_COMPILER_KERNEL_H

#include "vortex-c/Compiler.h"
#include "vortex/Runtime/ABI.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

namespace vortex::test {

using Program = std::unique_ptr<VortexProgram, void (*)(VortexProgram *)>;

inline const abi::Module &getModule(const Program &program) {
  return *reinterpret_cast<const abi::Module *>(
      vortexProgramGetImage(program.get()));
}

/// A kernel of one block that reads `%in` and writes `%out`, both 1-D.
struct Kernel {
  std::string target, inputType, outputType, body;
  int threads = 1;
  int sharedBytes = 0;

  /// The signature only has to give the function two buffers.
  std::string getSource() const {
    return "!in = memref<?x" + inputType + ">\n!out = memref<?x" + outputType +
           R"(>
      !any = !vortex.vtensor<?x1x1xf32, paged>
      !shared = memref<?xi8, #gpu.address_space<workgroup>>
      module attributes {gpu.container_module} {
        func.func @f(%in: !in, %out: !out, %workspace: memref<?xi8>,
                     %status: memref<5xi64>, %processors: index) attributes {
            tile.signature = #tile.signature<parameters =
                [<"in", read, !any>, <"out", read_write, !any>]>} {
          %c1 = arith.constant 1 : index
          %threads = arith.constant )" +
           std::to_string(threads) + R"( : index
          %bytes = arith.constant )" +
           std::to_string(sharedBytes) + R"( : i32
          gpu.launch_func @m::@k blocks in (%c1, %c1, %c1)
              threads in (%threads, %c1, %c1) dynamic_shared_memory_size %bytes
              args(%in : !in, %out : !out)
          return
        }
        gpu.module @m {
          gpu.func @k(%in: !in, %out: !out) kernel {
            %c0 = arith.constant 0 : index
            )" +
           body + "\ngpu.return }}}";
  }

  /// Compiles and runs the kernel, with no runtime but the ABI.
  template <typename In, typename Out>
  void run(std::vector<In> input, std::vector<Out> &output) const {
    std::string source = getSource();
    VortexCompileOptions options = {};
    options.size = sizeof(options);
    options.target = target.c_str();
    Program program(vortexCompile(source.data(), source.size(), &options),
                    vortexProgramDestroy);
    ASSERT_TRUE(program);

    struct Call : abi::Call {
      const abi::Module *module;
    };
    auto launch = [](abi::Call *call, int64_t kernel, int64_t blocks, int64_t,
                     void **arguments) {
      static_cast<Call *>(call)->module->kernels[kernel].runBlock(arguments, 0,
                                                                  blocks);
    };
    abi::Buffer buffers[4] = {
        {input.data(), static_cast<int64_t>(input.size())},
        {output.data(), static_cast<int64_t>(output.size())}};
    Call call = {{launch, buffers, 1, nullptr, nullptr}, &getModule(program)};
    call.module->functions[0].entry(&call);
  }
};

} // namespace vortex::test

#endif // VORTEX_TEST_UNIT_COMPILER_KERNEL_H
