!table = !vortex.page_table<page_size = 16>
!query = !vortex.vtensor<?x1x4xf32, batched>
!pool = !vortex.vtensor<?x1x4xf32, paged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

// Scores each page of a row by its centroid.
func.func @score(%kv: !table {vortex.name = "kv"},
                 %q: !query {vortex.name = "q"},
                 %centroids: !pool {vortex.name = "centroids"},
                 %gain: f32 {vortex.name = "gain"}) -> (!scores {vortex.name = "scores"}) {
  %dots = vortex.gemv %q, %centroids over %kv : !query, !pool, !table -> !scores
  %scores = vortex.map %dots over %kv : !scores, !table -> !scores {
  ^bb0(%dot: f32):
    %scaled = arith.mulf %dot, %gain : f32
    vortex.yield %scaled : f32
  }
  return %scores : !scores
}
