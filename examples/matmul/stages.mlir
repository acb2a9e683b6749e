// y += x * transpose(w), written at the level of stages. A block of four warps takes a tile of 64 x 64.

!ring = memref<3x1x64x64xbf16, #gpu.address_space<workgroup>>
!sums = vector<16x64xf32>

func.func @stages(%x: memref<?x328xbf16> {vortex.name = "x"}, %w: memref<72x328xbf16> {vortex.name = "w"},
                  %y: memref<?x72xf32> {vortex.name = "y"}) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c6 = arith.constant 6 : index
  %c16 = arith.constant 16 : index
  %c64 = arith.constant 64 : index
  %rows = memref.dim %y, %c0 : memref<?x72xf32>
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %left = tile.stage_ring : !ring
    %right = tile.stage_ring : !ring
    %warp = arith.remui %worker, %c4 : index
    %own = arith.muli %warp, %c16 : index
    scf.forall (%top, %column) = (0, 0) to (%rows, 72) step (64, 64) {
      %row = arith.addi %top, %own : index
      %start = tile.load %y at [%row, %column] : memref<?x72xf32> -> !sums
      %sums = scf.for %step = %c0 to %c6 step %c1 iter_args(%acc = %start) -> !sums {
        %k = arith.muli %step, %c64 : index
        tile.fill_stage %left[%step] from %x at [%top, %k] : !ring from memref<?x328xbf16>
        tile.fill_stage %right[%step] from %w at [%column, %k] : !ring from memref<72x328xbf16>
        %next = tile.stage_matmul %left[%step], %right[%step] at [%own, %c0] into %acc {transpose_b}
            : !ring, !ring into !sums
        scf.yield %next : !sums
      }
      tile.save %sums, %y at [%row, %column] : !sums, memref<?x72xf32>
    }
  }
  return
}
