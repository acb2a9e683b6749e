// Scores each page of a KV cache by its centroid, the mean of its 16 keys, against every query head.
!table = !vortex.page_table<page_size = 16>

// SmolLM2-135M: 3 query heads for each KV head, of size 64.
!queries = !vortex.vtensor<?x3x64xbf16, batched>
!centroids = !vortex.vtensor<?x1x64xbf16, paged>
!scores = !vortex.vtensor<?x1x3xf32, ragged>

func.func @small(%kv: !table, %q: !queries, %centroids: !centroids) -> !scores {
  %scores = vortex.gemm %q, %centroids over %kv : !queries, !centroids, !table -> !scores
  return %scores : !scores
}

// A typical 8B model: 4 query heads for each KV head, of size 128.
!large_queries = !vortex.vtensor<?x4x128xbf16, batched>
!large_centroids = !vortex.vtensor<?x1x128xbf16, paged>
!large_scores = !vortex.vtensor<?x1x4xf32, ragged>

func.func @large(%kv: !table, %q: !large_queries, %centroids: !large_centroids) -> !large_scores {
  %scores = vortex.gemm %q, %centroids over %kv : !large_queries, !large_centroids, !table -> !large_scores
  return %scores : !large_scores
}
