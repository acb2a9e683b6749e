// RUN: vortex-opt %s --vortex-convert-kernels-to-nvvm | FileCheck %s

!slot = memref<8xbf16, #gpu.address_space<workgroup>>

gpu.module @kernels {
  // CHECK-LABEL: llvm.func @copies
  gpu.func @copies(%pool: memref<?xbf16>, %i: index, %count: index) kernel
      attributes {dynamic_shared_bytes = 16 : i32, known_block_size = array<i32: 32, 1, 1>} {
    %shared = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %slot = memref.view %shared[%i][] : memref<?xi8, #gpu.address_space<workgroup>> to !slot

    // CHECK: %[[BYTES:.+]] = llvm.mul
    // CHECK: %[[POLICY:.+]] = llvm.inline_asm {{.*}}"createpolicy.fractional.L2::evict_first.b64 $0, 1.0;"
    // CHECK: %[[ZERO:.+]] = llvm.inline_asm {{.+}}lanemask_lt{{.+}}lanemask_gt
    // CHECK: %[[SIZE:.+]] = llvm.trunc %[[BYTES]] : i64 to i32
    // CHECK: llvm.inline_asm has_side_effects {{.+}} xor.b32 to, $0, $1;
    // CHECK-SAME: cp.async.cg.shared.global.L2::cache_hint [to], [$2], 16, $3, $4;
    // CHECK-SAME: ~{memory}" %{{[^,]+}}, %[[ZERO]], %{{[^,]+}}, %[[SIZE]], %[[POLICY]]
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
}
