// An MLP block in plain linalg: x + silu(rms_norm(x) * up) * down.
!stream = tensor<?x64xf32>
#each = affine_map<(m, n) -> (m, n)>
#row = affine_map<(m, n) -> (m)>

func.func @mlp(%x: !stream {vortex.name = "x"},
               %up: tensor<64x160xbf16> {vortex.name = "up"},
               %down: tensor<160x64xbf16> {vortex.name = "down"}) -> (!stream {vortex.name = "y"}) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %width = arith.constant 64.0 : f32
  %epsilon = arith.constant 1.0e-6 : f32
  %tokens = tensor.dim %x, %c0 : !stream

  %no_squares = tensor.empty(%tokens) : tensor<?xf32>
  %zero_squares = linalg.fill ins(%zero : f32) outs(%no_squares : tensor<?xf32>) -> tensor<?xf32>
  %squares = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : !stream) outs(%zero_squares : tensor<?xf32>) {
  ^bb0(%element: f32, %sum: f32):
    %square = arith.mulf %element, %element : f32
    %next = arith.addf %sum, %square : f32
    linalg.yield %next : f32
  } -> tensor<?xf32>

  %no_normal = tensor.empty(%tokens) : tensor<?x64xbf16>
  %normal = linalg.generic {indexing_maps = [#each, #row, #each], iterator_types = ["parallel", "parallel"]}
      ins(%x, %squares : !stream, tensor<?xf32>) outs(%no_normal : tensor<?x64xbf16>) {
  ^bb0(%element: f32, %sum: f32, %unused: bf16):
    %mean = arith.divf %sum, %width : f32
    %padded = arith.addf %mean, %epsilon : f32
    %root = math.sqrt %padded : f32
    %scaled = arith.divf %element, %root : f32
    %rounded = arith.truncf %scaled : f32 to bf16
    linalg.yield %rounded : bf16
  } -> tensor<?x64xbf16>

  %no_sums = tensor.empty(%tokens) : tensor<?x160xf32>
  %zero_sums = linalg.fill ins(%zero : f32) outs(%no_sums : tensor<?x160xf32>) -> tensor<?x160xf32>
  %sums = linalg.matmul ins(%normal, %up : tensor<?x64xbf16>, tensor<64x160xbf16>)
      outs(%zero_sums : tensor<?x160xf32>) -> tensor<?x160xf32>

  // This becomes the epilogue of the matmul above.
  %no_hidden = tensor.empty(%tokens) : tensor<?x160xbf16>
  %hidden = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%sums : tensor<?x160xf32>) outs(%no_hidden : tensor<?x160xbf16>) {
  ^bb0(%sum: f32, %unused: bf16):
    %negated = arith.negf %sum : f32
    %exp = math.exp %negated : f32
    %divisor = arith.addf %exp, %one : f32
    %silu = arith.divf %sum, %divisor : f32
    %rounded = arith.truncf %silu : f32 to bf16
    linalg.yield %rounded : bf16
  } -> tensor<?x160xbf16>

  %y = linalg.matmul ins(%hidden, %down : tensor<?x160xbf16>, tensor<160x64xbf16>)
      outs(%x : !stream) -> !stream
  return %y : !stream
}
