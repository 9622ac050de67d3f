package cuda

import (
	"fmt"
	"slices"

	"gpudbg/wave"
)

// The sizes of the sections that are alike for every warp or lane.
const (
	predicateBytes   = 8 * 4
	convergenceBytes = 16 * 4
)

// uniformSizes are those of a warp's uniform registers, before Blackwell and from it on.
var uniformSizes = []uint64{64 * 4, 80 * 4, 256 * 4}

// takeBlocks takes one SM's blocks, and reports whether there were any and all are whole.
func (s *salvager) takeBlocks(sm rowID, path string) bool {
	blocks := s.takeRows(blockTable, ".cudbg.ctatbl"+path, sm, blockRow, maxBlocksPerSM, func(i int, entry row) bool {
		grid, position := s.grids[entry.u64(0)], entry.dim3(8)
		// Shared memory that starts with small numbers can look like one more row.
		return grid != nil && position[0] < grid.u32(72) && position[1] < grid.u32(76) && position[2] < grid.u32(80) &&
			(i == 0 || entry.dim3(40) == grid.dim3(104) && !s.startsBlock(uint64(i)*blockRow))
	})
	for at := range blocks.rows(maxBlocksPerSM) {
		if took, whole := s.takeBlock(at, fmt.Sprint(path, ".cta", at.row)); !whole {
			s.headers[blocks.index].Size = blockRow * uint64(int(at.row)+min(took, 1))
			return false
		}
	}
	return blocks.len() > 0
}

func (s *salvager) startsBlock(offset uint64) bool {
	_, found := s.findWarps(offset)
	return found
}

// warpsLayout is the sizes of a block's shared memory and of what follows it, up to its first warp's lanes.
type warpsLayout struct {
	shared, row, uniform uint64
	count                int
}

// findWarps finds the table of warps of the block at an offset. It follows the shared memory, whose size its rows give.
func (s *salvager) findWarps(offset uint64) (warpsLayout, bool) {
	const granule, largest = 128, 256 << 10
	for shared := uint64(0); shared <= largest; shared += granule {
		first := s.peek(offset+shared, 64)
		if first == nil {
			break
		}
		if shared != 0 && uint64(first.u32(40)) != shared || !isWarp(first) {
			continue
		}
		for _, size := range []uint64{64, 80} {
			most := s.count(offset+shared, size, maxWarpsPerBlock, func(_ int, entry row) bool { return isWarp(entry) && entry.u32(40) == first.u32(40) })
			for count := most; count > max(most-2, 0); count-- {
				for _, uniform := range uniformSizes {
					if s.lanesAt(offset+shared+uint64(count)*size+uniform+predicateBytes+convergenceBytes, first) != nil {
						return warpsLayout{shared, size, uniform, count}, true
					}
				}
			}
		}
	}
	return warpsLayout{}, false
}

func isWarp(entry row) bool {
	valid, active := entry.u32(12), entry.u32(16)
	return entry.u32(8) < maxWarpsPerBlock && valid != 0 && active&^valid == 0 && entry.u32(20)|entry.u32(24) <= 1 && entry.u32(32)-3 < maxRegisters
}

// lanesAt returns the table at an offset, if it lists just the valid lanes of a warp.
func (s *salvager) lanesAt(offset uint64, warp row) row {
	lanes := slices.Collect(wave.LaneMask(warp.u32(12)).All())
	if s.count(offset, laneRow, len(lanes), func(i int, entry row) bool {
		return int(entry.u32(laneNumber)) == lanes[i] && entry.u64(lanePC) != 0 && entry.u64(8) <= entry.u64(lanePC) && entry.u32(laneCallDepth) <= maxCallDepth
	}) < len(lanes) {
		return nil
	}
	return s.peek(offset, uint64(len(lanes))*laneRow)
}

// takeBlock returns the number of warps that it took, and whether they are all that the block has, and whole.
func (s *salvager) takeBlock(block rowID, path string) (took int, whole bool) {
	layout, found := s.findWarps(0)
	if !found {
		return 0, false
	}
	if layout.shared > 0 {
		s.take(sharedMemory, ".cudbg.shared"+path, block, layout.shared, 0)
	}
	warps := s.takeRows(warpTable, ".cudbg.wptbl"+path, block, layout.row, layout.count, func(int, row) bool { return true })
	defer func() { s.headers[warps.index].Size = uint64(took) * layout.row }()
	for at, warp := range warps.rows(layout.count) {
		path := fmt.Sprint(path, ".wp", at.row)
		lanes := s.lanesAt(layout.uniform+predicateBytes+convergenceBytes, warp)
		if lanes == nil {
			return took, false
		}
		s.take(uniformRegisters, ".cudbg.uregs"+path, at, layout.uniform, 4)
		s.take(uniformPredicates, ".cudbg.upred"+path, at, predicateBytes, 4)
		s.take(convergenceMasks, ".cudbg.cbu_bar"+path, at, convergenceBytes, 4)
		index := s.take(laneTable, ".cudbg.lntbl"+path, at, uint64(len(lanes)), laneRow)
		// A lane has two registers fewer than its warp says.
		if took++; !s.takeLanes(table{index, laneRow, lanes}, 4*uint64(warp.u32(32)-2), path) {
			return took, false
		}
	}
	return took, true
}

// takeLanes takes the lanes' local memory, callers and registers, if the file has those of all.
// Nothing gives the size of local memory: it is the one that puts every lane's predicates in their place.
func (s *salvager) takeLanes(lanes table, registers uint64, path string) bool {
	fits := func(local uint64, proven bool) bool {
		var offset uint64
		for _, lane := range lanes.rows(warpSize) {
			offset += local + callerRow*uint64(lane.u32(laneCallDepth)) + registers + predicateBytes
			state := s.peek(offset-registers-predicateBytes, registers+predicateBytes)
			if state == nil || !isPredicates(state[registers:]) {
				return false
			}
			// One lane's data could look like predicates, so its stack pointer must fit as well.
			if stack := uint64(state.u32(4)); !proven && lanes.len() == 1 && (stack > windowSize || local != 0 && stack < windowSize-local || stack < windowSize/2) {
				return false
			}
		}
		return true
	}
	const granule, largest = 16, 512 << 10
	if !fits(s.localSize, s.localSize != 0) {
		for s.localSize = 0; !fits(s.localSize, false); s.localSize += granule {
			if s.localSize > largest {
				s.localSize = 0
				return false
			}
		}
	}
	for at, lane := range lanes.rows(warpSize) {
		path := fmt.Sprint(path, ".ln", at.row)
		if s.localSize > 0 {
			s.headers[s.take(localMemory, ".cudbg.local"+path, at, s.localSize, 0)].Addr = windowSize - s.localSize
		}
		s.take(callerTable, ".cudbg.bt"+path, at, callerRow*uint64(lane.u32(laneCallDepth)), callerRow)
		s.take(laneRegisters, ".cudbg.regs"+path, at, registers, 4)
		s.take(lanePredicates, ".cudbg.pred"+path, at, predicateBytes, 4)
	}
	return true
}

// isPredicates reports whether each word is a truth value, and the last the constant true.
func isPredicates(words row) bool {
	for at := 0; at < predicateBytes; at += 4 {
		if words.u32(at) > 1 {
			return false
		}
	}
	return words.u32(predicateBytes-4) == 1
}
