package diagnose

import (
	"fmt"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/diagnose/finding"
	"gpudbg/wave"
)

// Product is a BLAS library's matrix product, as its kernel's name and arguments give it.
type Product struct {
	Description Text `json:"description"`
	// Matrices is empty where the arguments do not hold the sizes.
	Matrices []Matrix `json:"matrices"`
}

// Matrix is as it lies in memory, column by column. Strides count elements.
type Matrix struct {
	Name        Text         `json:"name"`
	Address     wave.Address `json:"address"`
	Type        Text         `json:"type"`
	Rows        uint64       `json:"rows"`
	Columns     uint64       `json:"columns"`
	Leading     uint64       `json:"leading_dimension"`
	Batches     uint64       `json:"batches"`
	BatchStride uint64       `json:"batch_stride"`
	// Bytes is the distance from its first element to the end of its last.
	Bytes uint64 `json:"bytes"`
}

// Shape returns "128 x 64 f32, leading dimension 128".
func (m Matrix) Shape() string {
	text := fmt.Sprintf("%d x %d %s, leading dimension %d", m.Rows, m.Columns, m.Type, m.Leading)
	if m.Batches > 1 {
		text += fmt.Sprintf(", %d of them %d apart", m.Batches, m.BatchStride)
	}
	return text
}

// readProduct reads out the blamed kernel if it is a library's product, and says which matrix was overrun.
func (q *inquiry) readProduct() {
	v := q.verdict
	reader, ok := q.reader.(finding.ProductReader)
	if !ok || q.dispatch == nil || q.launchOf(q.dispatch).kernel == nil {
		return
	}
	l := q.launchOf(q.dispatch)
	found := reader.Product(l.kernel, l.bytes)
	if found == nil {
		return
	}
	v.Product = &Product{Description: Text(found.Description), Matrices: []Matrix{}}
	for _, m := range found.Matrices {
		matrix := Matrix{Text(m.Name), m.Address, Text(m.Type), m.Rows, m.Columns, m.Leading, m.Batches, m.BatchStride, m.Bytes()}
		v.Product.Matrices = append(v.Product.Matrices, matrix)
		if o := v.Origin; o != nil && o.Argument == m.Argument && v.FaultMemory != nil && v.FaultMemory.Kind != NullRegion {
			q.blameMatrix(matrix, o)
		}
	}
}

func (q *inquiry) blameMatrix(m Matrix, o *Origin) {
	v := q.verdict
	// An index that wrapped in the library's own code is not the caller's to mend.
	if v.Cause = nil; o.Offset < 0 || uint64(o.Offset) >= m.Bytes {
		if o.Traced {
			q.step = fmt.Sprintf("The address is outside matrix %s as the call gives it (%s), so the sizes do not explain it. Report it to the library's makers with this dump.", m.Name, m.Shape())
		}
		return
	}
	region := q.atlasFor(q.agent).region(m.Address)
	block := region.Mapping
	if block == nil || block.Contains(v.FaultAddress.Value) || region.Kind != DeviceRegion {
		return
	}
	v.Cause = &Cause{Kind: ShortMatrix, Variable: m.Name, Description: fmt.Sprintf("matrix %s (%s) needs %s, and its memory ends after %s",
		m.Name, m.Shape(), terminal.Size(m.Bytes), terminal.Size(uint64(block.End-m.Address)))}
	q.step = fmt.Sprintf("Check the sizes, the leading dimension, the transpose and the type that the call gives for %s against the buffer that it passes.", m.Name)
}
