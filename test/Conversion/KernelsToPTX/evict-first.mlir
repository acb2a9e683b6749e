// RUN: vortex-opt %s --vortex-convert-kernels-to-nvvm | FileCheck %s

!slot = memref<8xbf16, #gpu.address_space<workgroup>>
!ring = memref<8x128xbf16, #gpu.address_space<workgroup>>

gpu.module @kernels {
  // CHECK-LABEL: llvm.func @copies
  // CHECK-NEXT: %[[POLICY:.+]] = llvm.inline_asm {{.*}}"createpolicy.fractional.L2::evict_first.b64 $0, 1.0;"
  // CHECK-NEXT: %[[ZERO:.+]] = llvm.inline_asm {{.+}}lanemask_lt{{.+}}lanemask_gt
  gpu.func @copies(%pool: memref<?xbf16>, %i: index, %count: index) kernel
      attributes {dynamic_shared_bytes = 16 : i32, known_block_size = array<i32: 32, 1, 1>} {
    %shared = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %slot = memref.view %shared[%i][] : memref<?xi8, #gpu.address_space<workgroup>> to !slot

    // CHECK: %[[SIZE:.+]] = llvm.trunc {{.+}} : i64 to i32
    // CHECK: %[[TO:.+]] = llvm.xor %{{.+}}, %[[ZERO]]
    // CHECK: llvm.inline_asm has_side_effects {{.+}} mov.b32 size, $2;
    // CHECK-SAME: cp.async.cg.shared.global.L2::cache_hint [$0+0], [$1+0], 16, size, $3;
    // CHECK-SAME: ~{memory}" %[[TO]], %{{[^,]+}}, %[[SIZE]], %[[POLICY]]
    %marked = nvgpu.device_async_copy %pool[%i], %slot[%i], 8, %count {bypassL1, tile.evict_first}
        : memref<?xbf16> to !slot

    // Other copies are upstream's.
    // CHECK-NOT: createpolicy
    // CHECK: nvvm.cp.async.shared.global %{{.+}}, 16, cache = cg
    %plain = nvgpu.device_async_copy %pool[%i], %slot[%i], 8, %count {bypassL1} : memref<?xbf16> to !slot
    // CHECK-NOT: createpolicy
    // CHECK: nvvm.cp.async.shared.global %{{.+}}, 8, cache = ca
    %short = nvgpu.device_async_copy %pool[%i], %slot[%i], 4, %count {tile.evict_first} : memref<?xbf16> to !slot
    gpu.return
  }

  // CHECK-LABEL: llvm.func @offsets
  // CHECK-COUNT-1: createpolicy
  // CHECK-NOT: createpolicy
  gpu.func @offsets(%pool: memref<?x128xbf16>, %wide: memref<?x4194304xbf16>, %i: index, %j: index) kernel
      attributes {dynamic_shared_bytes = 2048 : i32, known_block_size = array<i32: 32, 1, 1>} {
    %shared = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c8 = arith.constant 8 : index
    %back = arith.constant -4 : index
    %ring = memref.view %shared[%c0][] : memref<?xi8, #gpu.address_space<workgroup>> to !ring
    %line = arith.addi %i, %c4 : index
    %far = arith.addi %j, %line : index
    %isLive = arith.cmpi ult, %i, %j : index
    %all = arith.select %isLive, %c8, %c0 : index

    // Constant terms go into the instruction, and all or nothing is a predicate.
    // CHECK: %[[LIVE:.+]] = llvm.icmp "ult"
    // CHECK: selp.b32 size, 16, 0, $2; {{.+}} [$0+1040], [$1+1024], {{.+}}" %{{[^,]+}}, %{{[^,]+}}, %[[LIVE]],
    %0 = nvgpu.device_async_copy %pool[%far, %j], %ring[%line, %c8], 8, %all {bypassL1, tile.evict_first}
        : memref<?x128xbf16> to !ring

    // Those that are negative or too large stay in the pointer.
    %before = arith.addi %i, %back : index
    %half = arith.select %isLive, %c4, %c0 : index
    // CHECK: mov.b32 size, $2; {{.+}} [$0+0], [$1+16],
    %1 = nvgpu.device_async_copy %wide[%line, %c8], %ring[%before, %j], 8, %half {bypassL1, tile.evict_first}
        : memref<?x4194304xbf16> to !ring
    gpu.return
  }
}
