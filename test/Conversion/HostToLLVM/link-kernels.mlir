// RUN: vortex-opt %s --vortex-link-kernels | FileCheck %s

// Two names that differ only in what PTX does not allow, and one that the
// module of kernels would have taken.
// CHECK-LABEL: func.func @"0 a.b"
// CHECK:         gpu.launch_func @[[KERNELS:kernels_.*]]::@vortex_0_a_b_0
// CHECK:         gpu.launch_func @[[KERNELS]]::@vortex_0_a_b_0
// CHECK-LABEL: func.func @"0-a-b"
// CHECK:         gpu.launch_func @[[KERNELS]]::@vortex_0_a_b_1
// CHECK-LABEL: func.func @kernels
// CHECK:       gpu.module @[[KERNELS]]
// CHECK-NEXT:    gpu.func @vortex_0_a_b_0() kernel
// CHECK-SAME:      dynamic_shared_bytes = 4096 : i32, known_block_size = array<i32: 256, 1, 1>
// CHECK:         gpu.func @vortex_0_a_b_1() kernel
// CHECK-SAME:      dynamic_shared_bytes = 0 : i32, known_block_size = array<i32: 1, 1, 1>
// CHECK-NOT:   gpu.{{func|module}}

module attributes {gpu.container_module} {
  gpu.module @first {
    gpu.func @kernel() kernel { gpu.return }
    gpu.func @unused() kernel { gpu.return }
  }
  gpu.module @second {
    gpu.func @kernel() kernel { gpu.return }
  }
  func.func @"0 a.b"(%n: index) {
    %c1 = arith.constant 1 : index
    %c256 = arith.constant 256 : index
    %bytes = arith.constant 4096 : i32
    gpu.launch_func @first::@kernel blocks in (%n, %c1, %c1) threads in (%c256, %c1, %c1) dynamic_shared_memory_size %bytes
    gpu.launch_func @first::@kernel blocks in (%c1, %c1, %c1) threads in (%c256, %c1, %c1) dynamic_shared_memory_size %bytes
    return
  }
  func.func @"0-a-b"(%n: index) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @second::@kernel blocks in (%n, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }
  func.func @kernels() { return }
}
