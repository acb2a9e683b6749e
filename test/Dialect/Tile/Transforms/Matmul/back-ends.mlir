// DEFINE: %{target} = sm_90a
// DEFINE: %{staged} = vortex-opt %s --vortex-lower-to-linalg --tile-form-kernels --tile-plan-memory \
// DEFINE:   --tile-configure-matmul=target=%{target} --tile-schedule=target=%{target} \
// DEFINE:   --tile-and-fuse --tile-vectorize | vortex-opt --tile-stage-matmul
// RUN: %{staged} | FileCheck %s --check-prefix=STAGE
// RUN: %{staged} | vortex-opt --tile-specialize-warps | FileCheck %s --check-prefix=ROLES
// RUN: %{staged} | vortex-opt --tile-specialize-warps | vortex-opt --tile-distribute \
// RUN:   | FileCheck %s --check-prefix=WGMMA

// REDEFINE: %{target} = sm_80
// RUN: %{staged} | FileCheck %s --check-prefix=STAGE
// RUN: %{staged} | vortex-opt --tile-pipeline | FileCheck %s --check-prefix=RING
// RUN: %{staged} | vortex-opt --tile-pipeline | vortex-opt --tile-distribute \
// RUN:   | FileCheck %s --check-prefix=SYNC

// Both back ends start from the same ops. B is K x N, so its 128 columns are two panels.
// STAGE-DAG: %[[A:.+]] = tile.stage_ring : memref<3x1x128x64xbf16,
// STAGE-DAG: %[[B:.+]] = tile.stage_ring : memref<3x2x64x64xbf16,
// STAGE: scf.for
// STAGE: %[[SUMS:.+]] = scf.for {{.+}} iter_args(%[[ACC:.+]] = %{{.+}})
// STAGE-NOT: tile.load
// STAGE: tile.fill_stage %[[A]][%[[STEP:[0-9]+]]]
// STAGE: tile.fill_stage %[[B]][%[[STEP]]]
// STAGE: tile.stage_matmul %[[A]][%[[STEP]]], %[[B]][%[[STEP]]] at [{{.+}}] into %[[ACC]]
// STAGE: arith.truncf %[[SUMS]]
// STAGE: tile.save

// ROLES-COUNT-3: nvgpu.tma.create.descriptor
// ROLES: %[[FULL:.+]] = nvgpu.mbarrier.create {{.+}}num_barriers = 3>
// ROLES: %[[EMPTY:.+]] = nvgpu.mbarrier.create
// ROLES: gpu.barrier
// ROLES: nvvm.setmaxregister {{ *}}decrease 40
// The producer waits for the kernel before only once it knows its tile.
// ROLES: scf.for
// ROLES: nvvm.griddepcontrol wait
// A lap of three slots counts as four steps, so that no step divides by three.
// ROLES: scf.for {{.+}} iter_args(%[[STEP:[a-z0-9]+]] =
// ROLES: arith.divui %[[STEP]], %c4
// ROLES: nvgpu.mbarrier.try_wait.parity %[[EMPTY]]
// ROLES: nvgpu.mbarrier.arrive.expect_tx %[[FULL]][%{{.+}}], %c32768
// ROLES-COUNT-3: nvgpu.tma.async.load
// ROLES-NOT: tile.stage_matmul
// ROLES: nvvm.setmaxregister {{ *}}increase 232
// ROLES-NEXT: nvvm.griddepcontrol wait
// ROLES: nvgpu.mbarrier.try_wait.parity %[[FULL]]
// ROLES-NEXT: tile.stage_matmul {{.+}} {warpgroup} : {{.+}} into vector<16x128xf32>
// ROLES-NEXT: nvvm.wgmma.wait.group.sync.aligned 1
// ROLES: nvgpu.mbarrier.arrive %[[EMPTY]]
// ROLES: tile.await_matmul
// ROLES: nvgpu.mbarrier.arrive %[[EMPTY]]
// ROLES: tile.save_async
// ROLES: nvvm.cp.async.bulk.wait_group 0 {read}

// The second half of the epilogue comes after the first half has left.
// WGMMA: nvvm.wgmma.fence.aligned
// WGMMA-COUNT-4: nvvm.wgmma.mma_async {{.+}} <m = 64, n = 128, k = 16>
// WGMMA-NOT: nvvm.wgmma.mma_async
// WGMMA: nvvm.wgmma.commit.group.sync.aligned
// WGMMA: nvvm.wgmma.wait.group.sync.aligned 0
// WGMMA-COUNT-32: arith.truncf
// WGMMA-NOT: arith.truncf
// WGMMA: nvvm.fence.proxy
// WGMMA: nvgpu.tma.async.store
// WGMMA-COUNT-32: arith.truncf
// WGMMA: nvgpu.tma.async.store

// Two steps are in flight before the loop, and one stays so at its wait.
// RING: scf.for
// RING: gpu.barrier
// RING-COUNT-2: nvgpu.device_async_create_group
// RING: scf.for
// RING: nvgpu.device_async_wait %{{.+}} {numGroups = 1 : i32}
// RING-NEXT: gpu.barrier
// RING-NOT: tile.fill_stage
// RING: tile.stage_matmul {{.+}} into vector<64x64xf32> listener {
// RING-NEXT: tile.on_event matmul_done {
// RING-NEXT: ^bb0(%[[INDEX:.+]]: index, %[[TOTAL:.+]]: index):
// RING-COUNT-2: tile.fill_stage {{.+}} part %[[INDEX]] of %[[TOTAL]] {async}
// RING: nvgpu.device_async_create_group
// RING: nvgpu.device_async_wait %{{.+}} {numGroups = 0 : i32}
// RING: tile.save

// Two depths of fragments come before the first MMA, and a lane's 16 copies are spread over the 128 MMAs.
// SYNC: nvgpu.device_async_wait
// SYNC-NEXT: gpu.barrier
// SYNC-NOT: nvgpu.device_async_copy
// SYNC-COUNT-4: nvgpu.ldmatrix {{.+}}transpose = false
// SYNC-COUNT-4: nvgpu.ldmatrix {{.+}}transpose = true
// SYNC-NOT: nvgpu.mma.sync
// SYNC-COUNT-8: nvgpu.ldmatrix
// SYNC: nvgpu.mma.sync
// SYNC-COUNT-2: nvgpu.device_async_copy {{.+}}, 8, %{{.+}} {bypassL1}
// SYNC-NOT: nvgpu.device_async_copy
// SYNC-COUNT-16: nvgpu.mma.sync
// SYNC-COUNT-2: nvgpu.device_async_copy
// SYNC-COUNT-111: nvgpu.mma.sync
// SYNC-NOT: nvgpu.mma.sync
func.func @matmul(%a: tensor<384x512xbf16>, %b: tensor<512x256xbf16>) -> tensor<384x256xbf16> {
  %c = vortex.matmul %a, %b {config = #vortex.matmul_config<block = [128, 128, 64], stages = 3, k_partitions = 1>}
      : tensor<384x512xbf16>, tensor<512x256xbf16> -> tensor<384x256xbf16>
  return %c : tensor<384x256xbf16>
}
