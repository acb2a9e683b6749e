// A scalar is a tensor of rank 0 in a file.
// RUN: vortex-run %s --function=make --device=cpu --outputs=%t.in
// RUN: vortex-run %s --function=half --device=cpu --outputs=%t.want
// RUN: vortex-run %s --function=use --device=cpu --inputs=%t.in --expect=%t.want | FileCheck %s
// CHECK: result0: error 0

// RUN: vortex-run %s --function=count --device=cpu
// RUN: not vortex-run %s --function=count --device=cpu --inputs=%t.in 2>&1 | FileCheck %s --check-prefix=TYPE
// TYPE: error: the scalar 'x' must be I64[], but is F32[]

func.func @make() -> (tensor<f32> {vortex.name = "x"}) {
  %x = arith.constant dense<0.5> : tensor<f32>
  return %x : tensor<f32>
}

func.func @half() -> tensor<4xf32> {
  %x = arith.constant dense<0.5> : tensor<4xf32>
  return %x : tensor<4xf32>
}

func.func @use(%x: f32 {vortex.name = "x"}) -> tensor<4xf32> {
  %empty = tensor.empty() : tensor<4xf32>
  %y = linalg.fill ins(%x : f32) outs(%empty : tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

func.func @count(%x: index {vortex.name = "x"}) -> tensor<4xi64> {
  %wide = arith.index_cast %x : index to i64
  %empty = tensor.empty() : tensor<4xi64>
  %y = linalg.fill ins(%wide : i64) outs(%empty : tensor<4xi64>) -> tensor<4xi64>
  return %y : tensor<4xi64>
}
