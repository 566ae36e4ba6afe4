# Every target installs what it needs from environment.yml into $(SAIPLAN_ENV).
SAIPLAN_ENV ?= $(CURDIR)/.env
PRESET ?= release
JOBS ?= $(shell nproc)
BUILD := build$(if $(filter-out release,$(PRESET)),/$(PRESET))
STAMP := $(SAIPLAN_ENV)/.installed-$(firstword $(shell cksum environment.yml))

export PATH := $(SAIPLAN_ENV)/bin:$(PATH)
export JAVA_HOME := $(SAIPLAN_ENV)/lib/jvm
export CCACHE_BASEDIR := $(CURDIR)
export AWS_EC2_METADATA_DISABLED := true

.PHONY: all env configure build unit clean
all: configure
	cmake --build --preset $(PRESET) -j $(JOBS) --target $(or $(TARGET),saiplan)

env: $(STAMP)
$(STAMP):
	@cmake/install-environment.sh "$(SAIPLAN_ENV)"
	@cmake/install-duckdb-headers.sh "$(SAIPLAN_ENV)"
	@touch $@

configure: $(BUILD)/build.ninja
$(BUILD)/build.ninja: | $(STAMP)
	cmake --preset $(PRESET) -DSAIPLAN_ENV="$(SAIPLAN_ENV)" --toolchain cmake/conda-toolchain.cmake

build: configure
	cmake --build --preset $(PRESET) -j $(JOBS)

unit: build
	ctest --preset $(PRESET) -j $(JOBS)

clean:
	rm -rf build

include $(wildcard */targets.mk client/*/targets.mk)
