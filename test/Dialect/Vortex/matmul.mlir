// RUN: vortex-opt %s | vortex-opt | FileCheck %s
// RUN: vortex-opt %s --mlir-print-op-generic | vortex-opt | FileCheck %s

// CHECK-LABEL: func @plain
// CHECK: vortex.matmul %{{.+}}, %{{.+}} : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf16>{{$}}
func.func @plain(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) -> tensor<2x4xf16> {
  %c = vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf16>
  return %c : tensor<2x4xf16>
}

// Fields come in any order, and are printed in one.
// CHECK-LABEL: func @config
// CHECK: config = #vortex.matmul_config<block = [64, 64, 32], warp = [32, 32, 32], mma = [16, 8, 16], stages = 3, k_partitions = 2, cluster = [2, 1], tile_order = 8>, transpose_b}
func.func @config(%a: tensor<?x?xbf16>, %b: tensor<?x?xbf16>) -> tensor<?x?xf32> {
  %c = vortex.matmul %a, %b {transpose_b, config = #vortex.matmul_config<tile_order = 8, cluster = [2, 1],
      k_partitions = 2, stages = 3, mma = [16, 8, 16], warp = [32, 32, 32], block = [64, 64, 32]>}
      : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}

// CHECK-LABEL: func @precision
// CHECK: {accumulator_type = f32, stage_type = tf32}
func.func @precision(%a: tensor<?x8xf32>, %b: tensor<8x4xf32>) -> tensor<?x4xf32> {
  %c = vortex.matmul %a, %b {stage_type = tf32, accumulator_type = f32}
      : tensor<?x8xf32>, tensor<8x4xf32> -> tensor<?x4xf32>
  return %c : tensor<?x4xf32>
}

// CHECK-LABEL: func @start
// CHECK: start(%{{.+}} : tensor<4xbf16>)
// CHECK: start(%{{.+}} : tensor<?x4xf32>)
func.func @start(%a: tensor<?x8xbf16>, %b: tensor<8x4xbf16>, %bias: tensor<4xbf16>) -> tensor<?x4xbf16> {
  %c = vortex.matmul %a, %b start(%bias : tensor<4xbf16>) : tensor<?x8xbf16>, tensor<8x4xbf16> -> tensor<?x4xf32>
  %d = vortex.matmul %a, %b start(%c : tensor<?x4xf32>) : tensor<?x8xbf16>, tensor<8x4xbf16> -> tensor<?x4xbf16>
  return %d : tensor<?x4xbf16>
}

// A scale is for the whole tensor, or for each row of a or column of b.
// CHECK-LABEL: func @scales
// CHECK: scale_a(%{{.+}} : tensor<?xf32>) scale_b(%{{.+}} : tensor<f32>)
func.func @scales(%a: tensor<?x8xi8>, %b: tensor<8x4xi8>, %sa: tensor<?xf32>, %sb: tensor<f32>) -> tensor<?x4xf16> {
  %c = vortex.matmul %a, %b scale_a(%sa : tensor<?xf32>) scale_b(%sb : tensor<f32>)
      : tensor<?x8xi8>, tensor<8x4xi8> -> tensor<?x4xf16>
  return %c : tensor<?x4xf16>
}

// CHECK-LABEL: func @requantised
// CHECK: -> tensor<?x200xf8E4M3FN>, tensor<?x2xf32>
func.func @requantised(%a: tensor<?x8xbf16>, %b: tensor<8x200xi8>) -> (tensor<?x200xf8E4M3FN>, tensor<?x2xf32>) {
  %c, %scales = vortex.matmul %a, %b : tensor<?x8xbf16>, tensor<8x200xi8> -> tensor<?x200xf8E4M3FN>, tensor<?x2xf32>
  return %c, %scales : tensor<?x200xf8E4M3FN>, tensor<?x2xf32>
}

// CHECK-LABEL: func @batched
// CHECK: -> tensor<?x5x4xbf16> epilogue {
// CHECK-NEXT: ^bb0(%{{.+}}: index, %{{.+}}: index, %{{.+}}: index, %{{.+}}: f32):
// CHECK: vortex.yield %{{.+}} : f32
func.func @batched(%a: tensor<?x5x8xbf16>, %b: tensor<?x8x4xbf16>, %gain: tensor<?xf32>) -> tensor<?x5x4xbf16> {
  %c = vortex.matmul %a, %b : tensor<?x5x8xbf16>, tensor<?x8x4xbf16> -> tensor<?x5x4xbf16> epilogue {
  ^bb0(%batch: index, %row: index, %column: index, %sum: f32):
    %g = tensor.extract %gain[%batch] : tensor<?xf32>
    %scaled = arith.mulf %sum, %g : f32
    vortex.yield %scaled : f32
  }
  return %c : tensor<?x5x4xbf16>
}

// CHECK-LABEL: func @stores
// CHECK: : tensor<?x8xf16>, tensor<8x4xf16> epilogue {
// CHECK: vortex.yield{{$}}
func.func @stores(%a: tensor<?x8xf16>, %b: tensor<8x4xf16>, %out: memref<4x?xf32>) {
  vortex.matmul %a, %b : tensor<?x8xf16>, tensor<8x4xf16> epilogue {
  ^bb0(%row: index, %column: index, %sum: f32):
    memref.store %sum, %out[%column, %row] : memref<4x?xf32>
    vortex.yield
  }
  return
}

// CHECK-LABEL: func @partitions
// CHECK: k_partitions(%{{.+}})
func.func @partitions(%a: tensor<4x?xf16>, %b: tensor<?x8xf16>, %n: index) -> tensor<4x8xf32> {
  %c = vortex.matmul %a, %b k_partitions(%n) : tensor<4x?xf16>, tensor<?x8xf16> -> tensor<4x8xf32>
  return %c : tensor<4x8xf32>
}
