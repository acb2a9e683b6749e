// Every op, type and attribute of version 1 of the dialect. Never edit this file.

!table = !vortex.page_table<page_size = 8>
!queries = !vortex.vtensor<?x4x32xbf16, batched>
!query = !vortex.vtensor<?x1x32xf16, batched>
!tokens = !vortex.vtensor<?x8x32xbf16, paged>
!strided = !vortex.vtensor<?x8x32xf8E4M3FN, paged, heads = 2, strides = [512, 32, 64]>
!centroids = !vortex.vtensor<?x1x32xf8E5M2, paged>
!pool = !vortex.vtensor<?x2x32xbf16, paged>
!heads = !vortex.vtensor<?x4x1xf32, batched>
!scores = !vortex.vtensor<?x1x1xf32, ragged>
!halves = !vortex.vtensor<?x2x32xf32, ragged>

func.func @products(%kv: !table {vortex.name = "kv"}, %mean: !query, %q: !queries, %c: !centroids, %k: !strided)
    -> (!scores {vortex.name = "scores"}) attributes {vortex.unfused} {
  %0 = vortex.gemv %mean, %c over %kv : !query, !centroids, !table -> !scores
  %1 = vortex.gemm %q, %k over %kv
      {schedule = #vortex.schedule<tile = [16, 8, 128], lanes = 8, mma = true, stages = 2, warps = 8, blocks = 2>}
      : !queries, !strided, !table -> !vortex.vtensor<?x8x4xf32, ragged>
  return %0 : !scores
}

func.func @fills(%kv: !table, %slots: tensor<?xi64>, %k: !tokens) {
  %completed = vortex.completed_pages %slots {kv_heads = 2} : tensor<?xi64> -> !table
  vortex.fill %k with 0.5 over %completed : !tokens, !table
  vortex.fill_tail %k with 0xFF800000 over %kv : !tokens, !table
  return
}

func.func @formulas(%kv: !table, %k: !tokens, %s: !scores, %pool: !pool) {
  %sum = vortex.reduce sum %k axis 1 over %kv {group = 4} : !tokens, !table -> !halves
  %mean = vortex.reduce mean %k axis 1 over %kv {group = 4} : !tokens, !table -> !halves
  %max = vortex.reduce max %k axis 1 over %kv {group = 4} : !tokens, !table -> !halves
  %min = vortex.reduce min %k axis 1 over %kv {group = 4} : !tokens, !table -> !halves
  %l2norm = vortex.reduce l2norm %k axis 1 over %kv {group = 4} : !tokens, !table -> !halves
  %1 = vortex.map %max, %s over %kv : !halves, !scores, !table -> !halves {
  ^bb0(%x: f32, %y: f32):
    %line = vortex.index line : index
    %column = vortex.index column : index
    %position = vortex.index position : index
    %pages = vortex.index pages : index
    %tokens = vortex.index tokens : index
    vortex.yield %x : f32
  }
  %2 = vortex.softmax %1 over %kv {scale = 0.5 : f32, skip_first = 2, skip_last = 1} : !halves, !table -> !halves
  %3 = vortex.shift %2 by -1 over %kv : !halves, !table -> !halves
  %4 = vortex.transpose %3 over %kv : !halves, !table -> !vortex.vtensor<?x32x2xf32, ragged>
  %5 = vortex.reshape %3 over %kv : !halves, !table -> !vortex.vtensor<?x8x8xf32, ragged>
  %6 = vortex.repeat %3 axis 1 over %kv {interleave} : !halves, !table -> !vortex.vtensor<?x6x32xf32, ragged>
  vortex.store %3, %pool over %kv : !halves, !pool, !table
  return
}

func.func @step(%kv: !table, %q: !queries, %k: !tokens, %s: !scores, %new: tensor<?x2x32xbf16>, %slots: tensor<?xi64>,
                %each: tensor<?xi32>, %ks: f32, %vs: tensor<f32>) {
  vortex.append %new, %k, %slots scale(%ks : f32) : tensor<?x2x32xbf16>, !tokens, tensor<?xi64>
  %a = vortex.topk %s budgets(%each : tensor<?xi32>) over %kv
      {k = 3, ratio = 0.25 : f32, keep_first = 1, keep_last = 2} : !scores, !table -> !table
  %b = vortex.union %a, %a over %kv : !table, !table, !table -> !table
  %out, %lse = vortex.attention %q, %k, %k k_scale(%ks : f32) v_scale(%vs : tensor<f32>) over %b {scale = 0.125 : f32}
      : !queries, !tokens, !tokens, !table -> !queries, !heads
  return
}

func.func @matmuls(%a: tensor<?x?xbf16>, %f: tensor<8x8xf32>, %i: tensor<8x8xi8>, %row: tensor<8xf32>,
                   %one: tensor<f32>, %n: index) {
  %0 = vortex.matmul %a, %a {transpose_b, config = #vortex.matmul_config<block = [64, 64, 32], warp = [32, 32, 32],
      mma = [16, 8, 16], stages = 3, k_partitions = 2, cluster = [2, 1], tile_order = 8>}
      : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32>
  %1 = vortex.matmul %f, %f start(%row : tensor<8xf32>) {stage_type = tf32, accumulator_type = f32}
      : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  %2, %scales = vortex.matmul %i, %i scale_a(%row : tensor<8xf32>) scale_b(%one : tensor<f32>)
      : tensor<8x8xi8>, tensor<8x8xi8> -> tensor<8x8xf8E4M3FN>, tensor<8x1xf32>
  %3 = vortex.matmul %a, %a k_partitions(%n) : tensor<?x?xbf16>, tensor<?x?xbf16> -> tensor<?x?xf32> epilogue {
  ^bb0(%line: index, %column: index, %sum: f32):
    vortex.yield %sum : f32
  }
  %4 = linalg.matmul {vortex.config = #vortex.matmul_config<block = [64, 64, 32]>}
      ins(%f, %f : tensor<8x8xf32>, tensor<8x8xf32>) outs(%f : tensor<8x8xf32>) -> tensor<8x8xf32>
  return
}
