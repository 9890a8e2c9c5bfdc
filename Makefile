# Each target installs what it needs; see scripts/install.

export CGO_ENABLED ?= 0

# As in: make test TESTFLAGS='-v -run Crash', or make bench BENCHFLAGS='-transactions 5000'
TESTFLAGS ?=
BENCHFLAGS ?=
TIMEOUT ?= 20m
FUZZTIME ?= 10s
# End-to-end tests spend much of their time waiting for servers. This many run at once in each area.
PARALLEL ?= 3
# As in: make test-e2e AREAS='failover cluster'
AREAS ?= ...
CURRENT_TESTS = Workloads|WorkloadsArriveBySnapshot|SwitchoversLoseAndDoubleNothing|ProtocolCaptureWithEachAuthenticationPlugin
RACE = -race -tags pebblegozstd
UNIT_PACKAGES = $$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./... | grep -v /tests/e2e)
BINARY ?= $(or $(AFTERIMAGE_TEST_BINARY),afterimage)

.PHONY: build dist demo screenshots test test-unit test-e2e test-race test-current test-all fuzz lint bench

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

# All tests, on MariaDB and MySQL 8.4 unless AFTERIMAGE_TEST_SERVERS says otherwise.
test: test-unit test-e2e

# The tests that run in process. The race detector needs cgo; the product does not, and the tag keeps its zstd.
test-unit: build
	@scripts/install servers s3 gcc
	AFTERIMAGE_TEST_BINARY=$(abspath $(BINARY)) CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 \
		go test $(RACE) -vet=off -count=1 -timeout $(TIMEOUT) $(TESTFLAGS) $(UNIT_PACKAGES)

# Go's test cache cannot see that the binary under test has changed, hence -count=1.
test-e2e: build
	@scripts/install servers s3 sso chromium haproxy iproute2 kcat
	AFTERIMAGE_TEST_BINARY=$(abspath $(BINARY)) \
		go test -vet=off -count=1 -parallel $(PARALLEL) -timeout $(TIMEOUT) $(TESTFLAGS) $(AREAS:%=./tests/e2e/%)

# The fault suite on a binary with the race detector.
test-race:
	@scripts/install gcc
	CGO_ENABLED=1 go build $(RACE) -o bin/afterimage-race ./cmd/afterimage
	$(MAKE) test-e2e BINARY=bin/afterimage-race AREAS=faults TIMEOUT=1h \
		TESTFLAGS='-run TestFaults $(TESTFLAGS)'

# The workloads, a snapshot and a switchover on Debian 13's own server.
test-current:
	AFTERIMAGE_TEST_SERVERS=mariadb-11.8 $(MAKE) test-e2e AREAS='apply capture failover recovery' \
		TESTFLAGS='-run "^Test($(CURRENT_TESTS))$$$$" $(TESTFLAGS)'

# Every part of the suite that has yet to pass on this checkout. As in: make test-all PARTS='apply faults-3'
test-all:
	scripts/test-all $(PARTS)

fuzz:
	scripts/fuzz $(FUZZTIME)

lint:
	go vet ./...
	linter=$$(scripts/install golangci-lint) && "$$linter" run ./...

# The whole product against a native replica, audit triggers, mysqlbinlog, mysqldump and mydumper.
bench: build
	@scripts/install servers s3 sysbench mydumper
	@go build -o bin/bench ./tests/bench
	@AFTERIMAGE_TEST_BINARY=./afterimage bin/bench $(BENCHFLAGS)
