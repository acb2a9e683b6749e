// RUN: vortex-opt %s --convert-vortex-to-tile --cse --split-input-file --verify-diagnostics | FileCheck %s

// The bias, which is read by column, becomes an operand.
// CHECK-DAG: #[[MK:.+]] = affine_map<(d0, d1, d2) -> (d0, d2)>
// CHECK-DAG: #[[NK:.+]] = affine_map<(d0, d1, d2) -> (d1, d2)>
// CHECK-DAG: #[[N:.+]] = affine_map<(d0, d1) -> (d1)>
// CHECK: func @linear(%[[X:.+]]: tensor<?x72xbf16>, %[[W:.+]]: tensor<50x72xbf16>, %[[BIAS:.+]]: tensor<50xf32>)
// CHECK: %[[ZEROS:.+]] = linalg.fill
// CHECK: %[[SUMS:.+]] = linalg.generic {indexing_maps = [#[[MK]], #[[NK]], #{{.+}}], iterator_types = ["parallel", "parallel", "reduction"]}
// CHECK-SAME: ins(%[[X]], %[[W]] : {{.+}}) outs(%[[ZEROS]] : tensor<?x50xf32>)
// CHECK-SAME: vortex.config = #vortex.matmul_config<stages = 3, k_partitions = 2>
// CHECK: linalg.generic {indexing_maps = [#{{.+}}, #[[N]], #{{.+}}], {{.+}} ins(%[[SUMS]], %[[BIAS]] :
// CHECK-NOT: tensor.extract
// CHECK: arith.addf
// CHECK: arith.truncf %{{.+}} : f32 to bf16
func.func @linear(%x: tensor<?x72xbf16>, %w: tensor<50x72xbf16>, %bias: tensor<50xf32>) -> tensor<?x50xbf16> {
  %two = arith.constant 2 : index
  %y = vortex.matmul %x, %w k_partitions(%two) {transpose_b, config = #vortex.matmul_config<stages = 3>}
      : tensor<?x72xbf16>, tensor<50x72xbf16> -> tensor<?x50xbf16> epilogue {
  ^bb0(%row: index, %column: index, %sum: f32):
    %b = tensor.extract %bias[%column] : tensor<50xf32>
    %biased = arith.addf %sum, %b : f32
    vortex.yield %biased : f32
  }
  return %y : tensor<?x50xbf16>
}

// -----

// CHECK-LABEL: func @order
// CHECK-COUNT-2: arith.extsi %{{.+}} : i8 to i32
// CHECK: arith.muli
// CHECK: ^bb0(%[[SUM:.+]]: i32, %[[SA:.+]]: f32, %[[SB:.+]]: f32, %[[START:.+]]: f32, %{{.+}}: f32):
// CHECK: %[[WIDE:.+]] = arith.sitofp %[[SUM]]
// CHECK: %[[ONCE:.+]] = arith.mulf %[[WIDE]], %[[SA]]
// CHECK: %[[TWICE:.+]] = arith.mulf %[[ONCE]], %[[SB]]
// CHECK: arith.addf %[[TWICE]], %[[START]]
func.func @order(%a: tensor<2x?x8xi8>, %b: tensor<2x8x4xi8>, %sa: tensor<2x?xf32>, %sb: tensor<f32>,
                 %bias: tensor<4xf32>) -> tensor<2x?x4xf32> {
  %c = vortex.matmul %a, %b scale_a(%sa : tensor<2x?xf32>) scale_b(%sb : tensor<f32>) start(%bias : tensor<4xf32>)
      : tensor<2x?x8xi8>, tensor<2x8x4xi8> -> tensor<2x?x4xf32>
  return %c : tensor<2x?x4xf32>
}

// -----

// Only the input of another type is converted.
// CHECK: func @stage(%[[A:.+]]: tensor<2x8xf32>, %[[B:.+]]: tensor<8x4xbf16>)
// CHECK: %[[STAGED:.+]] = linalg.generic {{.+}} ins(%[[A]] :
// CHECK: arith.truncf %{{.+}} : f32 to bf16
// CHECK: linalg.generic {{.+}} ins(%[[STAGED]], %[[B]] :
func.func @stage(%a: tensor<2x8xf32>, %b: tensor<8x4xbf16>) -> tensor<2x4xf32> {
  %c = vortex.matmul %a, %b {stage_type = bf16} : tensor<2x8xf32>, tensor<8x4xbf16> -> tensor<2x4xf32>
  return %c : tensor<2x4xf32>
}

// -----

// A table that is longer than N does not tie its size to N.
// CHECK-LABEL: func @longer
// CHECK: %[[COLUMN:.+]] = linalg.index 1
// CHECK: tensor.extract %{{.+}}[%[[COLUMN]]] : tensor<64xf32>
func.func @longer(%a: tensor<2x8xf32>, %b: tensor<8x4xf32>, %table: tensor<64xf32>) -> tensor<2x4xf32> {
  %c = vortex.matmul %a, %b : tensor<2x8xf32>, tensor<8x4xf32> -> tensor<2x4xf32> epilogue {
  ^bb0(%row: index, %column: index, %sum: f32):
    %t = tensor.extract %table[%column] : tensor<64xf32>
    %product = arith.mulf %sum, %t : f32
    vortex.yield %product : f32
  }
  return %c : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: func @requantised
// CHECK: math.absf
// CHECK: tile.group_max %{{.+}} of 128
// CHECK: arith.constant 1.270000e+02
// CHECK: memref.store {{.*}} {tile.once_per_group}
// CHECK: math.roundeven
// CHECK: arith.fptosi %{{.+}} : f32 to i8
func.func @requantised(%a: tensor<?x8xf16>, %b: tensor<8x200xf16>) -> (tensor<?x200xi8>, tensor<?x2xf32>) {
  %c, %scales = vortex.matmul %a, %b : tensor<?x8xf16>, tensor<8x200xf16> -> tensor<?x200xi8>, tensor<?x2xf32>
  return %c, %scales : tensor<?x200xi8>, tensor<?x2xf32>
}

// -----

func.func @computed_partitions(%a: tensor<4x4xf16>, %root: index) -> tensor<4x4xf32> {
  %n = arith.muli %root, %root : index
  // expected-error @below {{'vortex.matmul' op expected k_partitions to be a constant or an integer argument of the function}}
  %c = vortex.matmul %a, %a k_partitions(%n) : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf32>
  return %c : tensor<4x4xf32>
}

// -----

func.func @no_partitions(%a: tensor<4x4xf16>) -> tensor<4x4xf32> {
  %n = arith.constant 0 : index
  // expected-error @below {{'vortex.matmul' op expected k_partitions between 1 and 1024, but got 0}}
  %c = vortex.matmul %a, %a k_partitions(%n) : tensor<4x4xf16>, tensor<4x4xf16> -> tensor<4x4xf32>
  return %c : tensor<4x4xf32>
}
