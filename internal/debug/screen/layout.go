package screen

// paneID names a pane. Its key is its number plus one.
type paneID int

const (
	treeID paneID = iota
	mapID
	sourceID
	codeID
	registersID
	stackID
	variablesID
	memoryID
	paneCount
)

// slot is a place on the screen. It shows one of its panes, and the others as tabs.
type slot struct {
	rect
	panes []paneID
}

// The smallest screen on which anything is drawn.
const minWidth, minHeight = 40, 12

// cutTop divides r after n rows, and cutLeft after n columns.
func (r rect) cutTop(n int) (rect, rect) {
	return rect{r.x, r.y, r.w, n}, rect{r.x, r.y + n, r.w, r.h - n}
}

func (r rect) cutLeft(n int) (rect, rect) {
	return rect{r.x, r.y, n, r.h}, rect{r.x + n, r.y, r.w - n, r.h}
}

// arrange shares out the area between the verdict and the footer.
func arrange(area rect, zoomed bool) []slot {
	at := func(r rect, panes ...paneID) slot { return slot{r, panes} }
	switch {
	case zoomed || area.w < 72:
		return []slot{at(area, treeID, mapID, sourceID, codeID, registersID, stackID, variablesID, memoryID)}

	case area.h < 16:
		tree, source := area.cutLeft(max(30, area.w/3))
		return []slot{at(tree, treeID, mapID), at(source, sourceID, codeID, registersID, stackID, variablesID, memoryID)}

	case area.w < 112 || area.h < 26:
		top, bottom := area.cutTop(area.h * 11 / 20)
		tree, source := top.cutLeft(max(30, area.w/3))
		return []slot{at(tree, treeID, mapID), at(source, sourceID, codeID), at(bottom, registersID, stackID, variablesID, memoryID)}

	case area.w < 160 || area.h < 36:
		left, right := area.cutLeft(area.w * 3 / 10)
		tree, rest := left.cutTop(area.h * 2 / 5)
		waveMap, stack := rest.cutTop(rest.h * 2 / 5)
		source, registers := right.cutTop(tree.h + waveMap.h/2)
		return []slot{at(tree, treeID), at(waveMap, mapID), at(source, sourceID, codeID), at(registers, registersID, memoryID), at(stack, stackID, variablesID)}
	}
	left, right := area.cutLeft(area.w * 6 / 25)
	upper, lower := area.h*9/20, area.h*3/10
	tree, left := left.cutTop(upper)
	waveMap, stack := left.cutTop(lower)
	top, right := right.cutTop(upper)
	registers, bottom := right.cutTop(lower)
	source, code := top.cutLeft(top.w / 2)
	variables, memory := bottom.cutLeft(top.w / 2)
	return []slot{
		at(tree, treeID), at(waveMap, mapID), at(source, sourceID), at(code, codeID),
		at(registers, registersID), at(stack, stackID), at(variables, variablesID), at(memory, memoryID),
	}
}
