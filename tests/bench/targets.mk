CQLITE := cqlite-py==0.17.0

# Takes options as in: make bench ARGS="--tables narrow_bti --measures plan first"
.PHONY: bench
bench: all
	cmake --build --preset $(PRESET) -j $(JOBS) --target saiplan_bench
	python -m pip install --quiet --root-user-action=ignore $(CQLITE)
	$(PYTHON) -m bench $(ARGS)

# Takes options as in: make bench-kinds ARGS="--tables counters view --rows 100000"
.PHONY: bench-kinds
bench-kinds: all
	cmake --build --preset $(PRESET) -j $(JOBS) --target saiplan_bench
	$(PYTHON) -m bench.kinds $(ARGS)

# Takes options as in: make bench-ls ARGS="--tables 200 --snapshots 5"
.PHONY: bench-ls
bench-ls: all
	$(PYTHON) -m bench.listing $(ARGS)
