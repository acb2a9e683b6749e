// The decode step of step.mlir for a typical 8B model: heads of size 128, and 4 query heads for each KV head.
!table = !vortex.page_table<page_size = 16>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
!tokens = !vortex.vtensor<?x16x128xbf16, paged>
!centroids = !vortex.vtensor<?x1x128xbf16, paged>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!query = !vortex.vtensor<?x1x128xf32, batched>

func.func @sparse(%kv: !table, %q: !queries, %k: !tokens, %v: !tokens, %centroids: !centroids) -> (!queries, !table) {
  %query = vortex.reduce mean %q axis 1 over %kv : !queries, !table -> !query
  %scores = vortex.gemv %query, %centroids over %kv : !query, !centroids, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 126, keep_first = 1, keep_last = 1} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %v over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out, %kept : !queries, !table
}

func.func @dense(%kv: !table, %q: !queries, %k: !tokens, %v: !tokens) -> !queries {
  %out = vortex.attention %q, %k, %v over %kv : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}
