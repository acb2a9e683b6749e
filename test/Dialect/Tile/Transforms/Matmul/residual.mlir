// RUN: vortex-opt %s --vortex-lower-to-gpu=target=sm_90a | FileCheck %s

// A lane loads 16 bytes of its row, and exchanges them just before they are needed.
// CHECK:         nvvm.wgmma.mma_async
// CHECK-COUNT-8: vector.maskedload {{.+}} into vector<8xbf16>
// CHECK-NOT:     vector.maskedload
// CHECK-COUNT-16: gpu.shuffle xor
// CHECK-NOT:     gpu.shuffle xor
// CHECK:         nvgpu.tma.async.store
// CHECK-COUNT-16: gpu.shuffle xor
// CHECK:         nvgpu.tma.async.store
!matrix = tensor<512x512xbf16>
func.func @residual(%a: !matrix, %b: !matrix, %c: !matrix) -> !matrix {
  %y = vortex.matmul %a, %b start(%c : !matrix)
      {transpose_b, config = #vortex.matmul_config<block = [128, 128, 64], k_partitions = 1>}
      : !matrix, !matrix -> !matrix
  return %y : !matrix
}
