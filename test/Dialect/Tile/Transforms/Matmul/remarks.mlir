// RUN: vortex-opt %s --vortex-lower-to-gpu=target=sm_90a --verify-diagnostics -o /dev/null

func.func @unsigned(%a: tensor<64x64xi8>, %b: tensor<64x64xi8>, %start: tensor<64x64xi32>) -> tensor<64x64xi32> {
  // expected-remark @below {{contraction does not run on tensor cores: they sum floats or signed i8 in f32, and signed i8 in i32}}
  %c = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%a, %b : tensor<64x64xi8>, tensor<64x64xi8>) outs(%start : tensor<64x64xi32>) -> tensor<64x64xi32>
  return %c : tensor<64x64xi32>
}

func.func @vector(%a: tensor<64x64xi8>, %x: tensor<64xi8>, %start: tensor<64xi32>) -> tensor<64xi32> {
  // expected-remark @below {{contraction is not staged in shared memory: it is not a product of matrices with at most one batch axis}}
  // expected-remark @below {{contraction runs on integer units, not tensor cores: it is not staged}}
  %y = linalg.matvec ins(%a, %x : tensor<64x64xi8>, tensor<64xi8>) outs(%start : tensor<64xi32>) -> tensor<64xi32>
  return %y : tensor<64xi32>
}

// A staged matmul on the tensor cores has nothing to remark on.
func.func @staged(%a: tensor<1x72xi8>, %b: tensor<72x5xi8>, %start: tensor<1x5xi32>) -> tensor<1x5xi32> {
  %c = linalg.matmul ins(%a, %b : tensor<1x72xi8>, tensor<72x5xi8>) outs(%start : tensor<1x5xi32>) -> tensor<1x5xi32>
  return %c : tensor<1x5xi32>
}
