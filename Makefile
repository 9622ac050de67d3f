PREFIX ?= /usr/local
VERSION := 0.1.0
COMMIT := $(shell git describe --always --dirty --exclude '*' 2>/dev/null || echo unknown)
LDFLAGS := -X gpudbg/internal/base/cli.version=$(VERSION)+$(COMMIT)
LINT := .tools/golangci-lint-v2.12.2
TEST := .tools/gotestsum-v1.13.0
NFPM := .tools/nfpm-v2.45.2
# Only gpucore runs on other systems than Linux.
PROGRAMS = gpucore $(if $(filter linux,$(shell go env GOOS)),gpudbg gpusim)
MANUAL := bin/manual
DIST := dist
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
FUZZTIME ?= 5m

.PHONY: build demo install manual docs dist fuzz test test-long test-slurm test-nvidia bench-nvidia lint pytorch libraries bench picture clean

build:
	CGO_ENABLED=0 go build -ldflags '$(LDFLAGS)' -o bin/ $(PROGRAMS:%=./cmd/%)

# A sample faults on a simulated GPU, and the listener catches, dumps and explains it.
demo:
	@$(MAKE) -s build
	@sh docs/demo.sh

install: build manual
	install -d $(DESTDIR)$(PREFIX)/bin
	install -m 755 $(PROGRAMS:%=bin/%) $(DESTDIR)$(PREFIX)/bin
	for dir in man/man1 bash-completion/completions zsh/site-functions fish/vendor_completions.d; do \
	  install -d $(DESTDIR)$(PREFIX)/share/$$dir && install -m 644 $(MANUAL)/share/$$dir/* $(DESTDIR)$(PREFIX)/share/$$dir || exit; \
	done

# Man pages, shell completions and cli.md, all from the programs' own commands.
manual:
	rm -rf $(MANUAL)/share
	for program in $(PROGRAMS); do \
	  CGO_ENABLED=0 GOOS= GOARCH= go run -tags manual -ldflags '$(LDFLAGS)' ./cmd/$$program $(MANUAL) || exit; \
	done
	cat internal/dev/manual/preface.md $(PROGRAMS:%=$(MANUAL)/%.md) >$(MANUAL)/cli.md

docs: manual
	cp $(MANUAL)/cli.md docs/cli.md

dist: manual $(NFPM)
	VERSION=$(VERSION) LDFLAGS='$(LDFLAGS)' NFPM=$(abspath $(NFPM)) MANUAL=$(MANUAL) DIST=$(DIST) packaging/dist.sh $(PLATFORMS)

$(NFPM):
	GOBIN=$(abspath $(@D)) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(subst nfpm-,,$(@F))
	mv $(@D)/nfpm $@

# It ends with a list of what was skipped, and why.
test: $(TEST)
	$(TEST) --format pkgname -- $(TESTFLAGS) ./...

test-long:
	GPUDBG_LONG=1 $(MAKE) test TESTFLAGS='-timeout 60m'

# Every fuzz test in turn, each for FUZZTIME. FUZZ chooses among them, as in FUZZ=amdgpu.
fuzz:
	@.ci/fuzz '$(FUZZTIME)' '$(FUZZ)'

# Needs root or sudo, to install Slurm and to give it a network of its own.
test-slurm: build
	.ci/test-slurm

# These two need an NVIDIA GPU, nvcc, and PyTorch with Triton. The corpus's jobs also need CuPy, JAX and transformers.
HARDWARE = go test -count 1 -v -parallel 4 -timeout 60m ./internal/dev/hardware -bin $(CURDIR)/bin -programs $(CURDIR)/fixtures/cuda/jobs

test-nvidia: build
	$(HARDWARE) -corpus $(abspath $(or $(GPUDBG_SHARED),../shared))/corpus/nvidia-jobs

bench-nvidia: build
	$(HARDWARE) -test.run NONE -test.bench . -test.benchtime 1x

lint: $(LINT)
	go vet ./...
	GOOS=darwin GOARCH=arm64 go build -o /dev/null ./cmd/gpucore
	$(LINT) run ./...

$(LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(subst golangci-lint-,,$(@F))
	mv $(@D)/golangci-lint $@

$(TEST):
	GOBIN=$(abspath $(@D)) go install gotest.tools/gotestsum@$(subst gotestsum-,,$(@F))
	mv $(@D)/gotestsum $@

# For the real jobs of test-long, and the peers of bench's flight and job suites. It needs micromamba.
pytorch:
	micromamba create -q -y -p $${XDG_CACHE_HOME:-$$HOME/.cache}/gpudbg/pytorch -c conda-forge python=3.12 pytorch-cpu=2.13 numpy tabulate py-spy

# Fetches AMD's real libraries (4 GiB) and builds Triton's kernels, then measures us on them. It needs Debian and micromamba.
GPUDBG_LIBRARIES ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpudbg/rocm
libraries: export GPUDBG_LIBRARIES := $(GPUDBG_LIBRARIES)
libraries: build
	.ci/fetch-rocm $(GPUDBG_LIBRARIES)
	test -d $(GPUDBG_LIBRARIES)/triton || micromamba create -q -y -p $(GPUDBG_LIBRARIES)/triton -c conda-forge triton
	mkdir -p $(GPUDBG_LIBRARIES)/triton-kernels
	$(GPUDBG_LIBRARIES)/triton/bin/python internal/dev/libraries/kernels.py $(GPUDBG_LIBRARIES)/triton-kernels
	go test -count 1 -v -timeout 2h -run TestLibraries ./internal/amd/isa ./internal/amd/frames ./internal/amd/replay ./internal/debuginfo/symbols ./cmd/gpudbg
	DBGAPI_LIB_DIR=$(GPUDBG_LIBRARIES)/librocm-dbgapi0/usr/lib/x86_64-linux-gnu go test -count 1 ./cmd/gpusim
	go run ./internal/dev/bench libraries

# SUITES chooses among the suites in internal/dev/bench.
bench: build
	go run ./internal/dev/bench $(SUITES)

# The picture of the TUI in the README. It needs tmux and the corpus.
picture: build
	go run ./internal/dev/picture -wait '=> +' \
	  'cd ../shared/corpus/rocm; $(CURDIR)/bin/gpucore tui lds_barrier-gfx942/gpucore.zst' >docs/tui.svg

clean:
	rm -rf bin dist
