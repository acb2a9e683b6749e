// RUN: vortex-opt %s --vortex-lower-to-linalg --tile-form-kernels --tile-plan-memory \
// RUN:   --tile-configure-matmul=target=sm_90a | FileCheck %s

// Consecutive blocks go along a small B, and share the A that streams by.
// CHECK-LABEL: @tall
// CHECK: tile_order = 1>
func.func @tall(%a: tensor<6000x4096xbf16>, %b: tensor<512x4096xbf16>) -> tensor<6000x512xbf16> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<6000x4096xbf16>, tensor<512x4096xbf16> -> tensor<6000x512xbf16>
  return %c : tensor<6000x512xbf16>
}

// All 24 rows of tiles of a small A are one band, so B is read once.
// CHECK-LABEL: @wide
// CHECK: block = [128, {{.+}} tile_order = 24>
func.func @wide(%a: tensor<3072x512xbf16>, %b: tensor<16384x512xbf16>) -> tensor<3072x16384xbf16> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<3072x512xbf16>, tensor<16384x512xbf16> -> tensor<3072x16384xbf16>
  return %c : tensor<3072x16384xbf16>
}

// 36 rows of tiles make two even bands, not two of 16 and one of 4.
// CHECK-LABEL: @bands
// CHECK: block = [128, {{.+}} tile_order = 18>
func.func @bands(%a: tensor<4608x4096xbf16>, %b: tensor<8192x4096xbf16>) -> tensor<4608x8192xbf16> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<4608x4096xbf16>, tensor<8192x4096xbf16> -> tensor<4608x8192xbf16>
  return %c : tensor<4608x8192xbf16>
}

// A B that is read once comes in runs of 256 bytes, although half of that would fill a stage.
// CHECK-LABEL: @deep_stages
// CHECK: block = [64, {{[0-9]+}}, 128]
func.func @deep_stages(%a: tensor<8x4096xbf16>, %b: tensor<16384x4096xbf16>) -> tensor<8x16384xbf16> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<8x4096xbf16>, tensor<16384x4096xbf16> -> tensor<8x16384xbf16>
  return %c : tensor<8x16384xbf16>
}

// So large a B would push partial sums out of L2.
// CHECK-LABEL: @unsplit
// CHECK: k_partitions = 1,
func.func @unsplit(%a: tensor<384x16384xbf16>, %b: tensor<5376x16384xbf16>) -> tensor<384x5376xbf16> {
  %c = vortex.matmul %a, %b {transpose_b} : tensor<384x16384xbf16>, tensor<5376x16384xbf16> -> tensor<384x5376xbf16>
  return %c : tensor<384x5376xbf16>
}
