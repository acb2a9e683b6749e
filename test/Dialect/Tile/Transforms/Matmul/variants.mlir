// RUN: vortex-opt %s --vortex-lower-to-linalg --tile-form-kernels --tile-plan-memory --tile-configure-matmul=target=sm_90a --verify-diagnostics | FileCheck %s

// Few rows are split, in room for as many as the variant takes.
// CHECK-LABEL: @rows
// CHECK-SAME: %[[ROOM:[^:]+]]: memref<[[P:[0-9]+]]x16x512xf32> {tile.local}
// CHECK: scf.if
// CHECK: memref.reinterpret_cast %[[ROOM]] {{.*}} to memref<[[P]]x?x512xf32>
// CHECK: tile.kernel {{.*}}block = [64,{{.*}}k_partitions = [[P]],{{.*}}tile.most_rows = 16
// CHECK: linalg.reduce
// CHECK: scf.if
// CHECK: tile.kernel {{.*}}k_partitions = 1,
func.func @rows(%a: tensor<?x16384xbf16>, %b: tensor<512x16384xbf16>) -> tensor<?x512xbf16> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<?x16384xbf16>, tensor<512x16384xbf16> -> tensor<?x512xbf16>
  return %c : tensor<?x512xbf16>
}

// CHECK-LABEL: @run_time
// CHECK-SAME: memref<?x2x64x64xf32> {tile.local}
// CHECK: tile.kernel {{.*}}partitions_parameter = 1
// CHECK: linalg.reduce
func.func @run_time(%a: tensor<2x64x64xbf16>, %parts: index) -> tensor<2x64x64xf32> {
  %c = vortex.matmul %a, %a k_partitions(%parts) : tensor<2x64x64xbf16>, tensor<2x64x64xbf16> -> tensor<2x64x64xf32>
  return %c : tensor<2x64x64xf32>
}

// CHECK-LABEL: @wide_warps
// CHECK: tile.save %{{.+}} : tensor<1x256x256xf32>
// CHECK: tile.group_max
func.func @wide_warps(%a: tensor<256x256xbf16>) -> (tensor<256x256xi8>, tensor<256x2xf32>) {
  // expected-remark @below {{the epilogue is not fused: it needs a warp to hold 128 columns, but the config gives it 256}}
  %c, %scales = vortex.matmul %a, %a {config = #vortex.matmul_config<block = [128, 256, 64]>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xi8>, tensor<256x2xf32>
  return %c, %scales : tensor<256x256xi8>, tensor<256x2xf32>
}
