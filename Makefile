# Each target installs what it needs; see scripts/install.

export CGO_ENABLED ?= 0

# As in: make test TESTFLAGS='-v -run Crash', or make bench BENCHFLAGS='-transactions 5000'
TESTFLAGS ?=
BENCHFLAGS ?=
TIMEOUT ?= 20m
FUZZTIME ?= 10s
# Tests spend much of their time waiting for servers.
PARALLEL ?= $(shell echo $$(($$(nproc) + 2)))

.PHONY: build dist demo screenshots test test-all fuzz lint bench

# The static binary, as ./afterimage.
build:
	go build -o afterimage ./cmd/afterimage

# Static binaries, .deb and .rpm packages, in dist/.
dist:
	rm -rf dist
	scripts/dist dist amd64 arm64

# A source, a standby and an audit trail to look at, all thrown away afterwards.
demo: build
	@scripts/install mariadb
	@go build -o bin/demo ./tests/demo
	@AFTERIMAGE_TEST_BINARY=./afterimage bin/demo $(if $(STAY),-stay)

# A picture of each page of the console, in bin/pictures.
screenshots: build
	@scripts/install mariadb chromium
	@mkdir -p bin/pictures && go build -o bin/screenshots ./tests/screenshots
	@AFTERIMAGE_TEST_BINARY=./afterimage bin/screenshots bin/pictures

# Unit and end-to-end tests, on MariaDB and MySQL 8.4 unless AFTERIMAGE_TEST_SERVERS says otherwise.
# Go's test cache cannot see that the binary under test has changed, hence -count=1.
test:
	@scripts/install servers chromium
	go test -count=1 -parallel $(PARALLEL) -timeout $(TIMEOUT) $(TESTFLAGS) ./...

# The long form of every test on all five servers, then some fuzzing.
test-all:
	AFTERIMAGE_TEST_SERVERS=all AFTERIMAGE_TEST_LONG=1 $(MAKE) test TIMEOUT=3h
	$(MAKE) fuzz

fuzz:
	scripts/fuzz $(FUZZTIME)

lint:
	go vet ./...
	linter=$$(scripts/install golangci-lint) && "$$linter" run ./...

# The whole product against a native replica, audit triggers, mysqlbinlog, mysqldump and mydumper.
bench: build
	@scripts/install servers sysbench mydumper
	@go build -o bin/bench ./tests/bench
	@AFTERIMAGE_TEST_BINARY=./afterimage bin/bench $(BENCHFLAGS)
