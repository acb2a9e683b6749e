// DEFINE: %{run} = vortex-opt %s --vortex-lower-to-linalg --tile-form-kernels --tile-plan-memory
// RUN: %{run} --tile-configure-matmul=target=sm_90a | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: %{run} --tile-configure-matmul=target=sm_80 | FileCheck %s --check-prefixes=CHECK,AMPERE

// CHECK-LABEL: @fp8
// CHECK-NOT: tile.save
// HOPPER: mma = [64, 128, 32]
// AMPERE: mma = [16, 8, 16]
func.func @fp8(%a: tensor<4096x4096xf8E4M3FN>, %b: tensor<4096x4096xf8E5M2>) -> tensor<4096x4096xbf16> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<4096x4096xf8E4M3FN>, tensor<4096x4096xf8E5M2> -> tensor<4096x4096xbf16>
  return %c : tensor<4096x4096xbf16>
}

// CHECK-LABEL: @bytes_by_columns
// CHECK: tile.save %{{.+}}, %[[B:.+]] : tensor<2048x1024xi8>
// HOPPER: mma = [64, {{[0-9]+}}, 32]
// AMPERE: mma = [16, 8, 32]
// CHECK: tile.load %[[B]]
func.func @bytes_by_columns(%a: tensor<4096x1024xi8>, %b: tensor<1024x2048xi8>) -> tensor<4096x2048xi32> {
  %c = vortex.matmul %a, %b : tensor<4096x1024xi8>, tensor<1024x2048xi8> -> tensor<4096x2048xi32>
  return %c : tensor<4096x2048xi32>
}

// CHECK-LABEL: @few_rows_beside_bytes
// CHECK-NOT: tile.save
// CHECK: mma = [16, 8, 16]
func.func @few_rows_beside_bytes(%a: tensor<16x512xbf16>, %b: tensor<4096x512xi8>) -> tensor<16x4096xf32> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<16x512xbf16>, tensor<4096x512xi8> -> tensor<16x4096xf32>
  return %c : tensor<16x4096xf32>
}

// CHECK-LABEL: @many_rows_beside_bytes
// HOPPER: arith.sitofp %{{.+}} : i8 to bf16
// HOPPER: mma = [64, {{[0-9]+}}, 16]
// AMPERE-NOT: tile.save
// AMPERE: mma = [16, 8, 16]
func.func @many_rows_beside_bytes(%a: tensor<4096x512xbf16>, %b: tensor<4096x512xi8>) -> tensor<4096x4096xf32> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<4096x512xbf16>, tensor<4096x512xi8> -> tensor<4096x4096xf32>
  return %c : tensor<4096x4096xf32>
}

// Only tf32 holds both.
// CHECK-LABEL: @two_halves
// CHECK: arith.extf %{{.+}} : bf16 to f32
// CHECK: arith.extf %{{.+}} : f16 to f32
// CHECK: mma = [{{[0-9]+}}, {{[0-9]+}}, 8]
func.func @two_halves(%a: tensor<256x256xbf16>, %b: tensor<256x256xf16>) -> tensor<256x256xf32> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<256x256xbf16>, tensor<256x256xf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// TMA rounds on the way, and cp.async needs copies.
// CHECK-LABEL: @rounded
// HOPPER-NOT: tile.save
// HOPPER: mma = [64, {{[0-9]+}}, 8]
// AMPERE: arith.shrui
// AMPERE: tile.save %{{.+}} : tensor<2048x256xf32>
// AMPERE: arith.shrui
// AMPERE: tile.save %{{.+}} : tensor<4096x256xf32>
// AMPERE: mma = [16, 8, 8]
// AMPERE-NOT: arith.shrui
// CHECK: return
func.func @rounded(%a: tensor<2048x256xf32>, %b: tensor<4096x256xf32>) -> tensor<2048x4096xf32> {
  %c = vortex.matmul %a, %b {transpose_b, stage_type = tf32}
      : tensor<2048x256xf32>, tensor<4096x256xf32> -> tensor<2048x4096xf32>
  return %c : tensor<2048x4096xf32>
}

// Only lines that turn out to be unaligned are copied.
// CHECK-LABEL: @dynamic_depth
// CHECK: %[[PADDED:.+]] = memref.reinterpret_cast %[[A:[^ ]+]] to {{.*}} to memref<64x?xbf16>
// CHECK: %[[CHOSEN:.+]] = scf.if
// CHECK-NEXT: scf.yield %arg0
// CHECK: tile.save %{{.+}}, %[[A]] : tensor<64x?x64xbf16>
// CHECK: scf.yield %[[PADDED]]
// CHECK: tile.kernel attributes {config
// CHECK: tile.load %[[CHOSEN]]
func.func @dynamic_depth(%a: tensor<64x?xbf16>, %b: tensor<32x?xbf16>) -> tensor<64x32xf32> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<64x?xbf16>, tensor<32x?xbf16> -> tensor<64x32xf32>
  return %c : tensor<64x32xf32>
}

// CHECK-LABEL: @one_row
// CHECK-NOT: tile.save
// CHECK: #vortex.schedule<tile = [16, {{[0-9]+}}, {{[0-9]+}}], lanes = 8, mma = true
func.func @one_row(%a: tensor<1x256xbf16>, %b: tensor<4096x256xbf16>) -> tensor<1x4096xf32> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<1x256xbf16>, tensor<4096x256xbf16> -> tensor<1x4096xf32>
  return %c : tensor<1x4096xf32>
}
