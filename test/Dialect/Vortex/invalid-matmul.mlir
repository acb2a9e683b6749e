// RUN: vortex-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected 3 block sizes, but got 2}}
#config = #vortex.matmul_config<block = [64, 64]>

// -----

// expected-error @below {{expected warp sizes between 1 and 4096, but got 0}}
#config = #vortex.matmul_config<warp = [64, 0, 16]>

// -----

// expected-error @below {{expected warp to divide block along N, but got 48 and 64}}
#config = #vortex.matmul_config<block = [64, 64, 32], warp = [32, 48, 32]>

// -----

// expected-error @below {{expected mma to divide warp along K, but got 16 and 8}}
#config = #vortex.matmul_config<warp = [32, 32, 8], mma = [16, 8, 16]>

// -----

// expected-error @below {{expected mma to divide block along M, but got 16 and 24}}
#config = #vortex.matmul_config<block = [24, 64, 32], mma = [16, 8, 16]>

// -----

// expected-error @below {{expected stages between 1 and 64, but got 0}}
#config = #vortex.matmul_config<stages = 0>

// -----

// expected-error @below {{expected k_partitions between 1 and 1024, but got 1025}}
#config = #vortex.matmul_config<k_partitions = 1025>

// -----

// expected-error @below {{expected 2 cluster sizes, but got 3}}
#config = #vortex.matmul_config<cluster = [2, 1, 1]>

// -----

// expected-error @below {{expected tile_order between 1 and 65536, but got -1}}
#config = #vortex.matmul_config<tile_order = -1>

// -----

// expected-error @below {{config field 'stages' is given twice}}
#config = #vortex.matmul_config<stages = 2, stages = 3>

// -----

// expected-error @below {{expected a config field (block, warp, mma, stages, k_partitions, cluster or tile_order), but got 'lanes'}}
#config = #vortex.matmul_config<lanes = 8>

// -----

// expected-error @below {{'func.func' op expected 'vortex.config' to be a '#vortex.matmul_config', but got 3 : i64}}
func.func private @f() attributes {vortex.config = 3}

// -----

// C1.
func.func @f(%a: tensor<3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected a to have rank 2 or 3, but got 'tensor<3xf16>'}}
  %c = vortex.matmul %a, %b : tensor<3xf16>, tensor<3x4xf16> -> tensor<2x4xf32>
  return
}

// -----

// C1.
func.func @f(%a: tensor<1x2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected b to have rank 3, but got 'tensor<3x4xf16>'}}
  %c = vortex.matmul %a, %b : tensor<1x2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32>
  return
}

// -----

// C1.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16, unit>) {
  // expected-error @below {{'vortex.matmul' op expected b to have no encoding, but got 'tensor<3x4xf16, unit>'}}
  %c = vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16, unit> -> tensor<2x4xf32>
  return
}

// -----

// C2.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected one size for K, but got 3 from a and 4 from b}}
  %c = vortex.matmul %a, %b {transpose_b} : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32>
  return
}

// -----

// C2.
func.func @f(%a: tensor<?x3xf16>, %b: tensor<3x4xf16>, %x: tensor<5x4xf32>) {
  // expected-error @below {{'vortex.matmul' op expected one size for M, but got 5 from start and 2 from the result}}
  %c = vortex.matmul %a, %b start(%x : tensor<5x4xf32>) : tensor<?x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32>
  return
}

// -----

// C3.
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x4xi8>) {
  // expected-error @below {{'vortex.matmul' op expected inputs of bf16, f16, f32, f8E4M3FN or f8E5M2, or of i8 beside i8, bf16 or f16, but got 'f32' and 'i8'}}
  %c = vortex.matmul %a, %b : tensor<2x3xf32>, tensor<3x4xi8> -> tensor<2x4xf32>
  return
}

// -----

// C4.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected a stage type that is the type of both inputs, bf16, f16, tf32 or f32, but got 'i8'}}
  %c = vortex.matmul %a, %b {stage_type = i8} : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32>
  return
}

// -----

// C5.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected the accumulator type 'f32' for inputs of 'f16' and 'f16', but got 'f16'}}
  %c = vortex.matmul %a, %b {accumulator_type = f16} : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32>
  return
}

// -----

// C6.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>, %x: tensor<f16>) {
  // expected-error @below {{'vortex.matmul' op expected f32 scales, but got 'tensor<f16>'}}
  %c = vortex.matmul %a, %b scale_a(%x : tensor<f16>) : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32>
  return
}

// -----

// C6.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>, %x: tensor<3x4xf32>) {
  // expected-error @below {{'vortex.matmul' op expected scale_b to have rank 0 to 1, but got 'tensor<3x4xf32>'}}
  %c = vortex.matmul %a, %b scale_b(%x : tensor<3x4xf32>) : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32>
  return
}

// -----

// C7.
func.func @f(%a: tensor<2x3xi8>, %b: tensor<3x4xi8>, %x: tensor<4xf32>) {
  // expected-error @below {{'vortex.matmul' op expected a start value of i32 for a sum of 'i32', but got 'f32'}}
  %c = vortex.matmul %a, %b start(%x : tensor<4xf32>) : tensor<2x3xi8>, tensor<3x4xi8> -> tensor<2x4xf32>
  return
}

// -----

// C8.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>, %x: index) {
  // expected-error @below {{'vortex.matmul' op expected k_partitions as an operand or in the config, but got both}}
  %c = vortex.matmul %a, %b k_partitions(%x) {config = #vortex.matmul_config<k_partitions = 2>} : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32>
  return
}

// -----

// C9.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected an epilogue that takes ('index', 'index', 'f32'), but got ('f32')}}
  %c = vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32> epilogue {
  ^bb0(%sum: f32):
    vortex.yield %sum : f32
  }
  return
}

// -----

// C10.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected a result, or an epilogue that stores}}
  vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16>
  return
}

// -----

// C10.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  %c = vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf32> epilogue {
  ^bb0(%row: index, %column: index, %sum: f32):
    // expected-error @below {{'vortex.yield' op expected one value, but got 0}}
    vortex.yield
  }
  return
}

// -----

// C10.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16> epilogue {
  ^bb0(%row: index, %column: index, %sum: f32):
    // expected-error @below {{'vortex.yield' op expected no value, as the op has no result, but got 1}}
    vortex.yield %sum : f32
  }
  return
}

// -----

// C11.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op cannot round values of 'f32' to a result of 'i8'}}
  %c = vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xi8>
  return
}

// -----

// C11.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected a result of bf16, f16, f32, f8E4M3FN, f8E5M2, i8 or i32, but got 'f64'}}
  %c = vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf64>
  return
}

// -----

// C12.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected a requantised result of i8, f8E4M3FN or f8E5M2, but got 'f16'}}
  %c:2 = vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xf16>, tensor<2x1xf32>
  return
}

// -----

// C12.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected one size for ceil(N / 128), but got 1 from b and 2 from the result's scales}}
  %c:2 = vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xi8>, tensor<2x2xf32>
  return
}

// -----

// C12.
func.func @f(%a: tensor<2x3xf16>, %b: tensor<3x4xf16>) {
  // expected-error @below {{'vortex.matmul' op expected at most a result and its scales, but got 3 results}}
  %c:3 = vortex.matmul %a, %b : tensor<2x3xf16>, tensor<3x4xf16> -> tensor<2x4xi8>, tensor<2x1xf32>, tensor<2x1xf32>
  return
}
