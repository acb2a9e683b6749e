// RUN: vortex-opt %s --vortex-emulate-lanes | FileCheck %s --implicit-check-not=nvgpu.device_ --implicit-check-not=nvvm.

// CHECK-LABEL:   llvm.func internal @kernel.lane
// CHECK:           llvm.call @vortexEmulatorThreadId
// CHECK:           llvm.call @vortexEmulatorSharedMemory
// CHECK-COUNT-2:   llvm.call @vortexEmulatorCheckAccess
// CHECK:           llvm.call @vortexEmulatorCopyAsync
// CHECK:           llvm.call @vortexEmulatorCommitGroup
// CHECK:           llvm.call @vortexEmulatorWaitGroups
// CHECK:           llvm.call @vortexEmulatorSyncWarp
// CHECK:           llvm.call @vortexEmulatorCheckAccess
// CHECK-NEXT:      memref.load
// CHECK:           llvm.call @vortexEmulatorShuffle
// CHECK-LABEL:   llvm.func internal @kernel(
// CHECK:           %[[LANE:.*]] = llvm.mlir.addressof @kernel.lane
// CHECK:           %[[THREADS:.*]] = llvm.mlir.constant(32 : i64)
// CHECK:           %[[BYTES:.*]] = llvm.mlir.constant(128 : i64)
// CHECK:           llvm.call @vortexEmulatorRunBlock(%[[LANE]], {{.*}}, %[[THREADS]], %[[BYTES]])

!shared = memref<?xi8, #gpu.address_space<workgroup>>
!ring = memref<32xf32, #gpu.address_space<workgroup>>

gpu.module @kernels {
  gpu.func @kernel(%in: memref<?xf32>) kernel
      attributes {dynamic_shared_bytes = 128 : i32, known_block_size = array<i32: 32, 1, 1>} {
    %c0 = arith.constant 0 : index
    %one = arith.constant 1 : i32
    %width = arith.constant 32 : i32
    %all = arith.constant -1 : i32
    %lane = gpu.lane_id
    %shared = gpu.dynamic_shared_memory : !shared
    %ring = memref.view %shared[%c0][] : !shared to !ring
    %copy = nvgpu.device_async_copy %in[%lane], %ring[%lane], 1 : memref<?xf32> to !ring
    %group = nvgpu.device_async_create_group %copy
    nvgpu.device_async_wait %group
    nvvm.bar.warp.sync %all : i32
    %x = memref.load %ring[%lane] : !ring
    %y, %valid = gpu.shuffle xor %x, %one, %width : f32
    gpu.return
  }
}
