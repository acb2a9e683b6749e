// An epilogue that stores: each token's projection goes straight to its slot of a cache.
func.func @scatter(%x: tensor<?x64xbf16> {vortex.name = "x"}, %w: tensor<48x64xbf16> {vortex.name = "w"},
                   %slots: tensor<?xi32> {vortex.name = "slots"},
                   %cache: memref<?x48xbf16> {vortex.name = "cache"}) {
  vortex.matmul %x, %w {transpose_b} : tensor<?x64xbf16>, tensor<48x64xbf16> epilogue {
  ^bb0(%row: index, %column: index, %sum: f32):
    %slot = tensor.extract %slots[%row] : tensor<?xi32>
    %line = arith.index_cast %slot : i32 to index
    %element = arith.truncf %sum : f32 to bf16
    memref.store %element, %cache[%line, %column] : memref<?x48xbf16>
    vortex.yield
  }
  return
}
