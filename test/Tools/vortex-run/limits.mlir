// A result that went through tf32 has a wider limit. A comment does not ask for it.
// RUN: vortex-run %s --device=cpu --outputs=%t
// RUN: vortex-run %s --device=cpu --expect=%t | FileCheck %s --check-prefix=COARSE
// COARSE: (limit 0.001): ok

// RUN: sed '/vortex.matmul/s/= tf32/= f32/' %s > %t.mlir
// RUN: not vortex-run %t.mlir --device=cpu --expect=%t 2>&1 | FileCheck %s --check-prefix=EXACT
// EXACT: (limit 0.0001)

// This has stage_type = tf32.
func.func @main(%a: tensor<16x32xf32>, %b: tensor<32x16xf32>) -> tensor<16x16xf32> {
  %c = vortex.matmul %a, %b {stage_type = tf32} : tensor<16x32xf32>, tensor<32x16xf32> -> tensor<16x16xf32>
  return %c : tensor<16x16xf32>
}
