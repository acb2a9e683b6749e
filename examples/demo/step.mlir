// One layer of sparse attention, which scores each page of 16 tokens by its centroid, the mean of its keys.
!table = !vortex.page_table<page_size = 16>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

// SmolLM2-135M: 3 KV heads of size 64, with 3 query heads for each.
!new = tensor<?x3x64xbf16>
!tokens = !vortex.vtensor<?x16x64xbf16, paged>
!mean = !vortex.vtensor<?x1x64xf32, ragged>
!centroids = !vortex.vtensor<?x1x64xbf16, paged>
!queries = !vortex.vtensor<?x3x64xbf16, batched>
!query = !vortex.vtensor<?x1x64xf32, batched>

func.func @cache(%loc: tensor<?xi64>, %new_k: !new, %new_v: !new, %k: !tokens, %v: !tokens, %centroids: !centroids) {
  vortex.append %new_k, %k, %loc : !new, !tokens, tensor<?xi64>
  vortex.append %new_v, %v, %loc : !new, !tokens, tensor<?xi64>
  %completed = vortex.completed_pages %loc {kv_heads = 3} : tensor<?xi64> -> !table
  %mean = vortex.reduce mean %k axis 1 over %completed : !tokens, !table -> !mean
  vortex.store %mean, %centroids over %completed : !mean, !centroids, !table
  return
}

func.func @sparse(%kv: !table, %q: !queries, %k: !tokens, %v: !tokens, %centroids: !centroids) -> (!queries, !table) {
  %query = vortex.reduce mean %q axis 1 over %kv : !queries, !table -> !query
  %scores = vortex.gemv %query, %centroids over %kv : !query, !centroids, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 6, keep_first = 1, keep_last = 1} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %v over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %out, %kept : !queries, !table
}

func.func @dense(%kv: !table, %q: !queries, %k: !tokens, %v: !tokens) -> !queries {
  %out = vortex.attention %q, %k, %v over %kv : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}
