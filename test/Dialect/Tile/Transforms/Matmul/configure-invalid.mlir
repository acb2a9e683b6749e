// RUN: vortex-opt %s --vortex-lower-to-linalg --tile-form-kernels --tile-plan-memory \
// RUN:   --tile-configure-matmul=target=sm_90a --split-input-file --verify-diagnostics

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config needs 427008 bytes of shared memory, but sm_90a allows 232448}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<block = [128, 256, 64], stages = 8>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config has stages = 1, but expected 2 to 16}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<stages = 1>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config has block = [96, 64, 64] and warp = [48, 32, 64], but expected powers of two, a warp within the block, and the same K}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<block = [96, 64, 64], mma = [16, 8, 16]>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config has block = [256, 64, 64], but wgmma takes [64, 64, 64] to [128, 256, 256] for this layout of B}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<block = [256, 64, 64]>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config has warp = [64, 64, 64] and mma = [64, 64, 16], but wgmma takes [64, 128, 64] and [64, 128, 16]}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<block = [64, 128, 64], warp = [64, 64, 64], mma = [64, 64, 16]>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config has mma = [16, 8, 8], but 16-bit operands take [16, 8, 16] or, on sm_90a, [64, N, 16]}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<mma = [16, 8, 8]>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config has warp = [16, 8, 32], but each size must be at least 16, and K at most 256}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<block = [16, 16, 32], warp = [16, 8, 32]>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config needs 256 registers of each lane for sums, but a block of 2 warps leaves 128}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<block = [128, 128, 32], warp = [128, 64, 32]>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config needs 64 warps in a block, but sm_90a allows 32}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<block = [128, 128, 32], warp = [16, 16, 32]>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<256x256xbf16>, %b: tensor<256x256xbf16>) -> tensor<256x256xf32> {
  // expected-error @below {{config has cluster = [2, 1], but a GPU takes only [1, 1]}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<cluster = [2, 1]>}
      : tensor<256x256xbf16>, tensor<256x256xbf16> -> tensor<256x256xf32>
  return %c : tensor<256x256xf32>
}

// -----

func.func @f(%a: tensor<2x64x64xbf16>, %b: tensor<2x64x64xbf16>) -> tensor<2x64x64xf32> {
  // expected-error @below {{config has k_partitions = 2, but a GPU splits only a single matrix}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<k_partitions = 2>}
      : tensor<2x64x64xbf16>, tensor<2x64x64xbf16> -> tensor<2x64x64xf32>
  return %c : tensor<2x64x64xf32>
}

// -----

func.func @f(%a: tensor<64x64xi8>, %b: tensor<64x64xi8>) -> tensor<64x64xi32> {
  // expected-error @below {{a GPU takes a config only for a sum in f32 of bf16 or f16 products}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<stages = 2>}
      : tensor<64x64xi8>, tensor<64x64xi8> -> tensor<64x64xi32>
  return %c : tensor<64x64xi32>
}

// -----

func.func @f(%a: tensor<64x?xbf16>, %b: tensor<?x64xbf16>) -> tensor<64x64xf32> {
  // expected-error @below {{config cannot be obeyed, since the contraction cannot be staged: K is dynamic}}
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<stages = 2>}
      : tensor<64x?xbf16>, tensor<?x64xbf16> -> tensor<64x64xf32>
  return %c : tensor<64x64xf32>
}

// -----

func.func @f(%a: tensor<64x64xf32>, %b: tensor<64x64xf32>) -> tensor<64x64xf32> {
  // expected-remark @below {{contraction is not staged in shared memory: its operands are f32 and f32, not both bf16 or both f16}}
  %c = vortex.matmul %a, %b
      : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  return %c : tensor<64x64xf32>
}

// -----

func.func @f(%a: tensor<64x64xbf16>, %b: tensor<64x63xbf16>) -> tensor<64x63xf32> {
  // expected-remark @below {{contraction is not staged in shared memory: the lines of K x N are not a static multiple of 16 bytes}}
  %c = vortex.matmul %a, %b
      : tensor<64x64xbf16>, tensor<64x63xbf16> -> tensor<64x63xf32>
  return %c : tensor<64x63xf32>
}

// -----

func.func @f(%a: tensor<1x64xbf16>, %b: tensor<64x64xbf16>) -> tensor<1x64xf32> {
  // expected-remark @below {{contraction is not staged in shared memory: M, N or K is 1}}
  %c = vortex.matmul %a, %b
      : tensor<1x64xbf16>, tensor<64x64xbf16> -> tensor<1x64xf32>
  return %c : tensor<1x64xf32>
}
