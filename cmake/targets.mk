# The project's own C++ files, also those not yet added to git.
CXX_FOLDERS := base cql storage sstable_index sstable_data sai_reader table planner scanner server client tests
CXX_FILES = $(shell find $(CXX_FOLDERS) -name '*.cc' -o -name '*.h')
TIDY_FILES ?= $(filter %.cc,$(CXX_FILES))

.PHONY: format lint lint-format lint-proto lint-python lint-tidy
format: env
	@clang-format -i $(CXX_FILES)
	buf format --write proto
	ruff check --quiet --select I --fix
	ruff format --quiet

# Other folders add their linters as prerequisites of `lint`.
lint: lint-format lint-proto lint-python lint-tidy

lint-format: env
	@echo clang-format
	@clang-format --dry-run --Werror $(CXX_FILES)

lint-proto: env
	buf lint proto
	buf format --diff --exit-code proto

lint-python: env
	ruff check
	ruff format --check
	mypy

# Needs the generated headers. `make lint-tidy TIDY_FILES="a.cc b.cc"` checks only those.
lint-tidy: configure
	cmake --build --preset $(PRESET) -j $(JOBS) --target saiplan_raw_services
	@echo clang-tidy
	@printf '%s\n' $(TIDY_FILES) | xargs -P $(JOBS) -n 1 clang-tidy --quiet -p $(BUILD)
