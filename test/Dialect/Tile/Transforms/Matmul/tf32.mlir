// RUN: vortex-opt %s --vortex-lower-to-gpu=target=sm_90a | FileCheck %s
// RUN: vortex-opt %s --vortex-lower-to-ptx=target=sm_90a | FileCheck %s --check-prefix=HOST

// The maps of both inputs round, at an edge too. That of the result does not.
// CHECK-COUNT-3: nvgpu.tma.create.descriptor {{.+}} {tile.rounds_to_tf32}
// CHECK: nvgpu.tma.create.descriptor
// CHECK-NOT: tile.rounds_to_tf32
// CHECK: gpu.launch_func
// CHECK-NOT: gpu.launch_func

// Word 15 of a request says so.
// HOST-DAG: %[[NO:.+]] = llvm.mlir.constant(0 : i64)
// HOST-DAG: %[[YES:.+]] = llvm.mlir.constant(1 : i64)
// HOST-COUNT-3: %[[FLAG:.+]] = llvm.getelementptr %{{.+}}[15] {{.+}}{{[[:space:]]+}}llvm.store %[[YES]], %[[FLAG]]
// HOST: %[[FLAG:.+]] = llvm.getelementptr %{{.+}}[15]
// HOST-NEXT: llvm.store %[[NO]], %[[FLAG]]
func.func @rounded(%a: tensor<100x256xf32>, %b: tensor<256x256xf32>) -> tensor<100x256xf32> {
  %c = vortex.matmul %a, %b {transpose_b, stage_type = tf32, config = #vortex.matmul_config<block = [64, 64, 32], k_partitions = 1>}
      : tensor<100x256xf32>, tensor<256x256xf32> -> tensor<100x256xf32>
  return %c : tensor<100x256xf32>
}
