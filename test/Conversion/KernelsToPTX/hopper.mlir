// REQUIRES: ptxas
// RUN: vortex-compile %s --target=sm_90a -o %t.ptx
// RUN: FileCheck %s < %t.ptx
// RUN: ptxas -arch=sm_90a -v %t.ptx -o %t.cubin 2>&1 | FileCheck %s --check-prefix=PTXAS --implicit-check-not=C75
// RUN: vortex-opt %s --vortex-link-kernels --vortex-convert-host-to-abi=target=sm_90a | FileCheck %s --check-prefix=HOST

// One 64x64x64 product, with every op that the Hopper back end builds on.

// PTXAS: 0 bytes stack frame, 0 bytes spill stores

// HOST:      %[[MAP:.*]] = llvm.alloca %{{.*}} x i8 {alignment = 128 : i64}
// HOST-NOT:  nvgpu.tma.create.descriptor
// HOST:      llvm.call %{{.*}}(%arg0, %{{.*}}, %[[MAP]])

// CHECK:     .extern .shared .align 1024 .b8 vortex_shared[];
// CHECK:     .param .align 64 .b8 vortex_product_0_param_1[128],
// CHECK:     .param .align 64 .b8 vortex_product_0_param_2[128]
// CHECK-NOT: .local
// CHECK-DAG: prefetch.tensormap
// CHECK-DAG: mbarrier.init.shared
// CHECK-DAG: fence.mbarrier_init
// CHECK-DAG: setmaxnreg.dec.sync.aligned.u32 40
// CHECK-DAG: elect.sync
// CHECK-DAG: mbarrier.arrive.expect_tx
// CHECK-DAG: cp.async.bulk.tensor.2d.shared::cluster.global
// CHECK-DAG: mbarrier.try_wait.parity
// CHECK-DAG: vortex_shared+8192
// CHECK-DAG: wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16
// CHECK-DAG: wgmma.wait_group.sync.aligned 0
// CHECK-DAG: ldmatrix.sync.aligned.m8n8.x4.trans
// CHECK-DAG: stmatrix.sync.aligned
// CHECK-DAG: fence.proxy.async.shared::cta
// CHECK-DAG: cp.async.bulk.tensor.2d.global.shared::cta
// CHECK-DAG: cp.async.bulk.wait_group.read 0

!shared = memref<?xi8, #gpu.address_space<workgroup>>
!box = memref<64x64xbf16, #gpu.address_space<workgroup>>
!ring = memref<2x64x64xbf16, #gpu.address_space<workgroup>>
!slot = memref<64x64xbf16, strided<[64, 1], offset: ?>, #gpu.address_space<workgroup>>
!map = !nvgpu.tensormap.descriptor<tensor = !box, swizzle = swizzle_128b, l2promo = l2promo_256b, oob = zero, interleave = none>
!barriers = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 2>
!sums = !llvm.struct<(f32, f32, f32, f32)>
#shape = affine_map<()[s0, s1] -> (s0, s1)>

module attributes {gpu.container_module} {
  func.func @product(%a: memref<?x?xbf16>, %c: memref<?x?xbf16>, %workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
      attributes {tile.signature = #tile.signature<parameters = [
        <"a", read, tensor<?x?xbf16>, #shape>, <"c", result, tensor<?x?xbf16>, #shape>]>} {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    %c384 = arith.constant 384 : index
    %bytes = arith.constant 16384 : i32
    %any_a = memref.cast %a : memref<?x?xbf16> to memref<*xbf16>
    %any_c = memref.cast %c : memref<?x?xbf16> to memref<*xbf16>
    %map_a = nvgpu.tma.create.descriptor %any_a box[%c64, %c64] : memref<*xbf16> -> !map
    %map_c = nvgpu.tma.create.descriptor %any_c box[%c64, %c64] : memref<*xbf16> -> !map
    gpu.launch_func @kernels::@kernel blocks in (%c1, %c1, %c1) threads in (%c384, %c1, %c1)
        dynamic_shared_memory_size %bytes args(%processors : index, %map_a : !map, %map_c : !map)
    return
  }

  gpu.module @kernels {
    gpu.func @kernel(%stage: index, %map_a: !map, %map_c: !map) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c128 = arith.constant 128 : index
      %c8192 = arith.constant 8192 : index
      %false = arith.constant false
      %thread = gpu.thread_id x
      %memory = gpu.dynamic_shared_memory : !shared
      %ring = memref.view %memory[%c0][] : !shared to !ring
      %out = memref.view %memory[%c8192][] : !shared to !box
      %full = nvgpu.mbarrier.create -> !barriers
      %empty = nvgpu.mbarrier.create -> !barriers
      %first = arith.cmpi eq, %thread, %c0 : index
      scf.if %first {
        nvgpu.tma.prefetch.descriptor %map_a : !map
        nvgpu.mbarrier.init %full[%stage], %c1 : !barriers
        nvgpu.mbarrier.init %empty[%stage], %c128 : !barriers
        nvvm.fence.mbarrier.init
      }
      gpu.barrier

      %is_producer = arith.cmpi ult, %thread, %c128 : index
      scf.if %is_producer {
        nvvm.setmaxregister decrease 40
        %elected = nvvm.elect.sync -> i1
        scf.if %elected {
          %slot = memref.subview %ring[%stage, 0, 0] [1, 64, 64] [1, 1, 1] : !ring to !slot
          nvgpu.mbarrier.arrive.expect_tx %full[%stage], %c8192 : !barriers
          nvgpu.tma.async.load %map_a[%c0, %c0], %full[%stage] to %slot : !map, !barriers -> !slot
        }
      } else {
        nvvm.setmaxregister increase 232
        nvgpu.mbarrier.try_wait.parity %full[%stage], %false, %c8192 : !barriers
        %address = memref.extract_aligned_pointer_as_index %out : !box -> index
        %descriptor = arith.index_cast %address : index to i64
        %zero = arith.constant 0.0 : f32
        %s0 = llvm.mlir.poison : !sums
        %s1 = llvm.insertvalue %zero, %s0[0] : !sums
        %s2 = llvm.insertvalue %zero, %s1[1] : !sums
        %s3 = llvm.insertvalue %zero, %s2[2] : !sums
        %s4 = llvm.insertvalue %zero, %s3[3] : !sums
        nvvm.wgmma.fence.aligned
        %sums = nvvm.wgmma.mma_async %descriptor, %descriptor, %s4, #nvvm.shape<m = 64, n = 8, k = 16>,
            D [<f32>, #nvvm.wgmma_scale_out<one>],
            A [<bf16>, #nvvm.wgmma_scale_in<one>, <row>],
            B [<bf16>, #nvvm.wgmma_scale_in<one>, <col>] : !sums -> !sums
        nvvm.wgmma.commit.group.sync.aligned
        nvvm.wgmma.wait.group.sync.aligned 0
        %token = nvgpu.mbarrier.arrive %empty[%stage] : !barriers -> !nvgpu.mbarrier.token

        %sum = llvm.extractvalue %sums[0] : !sums
        %w0 = nvvm.inline_ptx "cvt.rn.bf16x2.f32 {$w0}, {$r0}, {$r0};" ro(%sum : f32) -> i32
        %w1 = llvm.inline_asm "mov.b32 $0, %laneid;", "=r" : () -> i32
        %tiles = nvgpu.ldmatrix %out[%thread, %c0] {numTiles = 4 : i32, transpose = true} : !box -> vector<4x2xbf16>
        %words = vector.bitcast %tiles : vector<4x2xbf16> to vector<4x1xi32>
        %w2 = vector.extract %words[3, 0] : i32 from vector<4x1xi32>
        %offset = arith.index_cast %address : index to i32
        %pointer = llvm.inttoptr %offset : i32 to !llvm.ptr<3>
        %w3 = nvvm.ldmatrix %pointer {num = 1 : i32, layout = #nvvm.mma_layout<row>,
            shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>} : (!llvm.ptr<3>) -> i32
        nvvm.stmatrix %pointer, %w0, %w1, %w2, %w3 {layout = #nvvm.mma_layout<row>,
            shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>, eltType = #nvvm.ld_st_matrix_elt_type<b16>}
            : !llvm.ptr<3>, i32, i32, i32, i32
        nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>, space = #nvvm.shared_space<cta>}
        nvgpu.tma.async.store %out to %map_c[%c0, %c0] : !box -> !map
        nvvm.cp.async.bulk.commit.group
        nvvm.cp.async.bulk.wait_group 0 {read}
      }
      gpu.return
    }
  }
}
