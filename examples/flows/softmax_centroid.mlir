// Each query head spreads a softmax over the pages' centroids. A page scores its largest share.
!table = !vortex.page_table<page_size = 16>
!new = tensor<?x2x128xbf16>
!tokens = !vortex.vtensor<?x16x128xbf16, paged>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!centroids = !vortex.vtensor<?x1x128xbf16, paged>
!summary = !vortex.vtensor<?x1x128xf32, ragged>
!logits = !vortex.vtensor<?x1x4xf32, ragged>
!scores = !vortex.vtensor<?x1x1xf32, ragged>

func.func @cache(%loc: tensor<?xi64> {vortex.name = "loc"},
    %new_k: !new {vortex.name = "new_k"}, %new_v: !new {vortex.name = "new_v"},
    %k: !tokens {vortex.name = "k"}, %v: !tokens {vortex.name = "v"},
    %centroids: !centroids {vortex.name = "centroids"}) {
  vortex.append %new_k, %k, %loc : !new, !tokens, tensor<?xi64>
  vortex.append %new_v, %v, %loc : !new, !tokens, tensor<?xi64>
  %completed = vortex.completed_pages %loc {kv_heads = 2} : tensor<?xi64> -> !table
  %mean = vortex.reduce mean %k axis 1 over %completed : !tokens, !table -> !summary
  vortex.store %mean, %centroids over %completed : !summary, !centroids, !table
  return
}

func.func @decode(%kv: !table {vortex.name = "kv"}, %q: !queries {vortex.name = "q"},
    %k: !tokens {vortex.name = "k"}, %v: !tokens {vortex.name = "v"},
    %centroids: !centroids {vortex.name = "centroids"})
    -> (!table {vortex.name = "kept"}, !queries {vortex.name = "out"}) {
  %logits = vortex.gemm %q, %centroids over %kv : !queries, !centroids, !table -> !logits
  %shares = vortex.softmax %logits over %kv {scale = 0.09 : f32, skip_first = 1, skip_last = 1}
      : !logits, !table -> !logits
  %scores = vortex.reduce max %shares axis 2 over %kv : !logits, !table -> !scores
  %kept = vortex.topk %scores over %kv {k = 6, keep_first = 1, keep_last = 1} : !scores, !table -> !table
  %out = vortex.attention %q, %k, %v over %kept : !queries, !tokens, !tokens, !table -> !queries
  return %kept, %out : !table, !queries
}
