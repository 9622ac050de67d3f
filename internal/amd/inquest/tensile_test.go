package inquest

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"gpudbg/internal/debuginfo/symbols"
)

func kernelNamed(name string) *symbols.Kernel {
	return &symbols.Kernel{Function: &symbols.Function{Symbol: name}}
}

// The types are those in the names of the files that rocBLAS and hipBLASLt keep such kernels in.
func TestTensileNames(t *testing.T) {
	for name, want := range map[string]string{
		"Ailk_Bljk_SB":              "A times B, f32 to f32",
		"Alik_Bljk_SB_MX":           "transposed A times B, f32 to f32",
		"Ailk_Bjlk_DB_GB":           "A times transposed B, f64 to f64",
		"AlikC_Bljk_ZB":             "transposed conj(A) times B, complex f64 to complex f64",
		"Ailk_Bljk_BBS_BH":          "A times B, bf16 to bf16",
		"Ailk_Bljk_HSS_BH_GB":       "A times B, f16 to f32",
		"Ailk_Bljk_HHS_BHRZ":        "A times B, f16 to f16",
		"Ailk_Bljk_4xi8II_BH":       "A times B, 4 x i8 to i32",
		"Ailk_Bljk_F8B8HS_BH_Bias":  "A times B, fp8 and bf8 to f16",
		"Ailk_Bljk_B8F8S_BH_Bias":   "A times B, bf8 to fp8",
		"Ailk_Bljk_HH_BHS_BH":       "A times B, f16 to f16",
		"Ailk_Bljk_S_B_UserArgs":    "A times B, f32 to f32",
		"Ailk_Bljk_S_MX_B_UserArgs": "A times B, f32 to f32",
		"Ailk_Bljk_B8_BH_Bias":      "A times B",
		"Ailk_Bljk_Q7_BH":           "A times B",
	} {
		if got := new(reader).Product(kernelNamed("Cijk_"+name+"_MT64x32x8_SN"), nil).Description; got != want+", in tiles of 64 x 32 x 8" {
			t.Errorf("%s: %s", name, got)
		}
	}
	if got := new(reader).Product(kernelNamed("scale"), nil); got != nil {
		t.Error(got)
	}
}

func TestTensileMatrices(t *testing.T) {
	k := kernelNamed("Cijk_Alik_Bljk_HSS_BH_MT64x32x8")
	var kernargs []byte
	add := func(name string, words ...uint32) {
		k.Args = append(k.Args, symbols.Arg{Name: name, Offset: uint32(len(kernargs)), Size: uint32(4 * len(words))})
		kernargs, _ = binary.Append(kernargs, binary.LittleEndian, words)
	}
	add("SizesFree", 10, 20, 2)
	add("SizesSum", 30)
	add("AddressA", 0x1000, 0)
	add("StridesA", 32, 1000)
	add("D", 0x2000, 0)
	add("strideD0", 10)
	add("strideD1", 200)
	var got strings.Builder
	for _, m := range new(reader).Product(k, kernargs).Matrices {
		fmt.Fprintln(&got, m.Argument, m.Address, m.Rows, m.Columns, m.Bytes())
	}
	if want := fmt.Sprintf("AddressA 0x1000 30 10 %d\nD 0x2000 10 20 %d\n", 2*(30+9*32+1000), 4*400); got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
	if add("OffsetA", 0, 0); new(reader).Product(k, kernargs).Matrices != nil {
		t.Error("an array of pointers is taken for a matrix")
	}
}
