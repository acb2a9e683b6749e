// RUN: vortex-opt %s --vortex-lower-to-gpu=target=sm_90a --split-input-file | FileCheck %s
// RUN: vortex-opt %s --vortex-lower-to-ptx=target=sm_90a --split-input-file | FileCheck %s --check-prefix=PTX

// One wave is done with B at once.
// CHECK-LABEL: func @one_wave
// CHECK-COUNT-2: nvgpu.tma.create.descriptor {{.+}} l2promo = l2promo_128b
// CHECK: nvgpu.tma.async.load {{[^{]+$}}
// CHECK: nvgpu.tma.async.load {{.+}} {tile.evict_first}
// CHECK: nvgpu.tma.async.store {{[^{]+$}}
func.func @one_wave(%a: tensor<1024x1024xbf16>, %b: tensor<3072x1024xbf16>) -> tensor<1024x3072xbf16> {
  %c = vortex.matmul %a, %b {transpose_b, config = #vortex.matmul_config<block = [128, 256, 64], k_partitions = 1>}
      : tensor<1024x1024xbf16>, tensor<3072x1024xbf16> -> tensor<1024x3072xbf16>
  return %c : tensor<1024x3072xbf16>
}

// -----

// On long lines it fetches ahead instead.
// CHECK-LABEL: func @long_lines
// CHECK-COUNT-2: nvgpu.tma.create.descriptor {{.+}} l2promo = l2promo_256b
// CHECK: nvgpu.tma.async.load {{[^{]+$}}
// CHECK: nvgpu.tma.async.load {{[^{]+$}}
// CHECK: nvgpu.tma.async.store {{[^{]+$}}
func.func @long_lines(%a: tensor<1024x8192xbf16>, %b: tensor<3072x8192xbf16>) -> tensor<1024x3072xbf16> {
  %c = vortex.matmul %a, %b {transpose_b, config = #vortex.matmul_config<block = [128, 256, 64], k_partitions = 1>}
      : tensor<1024x8192xbf16>, tensor<3072x8192xbf16> -> tensor<1024x3072xbf16>
  return %c : tensor<1024x3072xbf16>
}

// -----

// Partial sums are worth more than that.
// CHECK-LABEL: func @split
// CHECK-COUNT-2: nvgpu.tma.create.descriptor {{.+}} l2promo = l2promo_128b
// CHECK: nvgpu.tma.async.load {{[^{]+$}}
// CHECK: nvgpu.tma.async.load {{.+}} {tile.evict_first}
// CHECK: nvgpu.tma.async.store {{[^{]+$}}
func.func @split(%a: tensor<512x8192xbf16>, %b: tensor<2048x8192xbf16>) -> tensor<512x2048xbf16> {
  %c = vortex.matmul %a, %b {transpose_b, config = #vortex.matmul_config<block = [128, 256, 64], k_partitions = 4>}
      : tensor<512x8192xbf16>, tensor<2048x8192xbf16> -> tensor<512x2048xbf16>
  return %c : tensor<512x2048xbf16>
}

// -----

// A band of A stays for the next wave, while B and a large result pass through.
// CHECK-LABEL: func @band
// CHECK-COUNT-2: nvgpu.tma.create.descriptor {{.+}} l2promo = l2promo_128b
// CHECK: nvgpu.tma.async.load {{[^{]+$}}
// CHECK: nvgpu.tma.async.load {{.+}} {tile.evict_first}
// CHECK: nvgpu.tma.async.store {{.+}} {tile.evict_first}
// PTX: cp.async.bulk.tensor.2d.global.shared::cta.tile.bulk_group.L2::cache_hint
func.func @band(%a: tensor<6144x3072xbf16>, %b: tensor<6144x3072xbf16>) -> tensor<6144x6144xbf16> {
  %c = vortex.matmul %a, %b {transpose_b, config = #vortex.matmul_config<block = [128, 256, 64], k_partitions = 1>}
      : tensor<6144x3072xbf16>, tensor<6144x3072xbf16> -> tensor<6144x6144xbf16>
  return %c : tensor<6144x6144xbf16>
}

// -----

// A small band needs no help.
// CHECK-LABEL: func @small_band
// CHECK-COUNT-2: nvgpu.tma.create.descriptor {{.+}} l2promo = l2promo_128b
// CHECK: nvgpu.tma.async.load {{[^{]+$}}
// CHECK: nvgpu.tma.async.load {{[^{]+$}}
// CHECK: nvgpu.tma.async.store {{[^{]+$}}
func.func @small_band(%a: tensor<6144x512xbf16>, %b: tensor<6144x512xbf16>) -> tensor<6144x6144xbf16> {
  %c = vortex.matmul %a, %b {transpose_b, config = #vortex.matmul_config<block = [128, 256, 64], k_partitions = 1>}
      : tensor<6144x512xbf16>, tensor<6144x512xbf16> -> tensor<6144x6144xbf16>
  return %c : tensor<6144x6144xbf16>
}
