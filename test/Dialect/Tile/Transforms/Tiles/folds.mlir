// DEFINE: %{plan} = vortex-opt %s --vortex-lower-to-linalg --tile-form-kernels --tile-plan-memory
// DEFINE: %{split} = %{plan} --tile-schedule=target=sm_90a --tile-verify-schedule --tile-split-work
// RUN: %{plan} | FileCheck %s --check-prefix=PLAN
// RUN: %{split} | vortex-opt | FileCheck %s --check-prefix=SPLIT
// RUN: %{split} --tile-and-fuse --tile-vectorize --tile-pipeline | FileCheck %s --check-prefix=RING
// RUN: vortex-compile %s --target=sm_90a --remarks --emit=ptx -o %t 2>&1 \
// RUN:   | count 0

!table = !vortex.page_table<page_size = 16>
!queries = !vortex.vtensor<?x4x128xbf16, batched>
!tokens = !vortex.vtensor<?x16x128xbf16, paged>

// The counters come first in the workspace.
// PLAN:      temporaries = [<table = 0, extent = <per_processor = 20>, tile_bytes = 16>
// PLAN:      tile.fold {{.*}} via({{.*}} : memref<?x1x4xf32>, memref<?x1x4xf32>, memref<?x4x128xf32>, memref<?x1x4xi32>)

// SPLIT:     schedule = #vortex.schedule<tile = [16, 8, 128, 128], lanes = 8, mma = true, stages = 2, warps = 8, blocks = 1>
// SPLIT:     scf.while
// SPLIT:     tile.fold {{.*}} slot
// SPLIT-NOT: merge
// SPLIT:     gpu.barrier
// SPLIT:     llvm.fence
// SPLIT:     memref.atomic_rmw addi
// SPLIT:     llvm.fence

// Each operand is read when it is needed, and the slot is refilled last.
// RING-DAG:  tile.ring {swizzle = 64 : i64}
// RING-DAG:  tile.ring {swizzle = 16 : i64}
// A step lies in one page, so it needs one id. The first steps load theirs together.
// RING-COUNT-3: tile.page_ids {{.*}} -> vector<1xi32>
// RING:      tile.copy_async
// RING:      nvgpu.device_async_wait
// RING:      tile.read_stage
// RING:      vector.contract
// RING:      math.exp
// RING:      tile.read_stage
// RING:      vector.contract
// RING:      tile.sync
// RING:      tile.copy_async
// RING:      scf.yield {{.*}} : vector<8xf32>, vector<8xf32>, vector<8x128xf32>
func.func @attention(%kv: !table, %q: !queries, %k: !tokens, %v: !tokens) -> !queries {
  %out = vortex.attention %q, %k, %v over %kv : !queries, !tokens, !tokens, !table -> !queries
  return %out : !queries
}
