package eval_test

import (
	"testing"

	"gpudbg/internal/debuginfo/eval"
	"gpudbg/internal/dev/shelltest"
	"gpudbg/wave"
)

func TestIdentity(t *testing.T) {
	table := shelltest.Shape{Waves: 8}.Table()
	scope := eval.Scope{Table: table, Wave: table.Snapshot().Waves[6], Lane: 37}
	expectAll(t, scope, `
		$_thread => 7
		$_lane => 37
		$_lane_count => 64
		$_wave_id => "(1,0,0)/2"
		$_dispatch_pos => "(1,0,0)/2"
		$_thread_workgroup_pos => "2"
		$_lane_workgroup_pos => "[165,0,0]"
		$_streq($_lane_workgroup_pos, "[165,0,0]") => true
		$_streq($_wave_id, "(1,0,0)/") => false
		$_streq("a") => error: takes 2 arguments
		$_thread_workgroup_pos == 2 => error: not a number`)

	scope.Wave.Workgroup.Position, scope.Wave.Index = wave.Optional[wave.Dim3]{}, wave.Optional[int]{}
	expectAll(t, scope, `
		$_lane_count => 64
		$_wave_id => error: not recorded
		$_thread_workgroup_pos => error: not recorded
		$_streq($_lane_workgroup_pos, "[165,0,0]") => error: not recorded`)
}
