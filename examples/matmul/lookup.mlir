// An epilogue that reads at a computed index: each token adds the embedding of its position.
func.func @lookup(%x: tensor<?x64xbf16> {vortex.name = "x"}, %w: tensor<48x64xbf16> {vortex.name = "w"},
                  %positions: tensor<?xi32> {vortex.name = "positions"},
                  %embeddings: tensor<100x48xf32> {vortex.name = "embeddings"})
    -> (tensor<?x48xf32> {vortex.name = "y"}) {
  %y = vortex.matmul %x, %w {transpose_b} : tensor<?x64xbf16>, tensor<48x64xbf16> -> tensor<?x48xf32> epilogue {
  ^bb0(%row: index, %column: index, %sum: f32):
    %position = tensor.extract %positions[%row] : tensor<?xi32>
    %line = arith.index_cast %position : i32 to index
    %embedding = tensor.extract %embeddings[%line, %column] : tensor<100x48xf32>
    %element = arith.addf %sum, %embedding : f32
    vortex.yield %element : f32
  }
  return %y : tensor<?x48xf32>
}
